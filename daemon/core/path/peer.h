/*
 * Another host, for as long as it stays booted, or this host itself. A peer holds the sockets, the
 * paths and the connections that lead there, and lasts while any of them does.
 */
#pragma once

#include "daemon/core/fairness/user_peer_limit.h"
#include "daemon/core/path/peer_socket.h"
#include "daemon/core/path/upcalls.h"

/* How far one carrier may lag behind another, in messages. */
#define SEQUENCE_WINDOW 16384

/* What a peer keeps for its channels: see channel.h. */
struct channels {
	uint64_t last_sent, last_received;	 /* sequence numbers */
	uint64_t received[SEQUENCE_WINDOW / 64]; /* a ring of bits, up to that of last_received */
	/* When the last TCP connection closed: the latest socket's serial, and why. */
	uint64_t cut_serial;
	struct fault cut_fault;
	bool peer_is_unaware; /* that channels were closed then */
	unsigned int dials;   /* in search of a second carrier */
	usec_t next_dial;
	struct timer review;
};

struct peer {
	struct core *core;
	struct list node;
	struct table_entry entry;
	struct id boot, instance, machine;
	uint64_t instance_serial; /* hello_serial of the socket that first named the instance */
	char name[NODE_NAME_SIZE];
	struct rails rails;
	struct rail_pairing pairing;	  /* of our rails with those */
	struct address host_name_address; /* what its own name resolved to, if it was asked for */
	/* Where it was found, and where it was last heard. Neither need be a rail. */
	struct address named, heard;

	struct list sockets, paths, connections;
	struct list displaced, moving; /* connections: see moves.c */
	struct peer_usage usage;
	struct channels channels;
	unsigned int path_count, pings;
	/* The watched hosts that lead to it, and the pairs of rails that it should have: see
	 * watch.h. */
	unsigned int watchers, watched_pairs;
	bool has_front_end;	    /* the watch has seen that host_name_address is on one */
	const struct path *standby; /* as last chosen; it may be NULL */
	usec_t standby_until;
	/* Being dialled because no socket is left, as a carrier, or to tell the peer our new name.
	 */
	struct peer_socket *contact;
	unsigned int contact_turn;
	unsigned int rename_dials; /* left, until it has had a hello with our new name */
	bool reboot_suspected;
	unsigned int dials_since_suspected;
	bool resync;		/* a socket was lost, and messages may have been lost with it */
	bool is_out_of_contact; /* it had no socket at the last housekeeping */
	bool rebooted;
	usec_t last_used;
	struct timer housekeeping, review, moves;
};

/* Finds or makes it. NULL at the limit. */
struct peer *peer_get(struct core *core, const struct id *boot);
/* The same, from what a library or the state file remembers. */
struct peer *peer_restore(struct core *core, const struct binding *binding);
void peer_free(struct peer *peer);

bool peer_is_connected(const struct peer *peer);
bool peer_is_self(const struct peer *peer);
/* Whether that is its own host name. Either name may have the domain. */
bool peer_has_name(const struct peer *peer, const char *host);
/* Whether it is connected, and its daemon has that PEER_FEATURE bit. */
bool peer_has_feature(const struct peer *peer, uint64_t feature);
/* Sends over the socket that is most likely to work. `preferred` may be NULL. */
void peer_send(struct peer *peer, const struct path *preferred, const struct peer_message *message);
/* Sends over each socket or channel between those addresses. */
void peer_send_between(struct peer *peer, const struct address *local, const struct address *remote,
		       const struct peer_message *message);

void peer_add_socket(struct peer *peer, struct peer_socket *sock, const struct peer_message *hello);
void peer_set_rails(struct peer *peer, const struct rails *rails);
/* Call it when this host's rails or the peer's have changed. */
void peer_rails_changed(struct peer *peer);
/* The addresses that it may answer at, for index 0 and up; NULL after the last. */
const struct address *peer_address(const struct peer *peer, unsigned int index);
/* Sets this host's name, and tells the peers if it has changed. */
void peers_set_own_name(struct core *core, const char *name);
