/*
 * Finds the routes for a TCP connection that has no source address yet.
 *
 * An unbound socket sees only the main routing table, and only the first of several equal routes.
 * So it cannot reach a rail that is in a VRF, one whose routes are behind a rule for its source
 * address, or one whose route is the same as another rail's.
 */
#pragma once

#include "lib/protocol/address.h"

#define TCP_SOURCES_MAX 64

/* What a socket is bound to. Either member may be zero. */
struct tcp_source {
	unsigned int interface;
	struct address address;
};

/*
 * Lists the bindings that have the most specific route to `remote`, one for each interface among
 * `own`. No binding at all comes first, if it is as good. Returns how many, which is at least one.
 */
size_t tcp_route_sources(const struct address *remote, const struct tcp_source *own, size_t count,
			 struct tcp_source best[TCP_SOURCES_MAX]);
