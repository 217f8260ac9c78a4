#include "daemon/log/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/log/journal.h"
#include "lib/base/system.h"

/* For each kind, so that ten thousand connections cannot drown the one line about their path. */
#define LINES_PER_WINDOW 100
#define WINDOW (5 * SECOND)
#define KINDS_MAX 64

struct allowance {
	const struct log_kind *kind;
	usec_t since;
	unsigned int written, dropped;
};

struct line {
	char text[1024];
};

static const struct log_kind remark = { "other", LOG_INFO, NULL };
static const struct log_kind failure = { "error", LOG_ERR, NULL };
static const struct log_kind loss = { "log.dropped", LOG_WARNING,
				      "91a8d579ffee40f19058eb8064b1be86" };

static struct allowance allowances[KINDS_MAX];

static struct allowance *allowance_of(const struct log_kind *kind)
{
	struct allowance *allowance = allowances;

	while (allowance->kind && allowance->kind != kind && allowance < allowances + KINDS_MAX - 1)
		allowance++;
	allowance->kind = kind;
	return allowance;
}

static bool emit(const struct log_kind *kind, struct line *line, json_object *fields)
{
	struct pollfd fd = { STDERR_FILENO, POLLOUT, 0 };

	text_make_plain(line->text);
	if (journal_is_ours())
		return !journal_send(kind, line->text, fields);
	return poll(&fd, 1, 0) == 1 && fprintf(stderr, "rdmad: %s\n", line->text) > 0;
}

static void renew(struct allowance *allowance)
{
	struct line line;

	if (allowance->written && system_now() - allowance->since < WINDOW)
		return;
	allowance->since = system_now();
	allowance->written = 0;
	if (!allowance->dropped)
		return;
	snprintf(line.text, sizeof(line.text),
		 "%u lines were dropped (%s); rdmactl events reports every event",
		 allowance->dropped, allowance->kind->name);
	if (emit(&loss, &line, NULL))
		allowance->dropped = 0;
}

void log_rx_state(void)
{
	for (size_t i = 0; i < KINDS_MAX && allowances[i].kind; i++)
		renew(&allowances[i]);
}

bool log_admits(const struct log_kind *kind)
{
	struct allowance *allowance = allowance_of(kind);

	renew(allowance);
	if (allowance->written == LINES_PER_WINDOW) {
		allowance->dropped++;
		return false;
	}
	allowance->written++;
	return true;
}

void log_event(const struct log_kind *kind, const char *message, json_object *event)
{
	struct line line;

	snprintf(line.text, sizeof(line.text), "%s %s", kind->name, message);
	allowance_of(kind)->dropped += !emit(kind, &line, event);
}

static void write_line(const struct log_kind *kind, int error, const char *format,
		       va_list arguments)
{
	struct line line;
	size_t length;

	if (!log_admits(kind))
		return;
	vsnprintf(line.text, sizeof(line.text), format, arguments);
	length = strlen(line.text);
	if (error)
		snprintf(line.text + length, sizeof(line.text) - length, ": %s", strerror(-error));
	allowance_of(kind)->dropped += !emit(kind, &line, NULL);
}

void log_as(const struct log_kind *kind, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_line(kind, 0, format, arguments);
	va_end(arguments);
}

void log_line(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_line(&remark, 0, format, arguments);
	va_end(arguments);
}

int log_error(int error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_line(&failure, error, format, arguments);
	va_end(arguments);
	return error;
}
