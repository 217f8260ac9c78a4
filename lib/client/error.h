/*
 * Sets this thread's message for rdmac_last_error(). Each macro evaluates to the negative errno
 * that it is given, so a caller can write `return error_set(...)`. In a format, %m stands for the
 * text of that errno.
 */
#pragma once

#include <errno.h>

#include "lib/base/util.h"

void error_say(int error, const char *format, ...) PRINTF_LIKE(2, 3);

/* These are macros so that the static analyzer can see that a failure never returns 0. */
#define error_set(error, ...)                                                                      \
	({                                                                                         \
		int error_given = (error);                                                         \
		error_say(error_given, __VA_ARGS__);                                               \
		error_given;                                                                       \
	})
/* "cannot <what>: <the errno's text>" */
#define error_cannot(error, what, ...) error_set(error, "cannot " what ": %m", ##__VA_ARGS__)
#define error_null(function) error_set(-EINVAL, "%s: a required argument is NULL", function)
#define ERROR_NULL() error_null(__func__)
