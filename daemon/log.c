#include "daemon/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/system.h"

#define LINES_PER_SECOND 100

static bool may_write(void)
{
	static usec_t second;
	static unsigned int written, dropped;
	struct pollfd fd = { STDERR_FILENO, POLLOUT, 0 };

	if (system_now() / SECOND != second) {
		second = system_now() / SECOND;
		written = 0;
	}
	if (written++ >= LINES_PER_SECOND || poll(&fd, 1, 0) != 1) {
		dropped++;
		return false;
	}
	if (dropped)
		fprintf(stderr, "rdmad: %u lines were dropped; rdmactl events has them all\n",
			dropped);
	dropped = 0;
	return true;
}

static void write_line(int error, const char *format, va_list arguments)
{
	char line[1024];

	if (!may_write())
		return;
	vsnprintf(line, sizeof(line), format, arguments);
	text_make_plain(line);
	fprintf(stderr, "rdmad: %s%s%s\n", line, error ? ": " : "", error ? strerror(-error) : "");
}

void log_line(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_line(0, format, arguments);
	va_end(arguments);
}

int log_error(int error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_line(error, format, arguments);
	va_end(arguments);
	return error;
}
