/*
 * The TCP connections that carry a peer's channels (channel.h).
 *
 * A daemon that has dialled channels keeps two connections of its own to the peer, which share no
 * port at either host, so that no one rail takes both with it. It closes its others, unless a path
 * or a lookup has them. Neither daemon closes the other's, so the two need not agree on anything.
 */
#pragma once

#include "daemon/core/path/peer.h"

/* Sends a copy on each carrier of the channels that we dialled, or of those that the peer did. */
void carriers_send(struct peer *peer, bool dialled, const struct peer_message *message);
/* Dials a carrier that is missing, and closes the surplus. Call it from time to time. */
void carriers_review(struct peer *peer);
