/*
 * Connects to an address by whichever of several equal routes (tcp_route.h) leads there.
 *
 * On a rail-only fabric the wrong routes are silent, and there can be seven of them. So the first
 * route gets a short head start, and then all the others are dialled at once. The first connect
 * that is accepted or refused decides.
 */
#pragma once

#include "lib/protocol/tcp_dial.h"
#include "lib/protocol/tcp_route.h"

struct tcp_race;

struct tcp_race_plan {
	struct tcp_dial dial; /* with no local address and no interface */
	const struct tcp_source *own;
	size_t own_count;
	/* Chooses the source port, and returns what tcp_dial_from() does. */
	int (*open)(void *context, const struct tcp_dial *dial);
	void *context;
};

/* Returns 0 or a negative errno. */
int tcp_race_start(const struct tcp_race_plan *plan, struct tcp_race **race);
/* It is readable when tcp_race_step() has work. */
int tcp_race_fd(const struct tcp_race *race);
/*
 * Returns a connected socket, which is the caller's, or a negative errno. The race is over unless
 * that is -EINPROGRESS. If no route leads there, the error is the first route's.
 */
int tcp_race_step(struct tcp_race *race);
/* Accepts NULL. */
void tcp_race_free(struct tcp_race *race);
