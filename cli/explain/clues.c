/* Implements the lists of clues, and the rules for which clue concerns which error. */
#include "cli/explain/clues.h"

#include <stdlib.h>
#include <string.h>

#define NEARBY_LINES 1000
#define NEARBY_TIME (600 * SECOND)

enum timing {
	ALWAYS,
	NEARBY,	     /* A long log also holds unrelated events. */
	JUST_BEFORE, /* Nearby, and not after the error, where it would be an effect. */
};

static const enum timing timings[CLUE_COUNT] = {
	[CLUE_GID_CHANGED] = JUST_BEFORE, [CLUE_PEER_DIED] = JUST_BEFORE, [CLUE_PORT_DOWN] = NEARBY,
	[CLUE_PORT_BACK] = NEARBY,	  [CLUE_IOMMU_FAULT] = NEARBY,
};

bool clue_is_event(enum clue clue)
{
	return timings[clue] != ALWAYS;
}

static bool is_same_file(const struct context *a, const struct context *b)
{
	return a->location.file == b->location.file;
}

/* Without timestamps, an event in another file may have been at any time, and counts. */
static bool is_timely(const struct sighting *sighting, const struct context *error)
{
	const struct context *clue = &sighting->context;
	enum timing timing = timings[sighting->clue];
	int64_t after, limit = NEARBY_TIME;

	if (timing == ALWAYS)
		return true;
	after = timestamp_elapsed(&error->origin.time, &clue->origin.time);
	if (after == 0 && is_same_file(clue, error)) {
		after = (int64_t)clue->location.line - (int64_t)error->location.line;
		limit = NEARBY_LINES;
	}
	return after >= -limit && after <= (timing == NEARBY ? limit : 0);
}

/* The output of a run's other end is pasted just before or after it, and it failed too. */
static bool is_of_another_run(const struct context *clue, const struct context *error)
{
	if (clue->run.has_results && !error->run.has_results)
		return true;
	return clue->run.number && error->run.number && is_same_file(clue, error) &&
	       llabs((int64_t)(clue->run.number - error->run.number)) > 1;
}

/* The peer's device may have any name, so only the error's own host has other devices. */
static bool is_of_another_device(const struct context *clue, const struct context *error)
{
	if (!clue->device[0] || !error->device[0] || is_same_device(clue->device, error->device) ||
	    (clue->run.number && error->run.number))
		return false;
	if (!clue->origin.host[0] || !error->origin.host[0])
		return is_same_file(clue, error);
	return is_same_host(clue->origin.host, error->origin.host);
}

static bool concerns(const struct sighting *sighting, const struct context *error)
{
	return !error ||
	       (is_timely(sighting, error) && !is_of_another_run(&sighting->context, error) &&
		!is_of_another_device(&sighting->context, error));
}

static bool is_same_entry(const struct sighting *a, const struct sighting *b)
{
	return a->clue == b->clue && a->mtu == b->mtu &&
	       a->context.run.number == b->context.run.number &&
	       a->context.run.has_results == b->context.run.has_results &&
	       strcmp(a->context.device, b->context.device) == 0;
}

/* Before any error the latest sighting is the nearest to it. After one, it is the earliest. */
static bool is_better(const struct sighting *next, const struct sighting *kept,
		      const struct context *error)
{
	if (!error)
		return true;
	if (concerns(next, error) != concerns(kept, error))
		return concerns(next, error);
	return timestamp_elapsed(&next->context.origin.time, &kept->context.origin.time) > 0;
}

static void keep(struct sightings *sightings, const struct sighting *sighting,
		 const struct context *error)
{
	for (size_t i = 0; i < sightings->count; i++) {
		if (!is_same_entry(&sightings->list[i], sighting))
			continue;
		if (is_better(sighting, &sightings->list[i], error))
			sightings->list[i] = *sighting;
		return;
	}
	if (sightings->count < SIGHTINGS_MAX)
		sightings->list[sightings->count++] = *sighting;
}

static bool went_down(const struct sightings *sightings, const char *device)
{
	for (size_t i = 0; i < sightings->count; i++) {
		const char *down = sightings->list[i].context.device;

		if (sightings->list[i].clue == CLUE_PORT_DOWN &&
		    (!device[0] || !down[0] || is_same_device(device, down)))
			return true;
	}
	return false;
}

void clues_add(struct clues *clues, const struct sighting *sighting, const struct context *error)
{
	/* Every port comes up at boot, so that is a clue only after it went down. */
	if (sighting->clue == CLUE_PORT_BACK &&
	    !went_down(&clues->current, sighting->context.device))
		return;
	/* An error in an earlier file says nothing about where this file's own error is. */
	if (error && !is_same_file(&sighting->context, error) &&
	    !(timestamp_is_known(&error->origin.time) &&
	      timestamp_is_known(&sighting->context.origin.time)))
		error = NULL;
	keep(&clues->current, sighting, error);
}

void clues_start_run(struct clues *clues, struct run run, const struct context *error)
{
	struct sightings *current = &clues->current;
	size_t kept = 0;

	for (size_t i = 0; i < current->count; i++) {
		const struct context *clue = &current->list[i].context;

		if (!clue->run.number || clue->run.number + 1 >= run.number ||
		    (error && error->run.number && is_same_file(clue, error) &&
		     !is_of_another_run(clue, error)))
			current->list[kept++] = current->list[i];
	}
	current->count = kept;
}

void clues_finish_file(struct clues *clues, const char *file, const struct context *error)
{
	bool has_first_error = error && error->location.file == file;
	const struct sightings *other = has_first_error ? &clues->own : &clues->current;

	for (size_t i = 0; i < other->count; i++)
		keep(&clues->others, &other->list[i], error);
	if (has_first_error)
		clues->own = clues->current;
	clues->current.count = 0;
}

static bool is_link_layer(enum clue clue)
{
	return clue == CLUE_ROCE || clue == CLUE_INFINIBAND;
}

static bool describes_own_port(const struct context *clue, const struct context *error)
{
	return error && is_same_file(clue, error) && is_same_device(clue->device, error->device);
}

/* Two devices of one host may well have different MTUs. The two ends of a run may not. */
static void select_mtus(const struct sighting *const *relevant, size_t count,
			struct location selected[CLUE_COUNT])
{
	for (size_t i = 0; i < count; i++) {
		const struct context *clue = &relevant[i]->context;
		int64_t mtu = relevant[i]->mtu;

		if (relevant[i]->clue != CLUE_MTU)
			continue;
		if (mtu < 256 || mtu > 4096 || !powerof2(mtu)) {
			selected[CLUE_ILLEGAL_MTU] = clue->location;
			continue;
		}
		for (size_t j = 0; j < i; j++) {
			const struct context *other = &relevant[j]->context;

			if (relevant[j]->clue == CLUE_MTU && relevant[j]->mtu != mtu &&
			    ((clue->run.number && other->run.number) || !clue->device[0] ||
			     !other->device[0] || is_same_device(clue->device, other->device)))
				selected[CLUE_MTUS_DIFFER] = clue->location;
		}
	}
}

static void drop_doubtful(struct location selected[CLUE_COUNT])
{
	static const struct location none;

	/* If the logs name both link layers, either may be the one that failed. */
	if (selected[CLUE_ROCE].line && selected[CLUE_INFINIBAND].line)
		selected[CLUE_ROCE] = selected[CLUE_INFINIBAND] = none;
	/* On InfiniBand, fe80:: is the usual prefix. */
	if (selected[CLUE_INFINIBAND].line)
		selected[CLUE_LINK_LOCAL_GID] = none;
	/* Many hosts have a port with no cable. */
	if (selected[CLUE_LISTED_ACTIVE].line)
		selected[CLUE_LISTED_DOWN] = none;
	if (!selected[CLUE_PORT_DOWN].line)
		selected[CLUE_PORT_BACK] = none;
}

void clues_select(const struct clues *clues, const struct context *error,
		  struct location selected[CLUE_COUNT])
{
	const struct sightings *lists[] = { &clues->own, &clues->others };
	const struct sighting *relevant[ARRAY_SIZE(lists) * SIGHTINGS_MAX];
	bool knows_own_link_layer = false;
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		for (size_t j = 0; j < lists[i]->count; j++) {
			const struct sighting *sighting = &lists[i]->list[j];

			if (!concerns(sighting, error))
				continue;
			relevant[count++] = sighting;
			knows_own_link_layer |= is_link_layer(sighting->clue) &&
						describes_own_port(&sighting->context, error);
		}
	}
	memset(selected, 0, CLUE_COUNT * sizeof(*selected));
	for (size_t i = 0; i < count; i++) {
		const struct sighting *sighting = relevant[i];

		if (knows_own_link_layer && is_link_layer(sighting->clue) &&
		    !describes_own_port(&sighting->context, error))
			continue;
		if (!selected[sighting->clue].line)
			selected[sighting->clue] = sighting->context.location;
	}
	select_mtus(relevant, count, selected);
	drop_doubtful(selected);
}
