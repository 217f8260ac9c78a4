/*
 * Keeps the connections that have closed most recently, for rdmactl status --closed and show.
 *
 * There is a ring buffer for those that met a failure while they were up, and another for the rest.
 * Many ordinary closes or refused connects therefore cannot overwrite the record of a dead job.
 */
#pragma once

#include <time.h>

#include "daemon/control/view.h"

struct closed;

struct closed_entry {
	struct view view;
	struct timespec date;
	uint64_t order;
	uint64_t replaced_by; /* the order of a later entry that has its corrected ending, or 0 */
};

/* Walks through the entries, oldest first. Set `closed`, and leave `visited` 0. */
struct closed_walk {
	const struct closed *closed;
	uint64_t end; /* unless it is 0, the walk ignores the entries from this order on */
	size_t visited[2];
};

/* Returns NULL if memory runs out. Release it with free(). */
struct closed *closed_new(void);
void closed_add(struct closed *closed, const struct timespec *date, const struct view *view);
/* Does nothing unless that process had that connection. */
void closed_update_stats(struct closed *closed, const struct end *end, const struct identity *owner,
			 const struct queue_stats *stats);
/*
 * Makes it fatal, if that process had that connection and only the new ending concerns data.
 * Returns the corrected view and sets `before`, or returns NULL.
 */
const struct view *closed_correct_ending(struct closed *closed, const struct end *end,
					 const struct identity *owner, const struct fault *ending,
					 enum ending_outcome *before);

/* Returns NULL at the end. */
const struct closed_entry *closed_next(struct closed_walk *walk);
/* The order that the next entry will have. */
uint64_t closed_end(const struct closed *closed);
/* How many entries have been overwritten. */
uint64_t closed_forgotten(const struct closed *closed);
json_object *closed_render(const struct closed_entry *entry);
