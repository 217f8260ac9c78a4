/*
 * One user's connections with one peer. Users share the peer's links and each path's window of
 * handshakes, so each waits for them in queues of its own, and never behind another's crowd.
 */
#pragma once

#include "daemon/core/fairness/user.h"
#include "daemon/core/path/peer.h"

struct connection;

struct user_peer_limit {
	struct user *user;
	struct list node; /* in its peer */
	unsigned int references;
	struct holdings held; /* of those that the peer dialled */

	unsigned int handshakes; /* that this end began */
	unsigned int credit;	 /* messages that may be sent at once */
	struct list waiting, awaiting_credit;
	struct timer vacancy, refill;
};

struct user_peer_limit *user_peer_limit_find(const struct peer *peer, const struct user *user);
/* Finds or makes it, and takes a reference. NULL without memory. */
struct user_peer_limit *user_peer_limit_get(struct peer *peer, struct user *user);
/* Accepts NULL. */
void user_peer_limit_put(struct user_peer_limit *limit);

/* After false, the connection is queued, and is called again when its turn has come. */
bool user_peer_limit_admits_handshake(struct connection *conn);
bool user_peer_limit_admits_message(struct connection *conn);
void user_peer_limit_end_handshake(struct user_peer_limit *limit);
