/* Helpers for the unit tests: cmocka, and random numbers that are the same on every run. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/base/util.h"
#include "lib/protocol/address.h"

void random_seed(uint64_t seed);
/* From 0 to bound - 1. */
unsigned int random_below(unsigned int bound);
void random_bytes(void *buffer, size_t size);

/* Fails the test unless the text is an address. */
struct address ip(const char *text);
