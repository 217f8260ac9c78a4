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

static bool met_failure(const struct view *view)
{
	return view->outcome == ENDING_FATAL || view->last_failure.reason;
}

uint64_t closed_end(const struct closed *closed)
{
	return closed->rings[0].count + closed->rings[1].count;
}

static struct closed_entry *append(struct closed *closed, const struct timespec *date,
				   const struct view *view)
{
	struct closed_ring *ring = &closed->rings[met_failure(view)];
	uint64_t order = closed_end(closed);
	struct closed_entry *entry = &ring->entries[ring->count++ % KEPT];

	*entry = (struct closed_entry){ .view = *view, .date = *date, .order = order };
	return entry;
}

void closed_add(struct closed *closed, const struct timespec *date, const struct view *view)
{
	append(closed, date, view);
}

static struct closed_entry *find(struct closed *closed, const struct end *end,
				 const struct identity *owner)
{
	for (size_t age = 1; age <= KEPT; age++)
		for (size_t i = 0; i < ARRAY_SIZE(closed->rings); i++) {
			struct closed_ring *ring = &closed->rings[i];
			struct closed_entry *entry = &ring->entries[(ring->count - age) % KEPT];
			const struct view *view = &entry->view;

			if (age <= ring->count && !entry->replaced_by && view->pid == owner->pid &&
			    view->uid == owner->uid && view->end.role == end->role &&
			    id_equal(&view->end.id, &end->id))
				return entry;
		}
	return NULL;
}

void closed_update_stats(struct closed *closed, const struct end *end, const struct identity *owner,
			 const struct queue_stats *stats)
{
	struct closed_entry *entry = find(closed, end, owner);

	if (entry)
		entry->view.stats = *stats;
}

const struct view *closed_correct_ending(struct closed *closed, const struct end *end,
					 const struct identity *owner, const struct fault *ending,
					 enum ending_outcome *before)
{
	struct closed_entry *entry = find(closed, end, owner);

	if (!entry || !ending_concerns_data(ending) || ending_concerns_data(&entry->view.ending))
		return NULL;
	*before = entry->view.outcome;
	entry->replaced_by = met_failure(&entry->view) ? 0 : closed_end(closed);
	entry->view.ending = *ending;
	entry->view.outcome = ENDING_FATAL;
	return entry->replaced_by ? &append(closed, &entry->date, &entry->view)->view
				  : &entry->view;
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

static const struct closed_entry *next_in_order(struct closed_walk *walk)
{
	const struct closed_entry *next[] = { next_in_ring(walk, 0), next_in_ring(walk, 1) };
	size_t older = !next[0] || (next[1] && next[1]->order < next[0]->order);

	walk->visited[older]++;
	return next[older];
}

const struct closed_entry *closed_next(struct closed_walk *walk)
{
	const struct closed_entry *entry = next_in_order(walk);
	uint64_t end = walk->end ?: closed_end(walk->closed);

	while (entry && entry->replaced_by && entry->replaced_by < end)
		entry = next_in_order(walk);
	return entry && entry->order < end ? entry : NULL;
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
