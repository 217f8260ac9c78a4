/* Parses and formats numbers, durations such as 1.5s, and sizes such as 64MiB. */
#pragma once

#include "daemon/config/keys.h"

struct quantity_text {
	char text[32];
};

/*
 * A duration is in microseconds and a size in bytes. Returns -EINVAL for malformed text, and
 * -ERANGE if the amount overflows.
 */
int quantity_parse(enum value_type type, const char *text, uint64_t *amount);
/* Uses the largest unit that gives a whole number. */
struct quantity_text quantity_format(enum value_type type, uint64_t amount);
