/*
 * One round of rdmactl ping. It brings up every path to a host, and times a small and a full-size
 * WRITE on each, in both directions. heartbeat.c posts those WRITEs.
 */
#pragma once

#include "daemon/core/path/path.h"
#include "daemon/core/path/peer_lookup.h"

struct ping_path {
	struct path *path;
	unsigned int failures; /* the path's, at the start */
	bool started, finished;
	struct echo_times out, back;
	struct fault fault;
};

struct ping {
	struct core *core;
	struct user *user;
	void *io;
	struct list node;
	char host[HOST_NAME_SIZE];
	struct waiter waiter;
	struct peer *peer;
	struct fault fault; /* why there are no paths */
	struct ping_path paths[PING_PATHS_MAX];
	unsigned int path_count;
	struct timer deadline, review;
};

/* io_ping_done() follows, within the timeout, unless it is freed first. */
int ping_start(struct user *user, void *io, const char *host, usec_t timeout, struct ping **ping);
void ping_free(struct ping *ping);
/* Call it when any path has changed, or has finished measuring. */
void pings_review(struct core *core);
