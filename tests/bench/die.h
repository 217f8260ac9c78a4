/* How the benchmark programs exit on an error. */
#pragma once

#include "lib/base/util.h"

/* Prints a line to stderr. No exit handler runs: other threads may still be at work. */
_Noreturn void die(const char *format, ...) PRINTF_LIKE(1, 2);
