/* Implements the collector: opens an error, adds nearby details to it, and closes it. */
#include "cli/explain/collector.h"

#include <string.h>

#include "cli/explain/order.h"
#include "cli/explain/pattern.h"
#include "cli/explain/suspects.h"

#define SAME_LINE_DISTANCE 320
#define NEXT_LINE_DISTANCE 48
/* Any program may print an errno, so one on another line or before the error must be close. */
#define NEXT_LINE_ERRNO_DISTANCE 16
#define LEADING_ERRNO_DISTANCE 64
/* Only RDMA has vendor errors, so one that no other error claims may be some lines away. */
#define VENDOR_ERROR_LINES 3
/* How far the status may be from a heading such as "Completion with error at client". */
#define HEADING_DISTANCE 1024
#define BLOCK_RULE "----------"
#define UNCLOSED_BLOCK_SIZE 640
#define SECTION_SIZE 4096

/* Like the table of formats, this is compiled once and stays. */
static struct pattern any_usual_device;

int collector_prepare(void)
{
	int r = any_usual_device.code ? 0 : pattern_compile(&any_usual_device, "{device}", false);

	return r ?: origin_init();
}

void collector_start_file(struct collector *collector, const char *file)
{
	collector->file = (struct file_state){
		.name = file,
		.vendor_error.value = ABSENT,
		.error_number.value = ABSENT,
		.local_subnet.value = ABSENT,
	};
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

static bool continues_open_error(const struct file_state *file, const struct match *match,
				 uint64_t next_line_distance)
{
	return file->is_open && (match->offset < file->block_end ||
				 is_near(file->open_end, match, next_line_distance));
}

static bool is_flush(const struct log_error *error)
{
	return error->capture.values[VALUE_STATUS] == STATUS_FLUSH;
}

/* Returns the match's line, or all of the block that it begins. */
static struct span message_of(const struct match *match)
{
	struct span message = match_line(match, LOOK_AHEAD);
	size_t ahead = match->around.end - match->text.begin;

	if (match->format->is_block)
		message.end = memmem(match->text.begin, ahead, BLOCK_RULE, strlen(BLOCK_RULE))
				      ?: match->text.begin + MIN(ahead, UNCLOSED_BLOCK_SIZE);
	return message;
}

static void read_origin(struct origin *origin, const struct match *match)
{
	struct span message = message_of(match);
	const char *end = memchr(message.end, '\n', match->around.end - message.end);

	origin_read(origin, message, (struct span){ message.end, end ?: match->around.end });
}

static void set_device(struct log_error *error, const char *device)
{
	TEXT_COPY(error->context.device, device);
	if (error->driver == DRIVER_UNKNOWN)
		error->driver = driver_of_device(device);
}

/* Returns the context of the error that would be first if the logs ended here, or NULL. */
static const struct context *first_error(const struct collector *collector)
{
	const struct findings *findings = &collector->findings;
	const struct log_error *open = &collector->file.open;

	if (findings->error_count && !findings->errors[0].is_warning)
		return &findings->errors[0].context;
	return collector->file.is_open && !is_flush(open) && !open->is_warning ? &open->context
									       : NULL;
}

static void add_late_details(struct file_state *file)
{
	int64_t *values = file->open.capture.values;

	if (file->open.kind == ROLE_COMPLETION && values[VALUE_VENDOR_ERROR] == ABSENT &&
	    file->vendor_error.at.message <= file->open_end.message + VENDOR_ERROR_LINES &&
	    file->vendor_error.at.offset <= file->open_end.offset + HEADING_DISTANCE)
		values[VALUE_VENDOR_ERROR] = file->vendor_error.value;
	if (file->open.kind == ROLE_CALL && values[VALUE_ERRNO] == ABSENT)
		values[VALUE_ERRNO] = file->leading_errno;
}

static void close_error(struct collector *collector)
{
	struct findings *findings = &collector->findings;
	struct file_state *file = &collector->file;
	struct log_error *error = &file->open;

	if (!file->is_open)
		return;
	file->is_open = false;
	if (is_flush(error)) {
		if (findings->flushes++ == 0)
			findings->first_flush = error->context.location;
		return;
	}
	add_late_details(file);
	if (!error->context.device[0] && error->context.run.number)
		set_device(error, file->section.device);
	addresses_resolve(&collector->addresses, error->context.origin.peer);
	order_add_error(findings, error);
	if (!error->is_warning)
		order_add_failure(&findings->failures, &error->context);
}

/* After a run has printed results, only an error in the benchmark's own words belongs to it. */
static struct run run_of_error(const struct section *section, const struct match *match)
{
	if (match->format->in_section ||
	    (match->offset < section->end && !section->run.has_results))
		return section->run;
	return (struct run){ 0 };
}

static void open_error(struct file_state *file, const struct match *match, int64_t vendor_error)
{
	static const enum value code_of[] = {
		[ROLE_COMPLETION] = VALUE_STATUS,
		[ROLE_CM] = VALUE_CM_EVENT,
		[ROLE_CALL] = VALUE_CALL,
		[ROLE_ASYNC] = VALUE_ASYNC_EVENT,
	};
	const struct format *format = match->format;
	struct log_error *error = &file->open;
	int64_t *values = error->capture.values;

	error->kind = format->role;
	error->capture = match->capture;
	error->context = (struct context){ .location = { file->name, match->line },
					   .run = run_of_error(&file->section, match) };
	error->driver = format->driver;
	error->is_warning = format->is_warning;
	if (format->implied)
		values[code_of[format->role]] = format->implied - 1;
	if (format->reject_reason)
		values[VALUE_REJECT_REASON] = format->reject_reason;
	if (values[VALUE_CM_EVENT] != CM_REJECTED)
		values[VALUE_REJECT_REASON] = ABSENT;
	if (error->kind == ROLE_COMPLETION && values[VALUE_VENDOR_ERROR] == ABSENT)
		values[VALUE_VENDOR_ERROR] = vendor_error;
	if (!is_flush(error)) {
		span_copy(error->excerpt, sizeof(error->excerpt),
			  match_line(match, EXCERPT_RADIUS));
		read_origin(&error->context.origin, match);
	}
	if (file->early_device[0] && is_near(file->early_device_at, match, 0) &&
	    !is_same_device(file->early_device, error->context.origin.peer_device))
		set_device(error, file->early_device);

	file->leading_errno = ABSENT;
	if (file->error_number.at.message == match->message &&
	    match->offset <= file->error_number.at.offset + LEADING_ERRNO_DISTANCE)
		file->leading_errno = file->error_number.value;
	file->block_end =
		format->is_block ? match->offset + (message_of(match).end - match->text.begin) : 0;
	file->vendor_error.value = file->error_number.value = ABSENT;
	file->early_device[0] = '\0';
	file->is_open = true;
}

/* Whether the match gives the open error's status once more, in another form. */
static bool repeats_open_status(const struct file_state *file, const struct match *match)
{
	const struct capture *open = &file->open.capture, *next = &match->capture;

	return file->is_open && open->status_forms && next->status_forms &&
	       open->values[VALUE_STATUS] == next->values[VALUE_STATUS] &&
	       !(open->status_forms & next->status_forms) &&
	       is_near(file->open_end, match, NEXT_LINE_DISTANCE);
}

/* Whether the match says again what failed: in the same block, or in prose after a call's name. */
static bool repeats_open_call(const struct file_state *file, const struct match *match)
{
	const struct capture *open = &file->open.capture;

	if (!file->is_open || file->open.kind != ROLE_CALL || match->format->role != ROLE_CALL ||
	    open->values[VALUE_ERRNO] != ABSENT)
		return false;
	if (match->capture.function)
		return match->offset < file->block_end &&
		       open->values[VALUE_CALL] == match->capture.values[VALUE_CALL];
	return open->function && open->values[VALUE_CALL] == match->format->implied - 1 &&
	       is_near(file->open_end, match, 0);
}

/* Whether the open error had no status, and was only a heading for this match. */
static bool replaces_heading(const struct file_state *file, const struct match *match)
{
	return file->is_open && file->open.kind == ROLE_COMPLETION &&
	       file->open.capture.values[VALUE_STATUS] == ABSENT &&
	       match->capture.values[VALUE_STATUS] != ABSENT &&
	       match->offset <= file->open_end.offset + HEADING_DISTANCE;
}

static void add_error(struct collector *collector, const struct match *match)
{
	struct file_state *file = &collector->file;
	struct capture *open = &file->open.capture;

	if (repeats_open_status(file, match)) {
		open->status_forms |= match->capture.status_forms;
		if (open->values[VALUE_VENDOR_ERROR] == ABSENT)
			open->values[VALUE_VENDOR_ERROR] =
				match->capture.values[VALUE_VENDOR_ERROR];
		file->open.driver = file->open.driver ?: match->format->driver;
	} else if (repeats_open_call(file, match)) {
		open->function = open->function ?: match->capture.function;
		open->values[VALUE_ERRNO] = match->capture.values[VALUE_ERRNO];
	} else {
		int64_t vendor_error = ABSENT;

		if (is_near(file->vendor_error.at, match, 0)) {
			vendor_error = file->vendor_error.value;
			file->vendor_error.value = ABSENT;
		}
		if (!replaces_heading(file, match))
			close_error(collector);
		open_error(file, match, vendor_error);
	}
	file->open_end = end_of(match);
}

static void add_vendor_error(struct file_state *file, const struct match *match)
{
	int64_t *open = &file->open.capture.values[VALUE_VENDOR_ERROR];
	int64_t value = match->capture.values[VALUE_VENDOR_ERROR];

	if (continues_open_error(file, match, 0) && file->open.kind == ROLE_COMPLETION &&
	    *open == ABSENT) {
		*open = value;
	} else if (!file->is_open || match->offset >= file->open_end.offset) {
		/* The open error takes the value that this one would replace. */
		if (file->is_open)
			add_late_details(file);
		file->vendor_error = (struct loose_value){ value, start_of(match) };
	}
}

static void add_errno(struct file_state *file, const struct match *match)
{
	int64_t *open = &file->open.capture.values[VALUE_ERRNO];
	int64_t value = match->capture.values[VALUE_ERRNO];

	if (continues_open_error(file, match, NEXT_LINE_ERRNO_DISTANCE) &&
	    (file->open.kind == ROLE_CALL || file->open.kind == ROLE_CM) &&
	    (*open == ABSENT || *open == value) && !match->format->only_leads)
		*open = value;
	else
		file->error_number = (struct loose_value){ value, end_of(match) };
}

/* Where a message names two devices, the first that is not the peer's is the local one. */
static void add_device(struct collector *collector, const struct match *match)
{
	struct file_state *file = &collector->file;
	const struct context *open = &file->open.context;
	const char *device = match->capture.device;

	collector->findings.drivers |= 1U << driver_of_device(device);
	if (continues_open_error(file, match, 0) && !open->device[0]) {
		set_device(&file->open, device);
	} else if (!file->early_device[0] || !is_near(file->early_device_at, match, 0)) {
		TEXT_COPY(file->early_device, device);
		file->early_device_at = start_of(match);
	}
}

static void start_section(struct collector *collector, const struct match *match)
{
	struct file_state *file = &collector->file;

	close_error(collector);
	file->section = (struct section){ .end = match->offset + SECTION_SIZE };
	TEXT_COPY(file->section.device, match->capture.device);
	if (match->format->role == ROLE_RUN) {
		file->section.run = (struct run){ ++file->runs, match->capture.has_results };
		clues_start_run(&collector->clues, file->section.run, first_error(collector));
	}
}

static void add_address(struct collector *collector, const struct match *match)
{
	struct address *address =
		addresses_add(&collector->addresses, match->capture.values[VALUE_NUMBER]);
	struct origin origin;

	if (!address)
		return;
	read_origin(&origin, match);
	TEXT_COPY(address->host, origin.host);
}

static void add_suspect(struct collector *collector, const struct match *match)
{
	struct file_state *file = &collector->file;

	if (match->message < file->next_suspect)
		return;
	file->next_suspect = match->message + 1;
	suspects_add(&collector->findings, (struct location){ file->name, match->line },
		     match_line(match, EXCERPT_RADIUS));
}

/* Returns the clue that a number amounts to. */
static enum clue derive_clue(struct file_state *file, const struct match *match)
{
	int64_t number = match->capture.values[VALUE_NUMBER];
	struct loose_value *local = &file->local_subnet;

	if (match->capture.values[VALUE_ASYNC_EVENT] == ASYNC_PORT_ERROR)
		return CLUE_PORT_DOWN;
	switch (match->format->clue) {
	case CLUE_COMPLETED:
		return number ? CLUE_SOME_COMPLETED : CLUE_NOTHING_COMPLETED;
	case CLUE_LOCAL_SUBNET:
		*local = (struct loose_value){ number / 256, start_of(match) };
		return CLUE_ROCE;
	case CLUE_REMOTE_SUBNET:
		return local->value != ABSENT && local->value != number / 256 &&
				       is_near(local->at, match, NEXT_LINE_DISTANCE)
			       ? CLUE_SUBNETS_DIFFER
			       : CLUE_NONE;
	default:
		return match->format->clue;
	}
}

static void add_clue(struct collector *collector, const struct match *match, enum clue clue)
{
	const struct section *section = &collector->file.section;
	struct sighting sighting = { clue,
				     .context.location = { collector->file.name, match->line } };
	struct context *context = &sighting.context;
	struct capture named;

	if (clue == CLUE_MTU)
		sighting.mtu = match->capture.values[VALUE_NUMBER];
	if (clue_is_event(clue))
		read_origin(&context->origin, match);
	if (match->capture.device[0]) {
		TEXT_COPY(context->device, match->capture.device);
	} else if (match->format->in_section && match->offset < section->end) {
		TEXT_COPY(context->device, section->device);
		context->run = section->run;
	} else if (clue < CLUE_FIRST_OF_HOST &&
		   pattern_match(&any_usual_device, match_line(match, LOOK_BEHIND), &named)) {
		TEXT_COPY(context->device, named.device);
	}
	clues_add(&collector->clues, &sighting, first_error(collector));
}

void collector_add(struct collector *collector, const struct match *match)
{
	enum clue clue = derive_clue(&collector->file, match);

	if (clue != CLUE_NONE)
		add_clue(collector, match, clue);
	switch (match->format->role) {
	case ROLE_COMPLETION:
	case ROLE_CM:
	case ROLE_CALL:
	case ROLE_ASYNC:
		add_error(collector, match);
		break;
	case ROLE_DETAIL:
		if (match->capture.values[VALUE_ERRNO] != ABSENT)
			add_errno(&collector->file, match);
		else
			add_vendor_error(&collector->file, match);
		break;
	case ROLE_DEVICE:
		add_device(collector, match);
		break;
	case ROLE_LISTING:
	case ROLE_RUN:
		start_section(collector, match);
		break;
	case ROLE_ADDRESS:
		add_address(collector, match);
		break;
	case ROLE_SUSPECT:
		add_suspect(collector, match);
		break;
	case ROLE_CLUE:
		break;
	}
}

void collector_finish_file(struct collector *collector, uint64_t lines)
{
	struct findings *findings = &collector->findings;
	const struct context *first;

	close_error(collector);
	findings->files++;
	findings->lines += lines;
	for (size_t i = 0; i < findings->failures.count; i++)
		addresses_resolve(&collector->addresses, findings->failures.list[i].origin.peer);
	for (size_t i = 0; i < findings->error_count; i++)
		addresses_resolve(&collector->addresses, findings->errors[i].context.origin.peer);
	first = findings->error_count ? &findings->errors[0].context : NULL;
	clues_finish_file(&collector->clues, collector->file.name, first);
	clues_select(&collector->clues, first, findings->clues);
}
