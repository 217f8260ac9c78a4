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

const struct log_kind log_kind_other = { "other", LOG_INFO, NULL };
const struct log_kind log_kind_error = { "error", LOG_ERR, NULL };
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

void log_report_dropped(void)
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
	allowance_of(kind)->dropped += !emit(kind, &line, NULL);
	return error;
}
