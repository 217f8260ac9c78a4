/* Parses and formats numbers, durations such as 1.5s, sizes such as 64MiB, and link speeds. */
#pragma once

#include "lib/base/util.h"

enum quantity_kind {
	QUANTITY_NUMBER,
	QUANTITY_DURATION,
	QUANTITY_SIZE,
	QUANTITY_SPEED,
};

struct quantity_text {
	char text[32];
};

/*
 * A duration is in microseconds, a size in bytes and a speed in Mb/s. Returns -EINVAL for malformed
 * text, and -ERANGE if the amount overflows.
 */
int quantity_parse(enum quantity_kind kind, const char *text, uint64_t *amount);
/* Uses the largest unit that gives a whole number. */
struct quantity_text quantity_format(enum quantity_kind kind, uint64_t amount);
