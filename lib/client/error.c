#include "lib/client/error.h"

#include <rdmaclient.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[640] = "no error";

const char *rdmac_last_error(void)
{
	return last_error;
}

void error_say(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(last_error, sizeof(last_error), format, arguments);
	va_end(arguments);
	text_make_plain(last_error);
}

void error_say_cannot(int error, const char *what)
{
	char buffer[64];

	error_say("cannot %s: %s", what, strerror_r(-error, buffer, sizeof(buffer)));
}
