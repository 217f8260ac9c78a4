/* The sentence behind rdmac_last_error(). Each of these returns the negative errno it was given. */
#pragma once

#include "lib/util/util.h"

int error_set(int error, const char *format, ...) PRINTF_LIKE(2, 3);
/* "cannot <what>: <the errno's text>" */
int error_cannot(int error, const char *what);
int error_null(const char *function);
#define ERROR_NULL() error_null(__func__)
