/*
 * A hello names its host by a boot id, which every host that it has greeted can repeat. So a socket
 * joins a peer that we already have only if its address is one that we know for that peer: where
 * we found it, where it has a socket or last had one, or one of its rails.
 *
 * Any other hello is only a claim. Its socket stays open, but what arrives on it is ignored, and it
 * is told nothing about connections. An honest peer loses nothing by that, because it also sends on
 * its other sockets. The claim is granted when the address becomes known, or when the peer has no
 * socket and none of its addresses has answered for CLAIM_DELAY, as after it was renumbered.
 */
#pragma once

#include "daemon/core/path/peer_socket.h"

/* Whether the socket may join that hello's peer now. */
bool peer_claim_is_proven(const struct peer_socket *sock, const struct peer_message *hello);
/* Keeps the hello, and uses the socket's deadline to look at it again. Returns 0 or -ENOMEM. */
int peer_claim_hold(struct peer_socket *sock, const struct peer_message *hello);
/* Grants the claim, refuses it, or waits. Returns false if that closed the socket. */
bool peer_claim_review(struct peer_socket *sock);
void peer_claim_ignore(struct peer_socket *sock, const struct peer_message *message);
/* A host answers at one of the peer's addresses, so the peer has not moved. */
void peer_claims_postpone(const struct peer *peer);

/*
 * The peer that the socket leads to, or NULL. For a claim that is the connected peer whose running
 * daemon it names, so that a connect to this address can go on over that peer's own sockets.
 */
struct peer *peer_claim_leads_to(const struct peer_socket *sock);
