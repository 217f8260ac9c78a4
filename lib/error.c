#include "lib/error.h"

#include <errno.h>
#include <rdmaclient.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[640] = "no error";

const char *rdmac_last_error(void)
{
	return last_error;
}

int error_set(int error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(last_error, sizeof(last_error), format, arguments);
	va_end(arguments);
	text_make_plain(last_error);
	return error;
}

int error_cannot(int error, const char *what)
{
	char buffer[64];

	return error_set(error, "cannot %s: %s", what, strerror_r(-error, buffer, sizeof(buffer)));
}

int error_null(const char *function)
{
	return error_set(-EINVAL, "%s: a required argument is NULL", function);
}
