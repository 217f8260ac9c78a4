/* The per-thread buffer behind rdmac_last_error(). */
#include "lib/client/error.h"

#include <rdmaclient.h>
#include <stdarg.h>
#include <stdio.h>

static _Thread_local char last_error[640] = "no error";

const char *rdmac_last_error(void)
{
	return last_error;
}

void error_say(int error, const char *format, ...)
{
	int saved = errno;
	va_list arguments;

	errno = -error; /* for %m */
	va_start(arguments, format);
	vsnprintf(last_error, sizeof(last_error), format, arguments);
	va_end(arguments);
	errno = saved;
	text_make_printable(last_error);
}
