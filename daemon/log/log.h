/*
 * The log: the journal if standard error leads there, and otherwise lines on standard error.
 * It never waits. A reader that has stopped, or a storm of one kind of line, loses lines.
 */
#pragma once

#include <json.h>
#include <stdbool.h>
#include <syslog.h>

#include "lib/base/util.h"

struct log_kind {
	const char *name;
	int priority;
	/* The journal's MESSAGE_ID, from `systemd-id128 new`. See systemd/rdmad.catalog. */
	const char *id;
};

void log_line(const char *format, ...) PRINTF_LIKE(1, 2);
/* Appends the text of the negative errno, and returns it. */
int log_error(int error, const char *format, ...) PRINTF_LIKE(2, 3);
void log_as(const struct log_kind *kind, const char *format, ...) PRINTF_LIKE(2, 3);

/* Counts a line against its kind's rate. Ask before making the event that log_event() needs. */
bool log_admits(const struct log_kind *kind);
/* The event's members become the journal's fields. */
void log_event(const struct log_kind *kind, const char *message, json_object *event);

/* Says what was lost. Call it about once a second. */
void log_rx_state(void);
