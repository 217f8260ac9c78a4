/* Which ends of two hosts belong together. */
#pragma once

#include "lib/doctor/rules/host_view.h"
#include "lib/doctor/rules/probe_run.h"

/* Two ends that could reach each other, and what a program would have to choose at each. */
struct pairing {
	const struct host_view *hosts[2];
	const struct endpoint *ends[2];
	bool routed;
	bool cross_rail; /* routed, although one of them has a partner in its own subnet */
	bool same_host;	 /* the two hosts are one */
	const struct pair_result *result; /* NULL if it was not probed */
	const struct fact_gid *gids[2];
	uint32_t pkey_indexes[2];
};

struct short_text {
	char text[LABEL_SIZE + sizeof(struct port_name) + 4];
};

/* Of the first host's end `a` and the second's `b`. False if neither has a way to the other. */
bool pairing_init(struct pairing *pairing, const struct host_view hosts[2], size_t a, size_t b);
bool pairing_is_roce(const struct pairing *pairing);
/* The smaller of the two, or 0 if one is unknown. */
uint32_t pairing_mtu(const struct pairing *pairing);
/* "mlx5_0/1 (eth2) on node-1" */
struct short_text pairing_name(const struct pairing *pairing, int side);

bool endpoint_has_adjacent(const struct endpoint *end, const struct host_view *peer);
