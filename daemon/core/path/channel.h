/*
 * A channel stands in for a path's TCP connection, so that a peer with many rails needs only a few.
 * It is a peer socket with the path's addresses, and the rest of the core uses it as any other. Its
 * messages travel with a header on the peer's TCP connections, the carriers (carriers.h).
 *
 * Each message goes on every carrier, and the receiver drops the copies by their sequence numbers.
 * So a dead rail delays no message, even before anyone has noticed that it is dead.
 *
 * The path's first OFFER opens a channel at the acceptor, and a BYE closes it. All of a peer's
 * channels close with its last TCP connection. A channel belongs to its path, and is in no list.
 */
#pragma once

#include "daemon/core/path/path.h"

void channels_begin(struct peer *peer);
/* Whether both daemons know of channels, and either has enough peers to want them. */
bool channels_are_wanted(const struct peer *peer);
bool channels_any_dialled(const struct peer *peer);
/* For a dialled path between attempts. A TCP connection that it had stays with the peer. */
void channel_open_if_wanted(struct path *path);
/* Use peer_socket_send(), peer_socket_close() and peer_socket_free(), which call these. */
void channel_send(struct peer_socket *channel, const struct peer_message *message);
void channel_free(struct peer_socket *channel, struct fault fault);
void channel_receive(struct peer_socket *carrier, const struct peer_message *message);

/* The peer's last TCP connection has closed. channels_close_cut() follows from a timer. */
void channels_lose_carriers(struct peer *peer, struct fault fault);
void channels_close_cut(struct peer *peer);
/* The same, when the peer's daemon is a new one. */
void channels_forget_daemon(struct peer *peer);
/* The peer may have had a socket all the while, so a new one tells it of that closing. */
void channels_report_loss(struct peer_socket *carrier);
/* The peer has told us so. */
void channels_close_older(struct peer_socket *carrier);
