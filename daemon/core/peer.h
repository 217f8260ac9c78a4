/*
 * Another host, for as long as it stays booted, or this one. A peer gathers the links, paths and
 * connections that lead there, and lasts while any of them does.
 */
#pragma once

#include "daemon/core/link.h"

struct peer {
	struct core *core;
	struct list node;
	struct table_entry entry;
	struct id boot, instance;
	char name[NODE_NAME_SIZE];
	struct rails rails;
	/* Where it was found, and where it was last heard. Neither need be a rail. */
	struct address named, heard;

	struct list links, paths, connections, stakes;
	struct holdings held;	       /* the connections that it dialled */
	struct list displaced, moving; /* connections: see moves.c */
	unsigned int path_count, holds;
	struct link *contact; /* being dialled because no link is left */
	unsigned int contact_turn;
	bool resync; /* a link was lost, and messages may have been lost with it */
	bool rebooted;
	usec_t last_used;
	struct timer housekeeping, review, moves;
};

/* Finds or makes it. NULL at the limit. */
struct peer *peer_get(struct core *core, const struct id *boot);
/* The same, from what a library or the ledger remembers. */
struct peer *peer_recall(struct core *core, const struct binding *binding);
void peer_free(struct peer *peer);

bool peer_is_linked(const struct peer *peer);
bool peer_is_self(const struct peer *peer);
/* Sends over the link that is most likely to work. `preferred` may be NULL. */
void peer_send(struct peer *peer, const struct path *preferred, const struct link_message *message);

void peer_add_link(struct peer *peer, struct link *link, const struct link_message *hello);
void peer_set_rails(struct peer *peer, const struct rails *rails);
/* Ours or theirs. */
void peer_rails_changed(struct peer *peer);
/* Ends the connections of a peer whose address and name now answer with another boot id. */
void peers_notice_reboot(struct core *core, const struct address *address,
			 const struct link_message *hello);
