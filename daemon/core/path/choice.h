/*
 * Choosing the pair of rails, and so the path, for a connection.
 *
 * The candidates are the pairs that the connection's options allow. Each is scored by a list of
 * criteria in order of importance, and the best wins. A connection's home is the path that it
 * would choose if every path worked. After a failover, that is where it moves back to. An
 * adopted connection's home is the pair of addresses that its program chose.
 *
 * A device that an application prefers counts for more than a rail that was named, and the
 * dialler's for more than the acceptor's.
 *
 * Counterparts (see lib/protocol/rail_pairing.h) come first, because on a rail-only fabric nothing
 * else works. Pairs that cross rails are tried when those are down, and only a few at a time.
 */
#pragma once

#include "daemon/core/path/pairs.h"
#include "lib/protocol/broker.h"

/* What a connection asks of its path. */
struct path_request {
	const struct conn_params *params;
	const struct binding *binding;
	const char *host; /* as the application gave it */
	const struct id *id;
	bool no_atomics; /* neither end has posted one, and each would report the first */
	const char *peer_preferred; /* the device that the peer's application prefers, or "" */
};

/*
 * The best path that the options and the binding allow, made if it is new. An end that may not move
 * keeps to the binding's device and address family. NULL if there is none.
 */
struct path *choose_path(struct peer *peer, struct path_request request);
struct path *choose_home(struct peer *peer, struct path_request request);
/* Whether atomics on that path could be apart from those of connections that are not spread. */
bool choice_may_split_atomics(const struct path *path, struct path_request request);
/* Whether either end lets the connection change devices. */
bool choice_may_move(const struct conn_params *params, const struct binding *binding);
/* Whether the connection keeps off that path's port, if it can, because it loses packets. */
bool choice_avoids(const struct path *path, struct path_request request);
/* A path to keep up on other ports than the main one in use. NULL if there is no such pair. */
struct path *choose_standby(struct peer *peer);
/*
 * The pairs that rdmactl ping tests, having found the peer by this socket: each rail with its
 * counterpart, and a way to the named rail if that has none. Returns how many were stored.
 */
unsigned int choose_all(const struct peer_socket *sock, struct pair *pairs, unsigned int most);
/* Why there was nothing to choose. */
struct fault choice_obstacle(const struct peer *peer);
