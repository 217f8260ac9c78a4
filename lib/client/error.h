/* The sentence behind rdmac_last_error(). Each macro gives the negative errno that it was given. */
#pragma once

#include <errno.h>

#include "lib/base/util.h"

void error_say(int error, const char *format, ...) PRINTF_LIKE(2, 3);

/* These are macros so that the analyzer sees that a failure returns no 0. */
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
