/* Facts about one rail of ours and one rail of a peer, which choice.c weighs. */
#pragma once

#include "daemon/core/path/peer.h"

/* These point into this host's list of rails and the peer's. */
struct pair {
	const struct rail *local, *remote;
};

/* Pairs the rails again. Call it when either host's rails or the configured map have changed. */
void pairs_update(struct peer *peer);
/* The pair of our rail with that index. Its `remote` is NULL if it has no counterpart. */
struct pair pair_of_rail(const struct peer *peer, unsigned int index);

/* Whether the two ports are counterparts, whatever the addresses are. */
bool pair_is_opposite(const struct peer *peer, const struct pair *pair);
/* In one subnet. Within this host, the same address. */
bool pair_is_near(const struct peer *peer, const struct pair *pair);
/* Counterparts, or other addresses of those two ports in one subnet. */
bool pair_is_matched(const struct peer *peer, const struct pair *pair);
/* That of the slower port, in Mb/s. 0 if neither is known. */
uint32_t pair_speed(const struct pair *pair);

/*
 * Whether an application that asked for `host`, and found the peer at `named`, means that rail. An
 * address does. A name does unless it is the peer's own host name, or leads to a slower port.
 */
bool pairs_rail_is_named(const struct peer *peer, const char *host, const struct address *named);
/* Remembers the address if `host` is the peer's own host name. */
void pairs_note_name(struct peer *peer, const char *host, const struct address *named);
/*
 * The peer's rail that has its host name, if two or more other ports are as fast. That is a
 * front-end NIC which its speed does not give away. Otherwise NULL. Each application has its own
 * idea of names, so only an empty `host`, as for the standby, goes by what was remembered.
 */
const struct rail *pairs_front_end(const struct peer *peer, const char *host,
				   const struct address *named);
