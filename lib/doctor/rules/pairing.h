/*
 * A pairing is two endpoints, one at each host. Counterparts (rail_layout.h) must reach each other.
 * Other endpoints that share a subnet ("adjacent") or have routes to each other cross rails: they
 * may be probed, but many fabrics keep their rails apart on purpose.
 */
#pragma once

#include "lib/doctor/rules/rail_layout.h"

/* Two endpoints that could reach each other, and the settings that a program needs at each. */
struct pairing {
	const struct host_view *hosts[2];
	const struct endpoint *ends[2];
	bool routed;
	bool unrouted; /* routed counterparts, of which at least one has no route to the other */
	bool cross_rail;
	bool same_host;
	const struct pair_result *result;  /* NULL if it was not probed */
	const struct pair_result *control; /* the same in traffic class 0, or NULL */
	const struct fact_gid *gids[2];
	uint32_t pkey_indexes[2];
};

struct short_text {
	char text[LABEL_SIZE + sizeof(struct port_name) + 4];
};

/*
 * Pairs endpoint `a` of the first host with `b` of the second. Returns false if they are not
 * counterparts and cannot reach each other. `run` may be NULL.
 */
bool pairing_init(struct pairing *pairing, const struct rail_layout *layout, size_t a, size_t b,
		  const struct probe_run *run);
/* Returns the route from that side's interface to the other side's address, or NULL. */
const struct fact_route *pairing_route(const struct pairing *pairing, int side);
/* Whether that route exists, or the facts about routes are incomplete and only a probe can tell. */
bool pairing_may_have_route(const struct pairing *pairing, int side);
/* Whether a port at that side passed the probes of any pair. */
bool layout_port_passes(const struct rail_layout *layout, const struct probe_run *run, int side,
			const struct fact_port *port);
bool pairing_is_roce(const struct pairing *pairing);
/* The smaller of the two, or 0 if one is unknown. */
uint32_t pairing_mtu(const struct pairing *pairing);
/* "mlx5_0/1 (eth2) on node-1" */
struct short_text pairing_name(const struct pairing *pairing, int side);

bool endpoints_are_adjacent(const struct endpoint *a, const struct endpoint *b);
bool endpoint_has_adjacent(const struct endpoint *end, const struct host_view *peer);
