/* Implements the insertion of errors and failures into their bounded lists. */
#include "cli/explain/order.h"

#include <string.h>

/* A report in prose is often followed by the line that it describes, which has more detail. */
#define RESTATED_WITHIN_LINES 3

static bool is_earlier(const struct context *a, const struct context *b)
{
	return timestamp_elapsed(&a->origin.time, &b->origin.time) > 0;
}

/* Whether the error shows that the program went on, with another device than it warned of. */
static bool outlives(const struct log_error *error, const struct log_error *warning)
{
	int64_t call = error->capture.values[VALUE_CALL];

	return warning->is_warning && !error->is_warning && call != CALL_FIND_DEVICE &&
	       call != CALL_QUERY_GID && call != CALL_PORT_STATE &&
	       !is_same_device(error->context.device, warning->context.device);
}

static bool precedes(const struct log_error *a, const struct log_error *b)
{
	return outlives(a, b) || (!outlives(b, a) && is_earlier(&a->context, &b->context));
}

static bool has_same_codes(const struct log_error *a, const struct log_error *b)
{
	for (size_t i = 0; i < VALUE_COUNT; i++)
		if (i != VALUE_VENDOR_ERROR && a->capture.values[i] != b->capture.values[i])
			return false;
	return a->kind == b->kind;
}

static void count_repeat(struct log_error *listed, const struct log_error *repeat)
{
	struct location first = listed->context.location, next = repeat->context.location;
	int64_t *vendor_error = &listed->capture.values[VALUE_VENDOR_ERROR];

	listed->count++;
	listed->is_warning &= repeat->is_warning;
	if (*vendor_error == ABSENT && first.file == next.file &&
	    next.line - first.line <= RESTATED_WITHIN_LINES)
		*vendor_error = repeat->capture.values[VALUE_VENDOR_ERROR];
}

void order_add_error(struct findings *findings, const struct log_error *error)
{
	struct log_error *errors = findings->errors;
	size_t same = 0, place = 0;
	uint64_t count = 1;

	while (same < findings->error_count && !has_same_codes(&errors[same], error))
		same++;
	if (same < findings->error_count) {
		if (!precedes(error, &errors[same])) {
			count_repeat(&errors[same], error);
			return;
		}
		count += errors[same].count;
	}
	while (place < same && !precedes(error, &errors[place]))
		place++;
	if (place == ERRORS_MAX) {
		findings->unlisted_errors++;
		return;
	}
	if (same == ERRORS_MAX)
		findings->unlisted_errors += errors[--same].count;
	else if (same == findings->error_count)
		findings->error_count++;
	memmove(&errors[place + 1], &errors[place], (same - place) * sizeof(*errors));
	errors[place] = *error;
	errors[place].count = count;
}

static bool has_same_ends(const struct context *a, const struct context *b)
{
	return a->location.file == b->location.file &&
	       strcmp(a->origin.host, b->origin.host) == 0 &&
	       strcmp(a->origin.peer, b->origin.peer) == 0 && strcmp(a->device, b->device) == 0 &&
	       strcmp(a->origin.peer_device, b->origin.peer_device) == 0;
}

void order_add_failure(struct failures *failures, const struct context *failure)
{
	struct context *list = failures->list;
	size_t same = 0, place = 0;

	while (same < failures->count && !has_same_ends(&list[same], failure))
		same++;
	if (same < failures->count && !is_earlier(failure, &list[same]))
		return;
	while (place < same && !is_earlier(failure, &list[place]))
		place++;
	if (place == FAILURES_MAX)
		return;
	if (same == FAILURES_MAX)
		same--;
	else if (same == failures->count)
		failures->count++;
	memmove(&list[place + 1], &list[place], (same - place) * sizeof(*list));
	list[place] = *failure;
}
