/*
 * One user's unmatched QPs that have a MATCH to send to one address.
 *
 * Many addresses have no daemon, or one that is too old, and a program may have thousands of QPs to
 * each. So those QPs share one lookup, and one backoff after it fails. The queue outlasts its last
 * QP for a while, so that a program which opens one QP after another shares them too.
 *
 * Each batch of messages has a lookup of its own. That costs no dial while there is a socket.
 */
#pragma once

#include "daemon/core/fairness/user.h"
#include "daemon/core/path/peer.h"

/* A QP's place in a queue. All zeroes is a ticket of no queue. */
struct match_ticket {
	struct match_queue *queue;
	struct list node;
	/* The peer has the address as a rail, and understands MATCH. It may only send. */
	void (*send)(struct match_ticket *ticket, struct peer *peer);
};

int match_queue_join(struct match_ticket *ticket, struct user *user, const struct address *address);
/* `send` follows once, when the daemon is found and the rate allows it. */
void match_queue_wait(struct match_ticket *ticket);
void match_queue_cancel(struct match_ticket *ticket);

/* These three accept a ticket of no queue. */
void match_queue_leave(struct match_ticket *ticket);
/* There is a sign that a lookup would succeed now, so the backoff is cut short. */
void match_queue_hurry(struct match_ticket *ticket);
/* Why the latest lookup failed. It has no reason if that succeeded. */
struct fault match_queue_fault(const struct match_ticket *ticket);

void match_queues_free(struct core *core);
