/* Implements the collector: opens an error, adds nearby details to it, and closes it. */
#include "cli/explain/collector.h"

#include <string.h>
#include <sys/param.h>

#define SAME_LINE_DISTANCE 320
#define NEXT_LINE_DISTANCE 48
/* Any program may print an errno, so one on the next line counts only near its start. */
#define NEXT_LINE_ERRNO_DISTANCE 16
/* How far the status may be from a heading such as "Completion with error at client". */
#define HEADING_DISTANCE 1024

void collector_init(struct collector *collector)
{
	*collector = (struct collector){ .first_mtu = ABSENT };
}

void collector_start_file(struct collector *collector, const char *file)
{
	collector->file = file;
	collector->early_vendor_error = ABSENT;
	collector->early_device[0] = '\0';
	collector->local_subnet = ABSENT;
}

static struct position start_of(const struct match *match)
{
	return (struct position){ match->offset, match->message };
}

static struct position end_of(const struct match *match)
{
	struct position end = { match->offset + (match->text.end - match->text.begin),
				match->message };

	for (const char *at = match->text.begin; at < match->text.end; at++)
		end.message += is_break(*at);
	return end;
}

static bool is_near(struct position from, const struct match *match, uint64_t next_line_distance)
{
	if (match->message <= from.message)
		return match->offset <= from.offset + SAME_LINE_DISTANCE;
	return match->message == from.message + 1 &&
	       match->offset <= from.offset + next_line_distance;
}

static void copy_text(char *to, size_t size, struct span text)
{
	size_t length = MIN(size - 1, (size_t)(text.end - text.begin));

	memcpy(to, text.begin, length);
	to[length] = '\0';
}

static void record_clue(struct collector *collector, enum clue clue, uint64_t line)
{
	struct findings *findings = &collector->findings;
	const struct log_error *open = &collector->open;
	bool after_error =
		findings->error_count || (collector->is_open && open->location.line < line &&
					  open->capture.values[VALUE_STATUS] != STATUS_FLUSH);

	if (!after_error || !findings->clues[clue].line)
		findings->clues[clue] = (struct location){ collector->file, line };
}

static bool has_same_codes(const struct log_error *a, const struct log_error *b)
{
	for (size_t i = 0; i < VALUE_COUNT; i++)
		if (i != VALUE_VENDOR_ERROR && a->capture.values[i] != b->capture.values[i])
			return false;
	return a->kind == b->kind;
}

static void close_error(struct collector *collector)
{
	struct findings *findings = &collector->findings;
	const struct log_error *error = &collector->open;

	if (!collector->is_open)
		return;
	collector->is_open = false;
	if (error->capture.values[VALUE_STATUS] == STATUS_FLUSH) {
		if (findings->flushes++ == 0)
			findings->first_flush = error->location;
		return;
	}
	for (size_t i = 0; i < findings->error_count; i++) {
		if (has_same_codes(&findings->errors[i], error)) {
			findings->errors[i].count++;
			return;
		}
	}
	if (findings->error_count < ERRORS_MAX)
		findings->errors[findings->error_count++] = *error;
	else
		findings->unlisted_errors++;
}

static void set_driver_if_unknown(struct log_error *error, enum driver driver)
{
	if (error->driver == DRIVER_UNKNOWN)
		error->driver = driver;
}

static void open_error(struct collector *collector, const struct match *match)
{
	static const enum value code_of[] = {
		[ROLE_COMPLETION] = VALUE_STATUS,
		[ROLE_CM] = VALUE_CM_EVENT,
		[ROLE_CALL] = VALUE_CALL,
		[ROLE_ASYNC] = VALUE_ASYNC_EVENT,
	};
	const struct format *format = match->format;
	struct log_error *error = &collector->open;
	int64_t *values = error->capture.values;

	error->kind = format->role;
	error->capture = match->capture;
	error->location = (struct location){ collector->file, match->line };
	error->driver = format->driver;
	error->device[0] = '\0';
	error->count = 1;
	if (values[VALUE_STATUS] != STATUS_FLUSH)
		copy_text(error->excerpt, sizeof(error->excerpt),
			  match_line(match, EXCERPT_RADIUS));
	if (format->implied)
		values[code_of[format->role]] = format->implied - 1;
	if (values[VALUE_CM_EVENT] != CM_REJECTED)
		values[VALUE_REJECT_REASON] = ABSENT;

	if (error->kind == ROLE_COMPLETION && values[VALUE_VENDOR_ERROR] == ABSENT &&
	    is_near(collector->early_vendor_at, match, 0))
		values[VALUE_VENDOR_ERROR] = collector->early_vendor_error;
	if (collector->early_device[0] && is_near(collector->early_device_at, match, 0)) {
		memcpy(error->device, collector->early_device, sizeof(error->device));
		set_driver_if_unknown(error, collector->early_driver);
	}
	collector->early_vendor_error = ABSENT;
	collector->early_device[0] = '\0';
	collector->is_open = true;
}

/* Whether the match gives the open error's status once more, in another form. */
static bool repeats_open_status(const struct collector *collector, const struct match *match)
{
	const struct capture *open = &collector->open.capture, *next = &match->capture;

	return collector->is_open && open->status_forms && next->status_forms &&
	       open->values[VALUE_STATUS] == next->values[VALUE_STATUS] &&
	       !(open->status_forms & next->status_forms) &&
	       is_near(collector->open_end, match, NEXT_LINE_DISTANCE);
}

/* Whether the open error had no status, and was only a heading for this match. */
static bool replaces_heading(const struct collector *collector, const struct match *match)
{
	return collector->is_open && collector->open.kind == ROLE_COMPLETION &&
	       collector->open.capture.values[VALUE_STATUS] == ABSENT &&
	       match->capture.values[VALUE_STATUS] != ABSENT &&
	       match->offset <= collector->open_end.offset + HEADING_DISTANCE;
}

static void add_error(struct collector *collector, const struct match *match)
{
	struct capture *open = &collector->open.capture;

	if (repeats_open_status(collector, match)) {
		open->status_forms |= match->capture.status_forms;
		if (open->values[VALUE_VENDOR_ERROR] == ABSENT)
			open->values[VALUE_VENDOR_ERROR] =
				match->capture.values[VALUE_VENDOR_ERROR];
		set_driver_if_unknown(&collector->open, match->format->driver);
	} else {
		if (!replaces_heading(collector, match))
			close_error(collector);
		open_error(collector, match);
	}
	collector->open_end = end_of(match);
	if (match->capture.values[VALUE_ASYNC_EVENT] == ASYNC_PORT_ERROR)
		record_clue(collector, CLUE_PORT_DOWN, match->line);
}

static void add_vendor_error(struct collector *collector, const struct match *match)
{
	int64_t *open = &collector->open.capture.values[VALUE_VENDOR_ERROR];

	if (collector->is_open && collector->open.kind == ROLE_COMPLETION && *open == ABSENT &&
	    is_near(collector->open_end, match, NEXT_LINE_DISTANCE)) {
		*open = match->capture.values[VALUE_VENDOR_ERROR];
	} else if (!collector->is_open || match->offset >= collector->open_end.offset) {
		collector->early_vendor_error = match->capture.values[VALUE_VENDOR_ERROR];
		collector->early_vendor_at = start_of(match);
	}
}

static void add_errno(struct collector *collector, const struct match *match)
{
	struct log_error *open = &collector->open;

	if (collector->is_open && (open->kind == ROLE_CALL || open->kind == ROLE_CM) &&
	    open->capture.values[VALUE_ERRNO] == ABSENT &&
	    is_near(collector->open_end, match, NEXT_LINE_ERRNO_DISTANCE))
		open->capture.values[VALUE_ERRNO] = match->capture.values[VALUE_ERRNO];
}

/* Where a message names two devices, the first is the local one. */
static void add_device(struct collector *collector, const struct match *match)
{
	struct log_error *open = &collector->open;

	collector->findings.drivers |= 1U << match->format->driver;
	/* A name that is wrapped across two lines is not shown. */
	if (end_of(match).message != match->message)
		return;
	if (collector->is_open && !open->device[0] && is_near(collector->open_end, match, 0)) {
		copy_text(open->device, sizeof(open->device), match->text);
		set_driver_if_unknown(open, match->format->driver);
	} else if (!collector->early_device[0] || !is_near(collector->early_device_at, match, 0)) {
		copy_text(collector->early_device, sizeof(collector->early_device), match->text);
		collector->early_driver = match->format->driver;
		collector->early_device_at = start_of(match);
	}
}

static enum clue clue_of_mtu(struct collector *collector, int64_t mtu)
{
	if (mtu < 256 || mtu > 4096 || !powerof2(mtu))
		return CLUE_ILLEGAL_MTU;
	if (collector->first_mtu == ABSENT)
		collector->first_mtu = mtu;
	return mtu == collector->first_mtu ? CLUE_NONE : CLUE_MTUS_DIFFER;
}

static void add_clue(struct collector *collector, const struct match *match)
{
	int64_t number = match->capture.values[VALUE_NUMBER];
	enum clue clue = match->format->clue;

	switch (clue) {
	case CLUE_MTU:
		clue = clue_of_mtu(collector, number);
		break;
	case CLUE_COMPLETED:
		clue = number ? CLUE_SOME_COMPLETED : CLUE_NOTHING_COMPLETED;
		break;
	case CLUE_LOCAL_SUBNET:
		collector->local_subnet = number;
		collector->local_subnet_at = start_of(match);
		clue = CLUE_ROCE;
		break;
	case CLUE_REMOTE_SUBNET:
		if (collector->local_subnet == ABSENT || collector->local_subnet == number ||
		    !is_near(collector->local_subnet_at, match, NEXT_LINE_DISTANCE))
			return;
		clue = CLUE_SUBNETS_DIFFER;
		break;
	case CLUE_PORT_BACK:
		/* Every port comes up at boot, so this is a clue only after one went down. */
		if (!collector->findings.clues[CLUE_PORT_DOWN].line)
			return;
		break;
	default:
		break;
	}
	if (clue != CLUE_NONE)
		record_clue(collector, clue, match->line);
}

void collector_add(struct collector *collector, const struct match *match)
{
	switch (match->format->role) {
	case ROLE_DETAIL:
		if (match->capture.values[VALUE_ERRNO] != ABSENT)
			add_errno(collector, match);
		else
			add_vendor_error(collector, match);
		break;
	case ROLE_DEVICE:
		add_device(collector, match);
		break;
	case ROLE_CLUE:
		add_clue(collector, match);
		break;
	default:
		add_error(collector, match);
	}
}

void collector_finish_file(struct collector *collector, uint64_t lines)
{
	close_error(collector);
	collector->findings.lines += lines;
}
