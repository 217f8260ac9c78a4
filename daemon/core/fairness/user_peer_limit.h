/*
 * What one user's connections may take of one peer.
 *
 * All users share the peer's sockets, and the window of handshakes on each of its paths. So that a
 * user with thousands of connections cannot delay the others, each user has its own count of
 * handshakes, its own rate of messages, and its own queues of the connections that wait for them.
 */
#pragma once

#include "daemon/core/fairness/rate.h"
#include "daemon/core/fairness/user.h"

/* What all users have of one peer. It is a member of that peer. */
struct peer_usage {
	const struct peer *peer; /* only for naming it in a notice */
	struct holdings held;	 /* the connections that the peer dialled */
	struct list limits;
};

struct user_peer_limit {
	const struct user_peer_limit_ops *ops;
	struct user *user;
	struct list node;
	unsigned int references;
	struct holdings held; /* this user's part of the peer's */

	unsigned int handshakes; /* that this end began */
	unsigned int credit;	 /* messages that may be sent at once */
	struct list awaiting_handshake, awaiting_credit;
	struct timer resume, refill;
	struct rate keys_sent, keys_received;
};

/* These serve the two queues. Both are given the limit. */
struct user_peer_limit_ops {
	void (*on_resume)(void *limit);
	void (*on_credit)(struct user_peer_limit *limit);
};

struct user_peer_limit *user_peer_limit_find(const struct peer_usage *usage,
					     const struct user *user);
/* Finds or makes it, and takes a reference. NULL without memory. */
struct user_peer_limit *user_peer_limit_get(struct peer_usage *usage, struct user *user,
					    const struct user_peer_limit_ops *ops);
/* Accepts NULL. */
void user_peer_limit_put(struct user_peer_limit *limit);

/* For one more handshake on a path that has so many under way. */
bool user_peer_limit_has_room(const struct user_peer_limit *limit, unsigned int on_path);
void user_peer_limit_end_handshake(struct user_peer_limit *limit);
bool user_peer_limit_take_credit(struct user_peer_limit *limit);
