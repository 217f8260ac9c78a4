/* Which pair of rails to use. */
#pragma once

#include "daemon/core/path/peer.h"
#include "lib/protocol/broker.h"

struct pair {
	const struct rail *local, *remote;
};

/*
 * The best path that the terms and the binding allow, made if it is new. An end that does not move
 * keeps to the binding's device and address family. NULL if there is none.
 */
struct path *choose_path(struct peer *peer, const struct conn_params *params,
			 const struct binding *binding);
/* The one that a connection that moves would use if every path worked. */
struct path *choose_home(struct peer *peer, const struct conn_params *params,
			 const struct binding *binding);
bool choice_may_move(const struct conn_params *params, const struct binding *binding);
/* A path on other ports than the ones in use. NULL if none is in use, or none is left. */
struct path *choose_standby(struct peer *peer);
/* Every pair that a connection with no wishes could use. Returns how many were stored. */
unsigned int choose_all(const struct peer *peer, struct pair *pairs, unsigned int most);
/* Why there was nothing to choose. */
struct fault choice_obstacle(const struct peer *peer);
