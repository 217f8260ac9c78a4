/* Parses and formats numbers, durations such as 1.5s, and sizes such as 64MiB. */
#pragma once

#include "lib/base/util.h"

enum quantity_kind {
	QUANTITY_NUMBER,
	QUANTITY_DURATION,
	QUANTITY_SIZE,
};

struct quantity_text {
	char text[32];
};

/*
 * A duration is in microseconds and a size in bytes. Returns -EINVAL for malformed text, and
 * -ERANGE if the amount overflows.
 */
int quantity_parse(enum quantity_kind kind, const char *text, uint64_t *amount);
/* Uses the largest unit that gives a whole number. */
struct quantity_text quantity_format(enum quantity_kind kind, uint64_t amount);
