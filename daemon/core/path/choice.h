/*
 * Choosing the pair of rails, and so the path, for a connection.
 *
 * The candidates are the pairs that the connection's options allow. Each is scored by a list of
 * criteria in order of importance, and the best wins. A connection's home is the path that it
 * would choose if every path worked. After a failover, that is where it moves back to.
 */
#pragma once

#include "daemon/core/path/peer.h"
#include "lib/protocol/broker.h"

struct pair {
	const struct rail *local, *remote;
};

/*
 * The best path that the options and the binding allow, made if it is new. An end that may not move
 * keeps to the binding's device and address family. NULL if there is none.
 */
struct path *choose_path(struct peer *peer, const struct conn_params *params,
			 const struct binding *binding);
struct path *choose_home(struct peer *peer, const struct conn_params *params,
			 const struct binding *binding);
/* Whether either end lets the connection change devices. */
bool choice_may_move(const struct conn_params *params, const struct binding *binding);
/* A path to keep up on other ports than those in use. NULL if none is in use, or none is left. */
struct path *choose_standby(struct peer *peer);
/* Every pair that a connection with default options could use. Returns how many were stored. */
unsigned int choose_all(const struct peer *peer, struct pair *pairs, unsigned int most);
/* Why there was nothing to choose. */
struct fault choice_obstacle(const struct peer *peer);
