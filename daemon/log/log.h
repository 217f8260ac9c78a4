/*
 * The daemon's log. It writes to the journal if standard error is connected to it, and otherwise to
 * standard error.
 *
 * Logging never blocks: if the reader does not keep up, lines are dropped. Each kind of line also
 * has its own rate limit. Dropped lines are counted, and reported later.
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

extern const struct log_kind log_kind_other, log_kind_error;

/* If `error` is a negative errno, its text is appended to the line. Returns `error`. */
int log_write(const struct log_kind *kind, int error, const char *format, ...) PRINTF_LIKE(3, 4);
#define log_as(kind, ...) log_write(kind, 0, __VA_ARGS__)
#define log_line(...) log_write(&log_kind_other, 0, __VA_ARGS__)
#define log_error(error, ...) log_write(&log_kind_error, error, __VA_ARGS__)

/*
 * Counts a line against its kind's rate limit, and returns whether it may be written. Call it
 * before building the event for log_event().
 */
bool log_admits(const struct log_kind *kind);
/* The event's members become the journal's fields. */
void log_event(const struct log_kind *kind, const char *message, json_object *event);

/* Logs how many lines were dropped. Call it about once a second. */
void log_report_dropped(void);
