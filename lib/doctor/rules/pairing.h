/*
 * Decides which endpoints of two hosts are meant to reach each other. Endpoints in one subnet
 * ("adjacent") are. So are two endpoints that have routes to each other and no adjacent partner. If
 * either does have one, the pair crosses rails: it is probed, but need not work.
 */
#pragma once

#include "lib/doctor/rules/host_view.h"
#include "lib/doctor/rules/probe_run.h"

/* Two endpoints that could reach each other, and the settings that a program needs at each. */
struct pairing {
	const struct host_view *hosts[2];
	const struct endpoint *ends[2];
	bool routed;
	bool cross_rail; /* routed, although one of them has an adjacent partner */
	bool same_host;
	const struct pair_result *result; /* NULL if it was not probed */
	const struct fact_gid *gids[2];
	uint32_t pkey_indexes[2];
};

struct short_text {
	char text[LABEL_SIZE + sizeof(struct port_name) + 4];
};

/*
 * Pairs endpoint `a` of the first host with `b` of the second. Returns false if they cannot reach
 * each other.
 */
bool pairing_init(struct pairing *pairing, const struct host_view hosts[2], size_t a, size_t b);
bool pairing_is_roce(const struct pairing *pairing);
/* The smaller of the two, or 0 if one is unknown. */
uint32_t pairing_mtu(const struct pairing *pairing);
/* "mlx5_0/1 (eth2) on node-1" */
struct short_text pairing_name(const struct pairing *pairing, int side);

bool endpoint_has_adjacent(const struct endpoint *end, const struct host_view *peer);
