/*
 * From a host's name or address to a peer: resolve the name, then dial each address until a daemon
 * says hello. That is one round, and rounds repeat while anything waits for the result.
 *
 * One user's connections and pings to one host share a lookup, and each has a waiter in it. A round
 * needs one of the user's turns, so that one user cannot use up the daemon's sockets.
 *
 * A name may mean another host to each application. So a name that a library resolves has a lookup
 * for that library alone, which takes no turn and has no socket. It tries each address by waiting
 * in the user's lookup of that numeric address, for one round. A library's answer therefore gets
 * it nothing that dialling the address would not, and a library that never answers delays no other.
 */
#pragma once

#include "daemon/core/fairness/user.h"
#include "daemon/core/path/peer_socket.h"
#include "lib/protocol/resolution.h"

struct waiter {
	struct list node;
	struct peer_lookup *peer_lookup;
	/* Use only the socket's peer and addresses. The waiter has left the lookup by now. */
	void (*found)(struct waiter *waiter, struct peer_socket *sock);
	/* Instead of `found`, for a waiter that wants only the addresses. */
	void (*resolved)(struct waiter *waiter, const struct address *addresses,
			 unsigned int count);
	/* Waiting is unlikely to help. The lookup goes on unless the waiter leaves. */
	void (*refused)(struct waiter *waiter, struct fault fault);
	/* Instead of `refused`, for a waiter that leaves after any round that fails. */
	void (*missed)(struct waiter *waiter, struct fault fault);
	/* Set if a library resolves the name. It answers through peer_lookup_take_answer(). */
	const void *library;
	void (*ask_library)(struct waiter *waiter);
};

struct peer_lookup {
	struct core *core;
	struct user *user;
	struct table_entry entry;
	struct peer_lookup_key {
		uint32_t uid, only_addresses;
		const void *library;
		char host[HOST_NAME_SIZE];
	} key;
	struct list waiters;
	struct lookup *resolving;
	bool awaits_library;
	struct waiter dial; /* with a library: in the lookup of the address being tried */
	struct address addresses[RESOLUTION_ADDRESSES_MAX];
	struct turn turn;
	unsigned int count, next, refusals, rounds;
	struct peer_socket *sock;
	struct fault fault;
	bool reporting, round_over;
	bool refused; /* in the last round */
	usec_t started;
	struct timer step;
};

int peer_lookup_join(struct user *user, const char *host, struct waiter *waiter);
void peer_lookup_leave(struct waiter *waiter);
struct fault peer_lookup_obstacle(const struct peer_lookup *lookup);
void peer_lookup_socket_lost(struct peer_lookup *lookup, struct fault fault);
/* An answer that no lookup waits for is ignored. */
void peer_lookup_take_answer(struct user *user, const void *library, const char *host,
			     const struct resolution *resolution);

void peer_lookup_take_resolution(struct peer_lookup *lookup, const struct resolution *resolution);
/* From the adapter. With no address, `reason` says why. */
void peer_lookup_resolved(struct peer_lookup *lookup, const struct address *addresses,
			  unsigned int count, enum reason reason);
