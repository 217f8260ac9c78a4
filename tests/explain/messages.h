/* Log messages and what explain must make of them, in the words of summarise(). */
#pragma once

#include <stddef.h>

struct message {
	const char *expected;
	const char *text;
};

extern const struct message messages[];
extern const size_t message_count;
