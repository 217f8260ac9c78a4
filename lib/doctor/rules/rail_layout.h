/*
 * Which endpoints of two hosts are counterparts, and so are meant to reach each other. The rule is
 * the daemon's (lib/protocol/rail_pairing.h). A port that is down takes part with its address, so
 * that it does not shift the pairing of the others.
 */
#pragma once

#include "lib/doctor/rules/host_view.h"
#include "lib/doctor/rules/probe_run.h"
#include "lib/protocol/rail_pairing.h"

#define END_BIT(index) (UINT64_C(1) << (index))

/* Each array has, for each endpoint of the first host, a bit for each endpoint of the second. */
struct rail_layout {
	const struct host_view *hosts; /* two */
	bool same_host;
	uint64_t counterparts[ENDPOINTS_MAX];
	uint64_t opposite[ENDPOINTS_MAX]; /* on a port that is paired with this endpoint's */
	uint64_t paired[2];		  /* at each host, the endpoints whose port is paired */
};

/* `map` may be NULL. */
void rail_layout_init(struct rail_layout *layout, const struct host_view hosts[2],
		      const struct rail_map *map);
/*
 * Takes the pairs that are marked as counterparts in place of the rule's. The daemon that planned
 * them may have had a map, or have wanted one particular path.
 */
void rail_layout_adopt(struct rail_layout *layout, const struct pair_result *pairs, size_t count);
