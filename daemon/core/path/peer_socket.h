/*
 * One TCP connection to another daemon. It belongs to a peer once that daemon's hello has come and
 * is believed (peer_claim.h). A socket between two rails may also serve the path between them.
 *
 * A path's socket may instead be a channel (channel.h), which has no TCP connection of its own.
 */
#pragma once

#include "daemon/core/common/state.h"

struct peer_socket {
	struct core *core;
	void *io;
	struct list node, peer_node;
	struct table_entry entry;
	struct address local, remote;
	bool dialled, connected;
	uint64_t features; /* from the hello */
	struct timer deadline;
	uint64_t channel;	  /* its id, or 0 for a TCP connection */
	bool carried_connections; /* a channel has had a message about one */
	uint64_t serial;	  /* in the order in which sockets got their peers */
	uint64_t hello_serial;	  /* in the order in which our hellos were sent */
	usec_t joined;

	struct peer *peer;	  /* set by the hello */
	struct peer *expected;	  /* whom it was dialled for, if anyone */
	struct peer_claim *claim; /* a hello that is not believed yet */
	struct path *path;
	struct peer_lookup *peer_lookup;
};

/* It has a peer now, so later lookups of its address can use it. */
void peer_socket_remember(struct peer_socket *sock);
struct peer_socket *peer_socket_dialled_to(const struct core *core, const struct address *remote);
/* What a dial returns for an address that `allow` excludes. */
#define DIAL_NOT_ALLOWED (-EREMOTE)
bool peer_socket_may_dial(const struct core *core, const struct address *remote);
/* Whether `origin`, for which the other end acts, would be admitted if it had made this call. */
bool peer_socket_admits_origin(const struct peer_socket *sock, const struct address *origin);
bool peer_socket_is_allowed(const struct peer_socket *sock);
/* Closes the sockets that `allow` no longer admits. */
void peer_sockets_apply_allow(struct core *core);
/* Whether its other end is on this host. */
bool peer_socket_is_local(const struct peer_socket *sock);
/* `local` may be NULL. */
int peer_socket_dial(struct core *core, const struct address *local, const struct address *remote,
		     usec_t timeout, struct peer_socket **sock);
/* Dials for the lookup, and becomes its socket. */
int peer_socket_dial_for(struct peer_lookup *lookup, const struct address *remote);
struct fault peer_socket_dial_fault(int error);
void peer_socket_send(struct peer_socket *sock, const struct peer_message *message);
/* Passes on a message that came by this socket or channel, and is about a connection or a path. */
void peer_socket_dispatch(struct peer_socket *sock, const struct peer_message *message);
/* Closes it and tells whatever was using it. */
void peer_socket_close(struct peer_socket *sock, struct fault fault);
/* The same, and tells the other end why. */
void peer_socket_refuse(struct peer_socket *sock, struct fault fault);
/* Gives it to the hello's peer. Returns false if it had to be closed. */
bool peer_socket_join(struct peer_socket *sock, const struct peer_message *hello);
/* Closes a socket that has carried only copies, so that neither daemon repeats anything. */
void peer_socket_retire(struct peer_socket *sock);
/* Closes it and tells nobody. */
void peer_socket_free(struct peer_socket *sock);
/* The fault that it would close with if its deadline came now. */
struct fault peer_socket_obstacle(const struct peer_socket *sock);

/* The rail whose interface a new socket must leave by, as its path's RDMA does. It may be NULL. */
const struct rail *peer_socket_rail_to_bind(const struct peer_socket *sock);

/* From the adapter. After peer_socket_accept(), set up the I/O, then call peer_socket_greet(). */
struct peer_socket *peer_socket_accept(struct core *core, void *io, const struct address *local,
				       const struct address *remote);
/* Returns false if the caller was refused, and the socket closed. */
bool peer_socket_greet(struct peer_socket *sock, uint16_t remote_port);
void peer_socket_connected(struct peer_socket *sock, const struct address *local);
/* `error` is a positive errno, or 0 when the other end closed. */
void peer_socket_lost(struct peer_socket *sock, int error);
void peer_socket_receive(struct peer_socket *sock, const void *bytes, size_t size);
