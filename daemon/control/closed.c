/* Implements the two ring buffers of closed connections. */
#include "daemon/control/closed.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/control/json_values.h"

#define KEPT 1024

struct closed_ring {
	uint64_t count;
	struct closed_entry entries[KEPT];
};

struct closed {
	struct closed_ring rings[2]; /* the second has those that met a failure */
};

struct closed *closed_new(void)
{
	struct closed *closed = malloc(sizeof(*closed));

	/* Like the timeline, it takes its pages now, and not as it fills or becomes a huge page. */
	if (closed)
		explicit_bzero(closed, sizeof(*closed));
	return closed;
}

void closed_add(struct closed *closed, const struct timespec *date, const struct view *view)
{
	struct closed_ring *ring =
		&closed->rings[view->outcome == ENDING_FATAL || view->last_failure.reason];
	uint64_t order = closed->rings[0].count + closed->rings[1].count;

	ring->entries[ring->count++ % KEPT] = (struct closed_entry){ *view, *date, order };
}

void closed_update_stats(struct closed *closed, const struct end *end, const struct identity *owner,
			 const struct queue_stats *stats)
{
	for (size_t age = 1; age <= KEPT; age++)
		for (size_t i = 0; i < ARRAY_SIZE(closed->rings); i++) {
			struct closed_ring *ring = &closed->rings[i];
			struct view *view = &ring->entries[(ring->count - age) % KEPT].view;

			if (age <= ring->count && view->pid == owner->pid &&
			    view->uid == owner->uid && view->end.role == end->role &&
			    id_equal(&view->end.id, &end->id)) {
				view->stats = *stats;
				return;
			}
		}
}

static uint64_t overwritten(const struct closed_ring *ring)
{
	return ring->count - MIN(ring->count, KEPT);
}

static const struct closed_entry *next_in_ring(const struct closed_walk *walk, size_t which)
{
	const struct closed_ring *ring = &walk->closed->rings[which];
	uint64_t index = overwritten(ring) + walk->visited[which];

	return index < ring->count ? &ring->entries[index % KEPT] : NULL;
}

const struct closed_entry *closed_next(struct closed_walk *walk)
{
	const struct closed_entry *next[] = { next_in_ring(walk, 0), next_in_ring(walk, 1) };
	size_t older = !next[0] || (next[1] && next[1]->order < next[0]->order);

	walk->visited[older]++;
	return next[older];
}

uint64_t closed_forgotten(const struct closed *closed)
{
	return overwritten(&closed->rings[0]) + overwritten(&closed->rings[1]);
}

json_object *closed_render(const struct closed_entry *entry)
{
	json_object *object = view_render(&entry->view, &FAULT(REASON_NONE));

	json_add_time(object, "closed_at", &entry->date);
	json_add_number(object, "lifetime_ms", (entry->view.changed - entry->view.created) / MSEC);
	return object;
}
