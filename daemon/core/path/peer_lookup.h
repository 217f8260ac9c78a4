/*
 * From a host's name or address to a peer: look the name up, then dial each address in turn until
 * a daemon says hello. A user's wishes for one host share a search. Each round of one takes a turn,
 * and a user has only so many turns at a time.
 */
#pragma once

#include "daemon/core/fairness/user.h"
#include "daemon/core/path/peer_socket.h"

struct waiter {
	struct list node;
	struct peer_lookup *peer_lookup;
	/* The link has a peer. The seeker has left the search by now. */
	void (*found)(struct waiter *waiter, struct peer_socket *sock);
	/* In its place, for a seeker that wants only the addresses. */
	void (*resolved)(struct waiter *waiter, const struct address *addresses,
			 unsigned int count);
	/* Waiting is unlikely to help. The search goes on unless the seeker leaves. */
	void (*refused)(struct waiter *waiter, struct fault fault);
};

struct peer_lookup {
	struct core *core;
	struct user *user;
	struct table_entry entry;
	struct {
		uint32_t uid, only_addresses;
		char host[HOST_NAME_SIZE];
	} key;
	struct list node, waiters;
	struct lookup *lookup;
	struct address addresses[PEER_LOOKUP_ADDRESSES_MAX];
	unsigned int count, turn, refusals, rounds;
	struct peer_socket *sock;
	struct fault fault;
	bool reporting, has_turn, round_over;
	usec_t started;
	struct timer step;
};

int peer_lookup_join(struct user *user, const char *host, struct waiter *waiter);
void peer_lookup_leave(struct waiter *waiter);
struct fault peer_lookup_obstacle(const struct peer_lookup *peer_lookup);
void peer_lookup_socket_lost(struct peer_lookup *peer_lookup, struct fault fault);

/* From the adapter. With no address, `reason` says why. */
void peer_lookup_resolved(struct peer_lookup *peer_lookup, const struct address *addresses,
			  unsigned int count, enum reason reason);
