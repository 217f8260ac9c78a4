/* Implements the search for the longest series of failures that share a host or a device. */
#include "cli/explain/shared.h"

#include <string.h>

#define SIMULTANEOUS SECOND

struct series {
	const struct context *list[FAILURES_MAX];
	size_t count;
	bool by_time;
};

typedef bool shares_fn(const struct context *failure, const char *name);

static bool involves_host(const struct context *failure, const char *host)
{
	return is_same_host(failure->origin.host, host) || is_same_host(failure->origin.peer, host);
}

static bool uses_device(const struct context *failure, const char *device)
{
	return is_same_device(failure->device, device);
}

/*
 * One host's ranks fail together, and always share that host. They count as several witnesses only
 * if they name different peers, and another host's failures came later.
 */
static bool has_several_witnesses(const struct series *series, size_t count)
{
	const struct origin *first = &series->list[0]->origin;

	for (size_t i = 1; i < count; i++) {
		const struct origin *other = &series->list[i]->origin;

		if (!is_same_host(first->host, other->host))
			return true;
		if (count < series->count && first->peer[0] && other->peer[0] &&
		    !is_same_host(first->peer, other->peer))
			return true;
	}
	return false;
}

/* A time in whole seconds may be up to a second before the failure. */
static bool is_clearly_later(const struct timestamp *first, const struct timestamp *next)
{
	return timestamp_elapsed(first, next) >= SIMULTANEOUS + (first->has_fraction ? 0 : SECOND);
}

/* Returns how many of the first failures share the name, or 0 if they are too few. */
static size_t count_sharing(const struct series *series, shares_fn *shares, const char *name)
{
	size_t count = 0;

	while (count < series->count && shares(series->list[count], name))
		count++;
	if (!has_several_witnesses(series, count))
		return 0;
	if (count == series->count)
		return count;
	return is_clearly_later(&series->list[0]->origin.time, &series->list[count]->origin.time)
		       ? count
		       : 0;
}

/* Returns the one device of the host that the failures name, or "" if they name none or several. */
static const char *only_device(const struct series *series, size_t count, const char *host)
{
	const char *only = "";

	for (size_t i = 0; i < count; i++) {
		const struct context *failure = series->list[i];
		const char *device = is_same_host(failure->origin.host, host)
					     ? failure->device
					     : failure->origin.peer_device;

		if (only[0] && device[0] && !is_same_device(only, device))
			return "";
		if (device[0])
			only = device;
	}
	return only;
}

/* Failures without a timestamp have no place among those with one. */
static void choose_series(const struct failures *failures, struct series *series)
{
	size_t timed = 0;

	for (size_t i = 0; i < failures->count; i++)
		timed += timestamp_is_known(&failures->list[i].origin.time);
	series->by_time = timed >= 2;
	series->count = 0;
	for (size_t i = 0; i < failures->count; i++)
		if (!series->by_time || timestamp_is_known(&failures->list[i].origin.time))
			series->list[series->count++] = &failures->list[i];
}

bool has_several_sources(const struct findings *findings)
{
	const struct failures *failures = &findings->failures;
	const char *first = "";

	for (size_t i = 0; i < failures->count; i++) {
		const char *host = failures->list[i].origin.host;

		if (first[0] && host[0] && !is_same_host(first, host))
			return true;
		if (host[0])
			first = host;
	}
	return findings->files > 1 && failures->count > 1;
}

void find_shared(const struct failures *failures, struct shared *shared)
{
	size_t with_writer, with_peer, with_device;
	const struct context *first;
	struct series series;

	choose_series(failures, &series);
	*shared = (struct shared){ .by_time = series.by_time };
	if (series.count == 0)
		return;
	first = series.list[0];
	with_writer = count_sharing(&series, involves_host, first->origin.host);
	with_peer = count_sharing(&series, involves_host, first->origin.peer);
	with_device = count_sharing(&series, uses_device, first->device);
	shared->failures = MAX(with_writer, with_peer);
	if (shared->failures == 0) {
		shared->failures = with_device;
		TEXT_COPY(shared->device, with_device ? first->device : "");
		return;
	}
	TEXT_COPY(shared->host, with_writer >= with_peer ? first->origin.host : first->origin.peer);
	if (with_writer == with_peer && !is_same_host(first->origin.host, first->origin.peer))
		TEXT_COPY(shared->other_host, first->origin.peer);
	TEXT_COPY(shared->device, only_device(&series, shared->failures, shared->host));
}
