/* A match queue's lookups, backoff and rate. See match_queue.h. */
#include "daemon/core/connection/match_queue.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/core/common/rails.h"
#include "daemon/core/fairness/rate.h"
#include "daemon/core/path/peer_lookup.h"

struct match_queue {
	struct match_queue_key {
		uint32_t uid;
		struct address address;
	} key;
	struct table_entry entry;
	struct list node;
	struct user *user;
	unsigned int tickets;
	struct list waiting;
	struct rate rate;

	struct waiter waiter;
	struct fault fault;
	unsigned int failures;
	bool hurried; /* since the latest lookup began */
	usec_t failed_at, not_before;
	struct timer step, expiry;
};

static void schedule(struct match_queue *queue)
{
	if (list_empty(&queue->waiting) || queue->waiter.peer_lookup)
		return;
	if (queue->hurried && queue->fault.reason)
		queue->not_before =
			MIN(queue->not_before, queue->failed_at + PEER_LOOKUP_BACKOFF_FIRST);
	timer_start(&queue->step, MAX(queue->not_before - system_now(), 0));
}

static void on_missed(struct waiter *waiter, struct fault fault)
{
	struct match_queue *queue = owner_of(waiter, struct match_queue, waiter);

	queue->fault = fault;
	queue->failed_at = system_now();
	queue->not_before = queue->failed_at + backoff(MATCH_LOOKUP_BACKOFF_FIRST,
						       MATCH_LOOKUP_BACKOFF_MAX, queue->failures++);
	schedule(queue);
}

static void on_found(struct waiter *waiter, struct peer_socket *sock)
{
	struct match_queue *queue = owner_of(waiter, struct match_queue, waiter);
	struct peer *peer = sock->peer;

	if (!peer_has_feature(peer, PEER_FEATURE_ADOPTION)) {
		on_missed(waiter, fault_mirror(FAULT_UNSUPPORTED(UNSUPPORTED_DAEMON)));
		return;
	}
	if (!rails_find(&peer->rails, &queue->key.address)) {
		on_missed(waiter, fault_mirror(FAULT_UNSUPPORTED(UNSUPPORTED_GID)));
		return;
	}
	queue->fault = FAULT(REASON_NONE);
	queue->failures = 0;
	peer->last_used = system_now();
	while (!list_empty(&queue->waiting) &&
	       rate_take(&queue->rate, MATCH_BURST, MATCH_INTERVAL)) {
		struct match_ticket *ticket = list_pop(&queue->waiting, struct match_ticket, node);

		ticket->send(ticket, peer);
	}
	queue->not_before = list_empty(&queue->waiting) ? 0 : system_now() + CREDIT_REFILL_INTERVAL;
	schedule(queue);
}

static void on_step(void *owner)
{
	struct match_queue *queue = owner;

	if (list_empty(&queue->waiting))
		return;
	queue->hurried = false;
	if (peer_lookup_join(queue->user, address_format(&queue->key.address).text, &queue->waiter))
		on_missed(&queue->waiter, FAULT_NO_MEMORY);
}

static void queue_free(void *owner)
{
	struct match_queue *queue = owner;

	peer_lookup_leave(&queue->waiter);
	timer_stop(&queue->step);
	timer_stop(&queue->expiry);
	table_remove(&queue->user->core->match_queue_table, &queue->entry);
	list_remove(&queue->node);
	queue->user->match_queues--;
	user_put(queue->user);
	free(queue);
}

void match_queues_free(struct core *core)
{
	list_each(queue, &core->match_queues, struct match_queue, node)
		queue_free(queue);
}

static struct match_queue *queue_get(struct user *user, const struct address *address)
{
	struct core *core = user->core;
	struct match_queue_key key = { user->uid, *address };
	struct match_queue *queue = table_find(&core->match_queue_table, &key, sizeof(key));

	if (queue)
		return queue;
	queue = calloc(1, sizeof(*queue));
	if (!queue)
		return NULL;
	queue->key = key;
	if (table_add(&core->match_queue_table, &queue->entry, queue, &queue->key, sizeof(key))) {
		free(queue);
		return NULL;
	}
	queue->user = user_hold(user);
	user->match_queues++;
	queue->waiter = (struct waiter){ .found = on_found, .missed = on_missed };
	list_init(&queue->node);
	list_init(&queue->waiting);
	list_append(&core->match_queues, &queue->node);
	timer_init(&queue->step, &core->timers, on_step, queue);
	timer_init(&queue->expiry, &core->timers, queue_free, queue);
	return queue;
}

int match_queue_join(struct match_ticket *ticket, struct user *user, const struct address *address)
{
	ticket->queue = queue_get(user, address);
	if (!ticket->queue)
		return -ENOMEM;
	list_init(&ticket->node);
	ticket->queue->tickets++;
	timer_stop(&ticket->queue->expiry);
	return 0;
}

void match_queue_leave(struct match_ticket *ticket)
{
	struct match_queue *queue = ticket->queue;

	if (!queue)
		return;
	match_queue_cancel(ticket);
	ticket->queue = NULL;
	if (--queue->tickets)
		return;
	if (queue->user->match_queues > USER_MATCH_QUEUES_KEPT)
		queue_free(queue);
	else
		timer_start(&queue->expiry, IDLE_LINGER);
}

void match_queue_wait(struct match_ticket *ticket)
{
	if (list_empty(&ticket->node))
		list_append(&ticket->queue->waiting, &ticket->node);
	schedule(ticket->queue);
}

void match_queue_cancel(struct match_ticket *ticket)
{
	list_remove(&ticket->node);
}

void match_queue_hurry(struct match_ticket *ticket)
{
	if (!ticket->queue)
		return;
	ticket->queue->hurried = true;
	schedule(ticket->queue);
}

struct fault match_queue_fault(const struct match_ticket *ticket)
{
	return ticket->queue ? ticket->queue->fault : FAULT(REASON_NONE);
}
