/*
 * The TCP connections that carry a peer's channels (channel.h).
 *
 * A daemon that has dialled channels keeps two connections of its own to the peer, on two rails, so
 * that no one rail takes both with it. It then closes its others, unless a path or a lookup has
 * them. Neither daemon closes the other's, so the two need not agree on anything.
 */
#pragma once

#include "daemon/core/path/peer.h"

/* Whether we have one, and a second rail for the other. Otherwise a path dials its own socket. */
bool carriers_are_ready(const struct peer *peer);
/* Sends a copy on each carrier of the channels that we dialled, or of those that the peer did. */
void carriers_send(struct peer *peer, bool dialled, const struct peer_message *message);
/* Dials a carrier that is missing, and closes the surplus. Call it from time to time. */
void carriers_review(struct peer *peer);
