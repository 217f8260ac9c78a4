/* Declares sample log messages, each with the result that summarise() must give for it. */
#pragma once

#include <stddef.h>

struct message {
	const char *expected;
	const char *text;
};

extern const struct message messages[];
extern const size_t message_count;
