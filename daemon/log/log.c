/* Formats log lines and limits their rate. See log.h. */
#include "daemon/log/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/log/journal.h"
#include "lib/base/system.h"

/* The limit is per kind, so that lines about many connections cannot hide one about their path. */
#define LINES_PER_WINDOW 100
#define WINDOW (5 * SECOND)
#define KINDS_MAX 64

struct rate_limit {
	const struct log_kind *kind;
	usec_t since;
	unsigned int written, dropped;
};

struct line {
	char text[1024];
};

const struct log_kind log_kind_other = { "other", LOG_INFO, NULL };
const struct log_kind log_kind_error = { "error", LOG_ERR, NULL };
static const struct log_kind log_kind_dropped = { "log.dropped", LOG_WARNING,
						  "91a8d579ffee40f19058eb8064b1be86" };

static struct rate_limit limits[KINDS_MAX];

static struct rate_limit *limit_of(const struct log_kind *kind)
{
	struct rate_limit *limit = limits;

	while (limit->kind && limit->kind != kind && limit < limits + KINDS_MAX - 1)
		limit++;
	limit->kind = kind;
	return limit;
}

static bool emit(const struct log_kind *kind, struct line *line, json_object *fields)
{
	struct pollfd fd = { STDERR_FILENO, POLLOUT, 0 };

	text_make_printable(line->text);
	if (journal_is_ours())
		return !journal_send(kind, line->text, fields);
	return poll(&fd, 1, 0) == 1 && fprintf(stderr, "rdmad: %s\n", line->text) > 0;
}

static void renew_window(struct rate_limit *limit)
{
	struct line line;

	if (limit->written && system_now() - limit->since < WINDOW)
		return;
	limit->since = system_now();
	limit->written = 0;
	if (!limit->dropped)
		return;
	snprintf(line.text, sizeof(line.text),
		 "%u lines were dropped (%s); rdmactl events reports every event", limit->dropped,
		 limit->kind->name);
	if (emit(&log_kind_dropped, &line, NULL))
		limit->dropped = 0;
}

void log_report_dropped(void)
{
	for (size_t i = 0; i < KINDS_MAX && limits[i].kind; i++)
		renew_window(&limits[i]);
}

bool log_admits(const struct log_kind *kind)
{
	struct rate_limit *limit = limit_of(kind);

	renew_window(limit);
	if (limit->written == LINES_PER_WINDOW) {
		limit->dropped++;
		return false;
	}
	limit->written++;
	return true;
}

void log_event(const struct log_kind *kind, const char *message, json_object *event)
{
	struct line line;

	snprintf(line.text, sizeof(line.text), "%s %s", kind->name, message);
	limit_of(kind)->dropped += !emit(kind, &line, event);
}

int log_write(const struct log_kind *kind, int error, const char *format, ...)
{
	struct line line;
	va_list arguments;
	size_t length;

	if (!log_admits(kind))
		return error;
	va_start(arguments, format);
	vsnprintf(line.text, sizeof(line.text), format, arguments);
	va_end(arguments);
	length = strlen(line.text);
	if (error)
		snprintf(line.text + length, sizeof(line.text) - length, ": %s", strerror(-error));
	limit_of(kind)->dropped += !emit(kind, &line, NULL);
	return error;
}
