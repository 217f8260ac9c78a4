/*
 * The standing watch: the hosts of [watch] keep a path on every rail while no connection is open.
 *
 * watch.c finds each host's peer by its name, and finds it again whenever that peer has no socket
 * or has rebooted. Meanwhile it holds the old peer, whose paths then show as down. Lookups are
 * paced, and begin at a random place in the list, because every host of a cluster may have the same
 * list.
 *
 * watched_paths.c decides which of a peer's paths are watched. They are ordinary paths, so the peer
 * needs no list and may be of any release. With no connection they rest (idle.c), which keeps their
 * heartbeats within the budget. Their redials and diagnoses are spread out too, because one bad
 * port takes down a path at every host.
 */
#pragma once

#include "daemon/core/path/path.h"
#include "daemon/core/path/peer_lookup.h"

enum watch_state {
	WATCH_CONNECTING, /* nothing is known of it yet */
	WATCH_UP,	  /* its daemon answers, and there is a pair of rails to watch */
	WATCH_DOWN,
	WATCH_SELF,
};

struct watched_host {
	struct watch *watch;
	struct list node, queue_node; /* the second is in `due` or in `searching` */
	struct table_entry entry;
	enum watch_state state;
	struct fault fault; /* why it is down, or soon will be */
	struct peer *peer;  /* as last found, or NULL */
	struct waiter waiter;
	unsigned int lookups; /* since it was last connected */
	usec_t last_good, next_lookup;
	char name[];
};

struct watch {
	struct core *core;
	struct user
		*user; /* one that no process can be, so that the lookups take no user's turns */
	struct list hosts, due, searching;
	struct table table;
	unsigned int count;
	struct timer review, pace;
};

/* watch.c */

/*
 * Replaces the list. The hosts that stay keep their paths, and their names are resolved again.
 * After -ENOMEM some of the new hosts are not watched.
 */
int watch_set_hosts(struct core *core, const char *const *names, size_t count);
/* Call it before the peers are freed. */
void watch_free(struct core *core);
/* The peer has got its first socket, so a host that may be that peer need not wait for its turn. */
void watch_peer_connected(const struct peer *peer);

/* watched_paths.c */

/* Call it when the peer's rails, its pairing or its number of watchers may have changed. */
void watch_choose_paths(struct peer *peer);
/* The time before the next attempt of a watched path that nothing else waits for. */
usec_t watch_redial_delay(const struct path *path);
/* Watched paths that are down take turns to get quick redials and an automatic diagnosis. */
bool watch_has_turn(const struct path *path);
/* Whether the next heartbeat is to be of full size, to find a path that drops large packets. */
bool watch_wants_large_heartbeat(const struct path *path);
