/*
 * One TCP connection to another daemon. It belongs to a peer once that daemon's hello has come.
 * A link between two rails may also serve their path.
 */
#pragma once

#include "daemon/core/core.h"

struct link {
	struct core *core;
	void *io;
	struct list node, peer_node;
	struct table_entry entry;
	struct address local, remote;
	bool dialled, connected;
	uint64_t features; /* from the hello */
	struct timer deadline;

	struct peer *peer;     /* set by the hello */
	struct peer *expected; /* whom it was dialled for, if anyone */
	struct path *path;
	struct search *search;
};

/* It has a peer now. */
void link_remember(struct link *link);
struct link *link_dialled_to(const struct core *core, const struct address *remote);
/* `local` may be NULL. */
int link_dial(struct core *core, const struct address *local, const struct address *remote,
	      usec_t timeout, struct link **link);
struct fault link_dial_fault(int error);
/* Closes it and tells whatever was using it. */
void link_close(struct link *link, struct fault fault);
/* Closes it and tells nobody. */
void link_free(struct link *link);
/* What it would be failed with if its deadline came now. */
struct fault link_obstacle(const struct link *link);

/* From the adapter. After link_accept(), set up the I/O, then call link_greet(). */
struct link *link_accept(struct core *core, void *io, const struct address *local,
			 const struct address *remote);
void link_greet(struct link *link, uint16_t remote_port);
void link_connected(struct link *link, const struct address *local);
/* `error` is a positive errno, or 0 when the other end closed. */
void link_lost(struct link *link, int error);
void link_receive(struct link *link, const void *bytes, size_t size);
