/*
 * One user's connections with one peer. Users share the peer's links and each path's window of
 * handshakes, so each waits for them in queues of its own, and never behind another's crowd.
 */
#pragma once

#include "daemon/core/path/peer.h"
#include "daemon/core/fairness/user.h"

struct connection;

struct stake {
	struct user *user;
	struct list node; /* in its peer */
	unsigned int references;
	struct holdings held; /* of those that the peer dialled */

	unsigned int handshakes; /* that this end began */
	unsigned int credit;	 /* messages that may be sent at once */
	struct list waiting, speakers;
	struct timer vacancy, refill;
};

struct stake *stake_find(const struct peer *peer, const struct user *user);
/* Finds or makes it, and takes a reference. NULL without memory. */
struct stake *stake_get(struct peer *peer, struct user *user);
/* Accepts NULL. */
void stake_put(struct stake *stake);

/* After false, the connection is queued, and is called again when its turn has come. */
bool stake_admits_handshake(struct connection *conn);
bool stake_admits_message(struct connection *conn);
void stake_end_handshake(struct stake *stake);
