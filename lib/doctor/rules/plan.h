/*
 * Decides which pairs of addresses a probe run tests. A first plan has the pairs that must work,
 * and a sample of those between different rails. A second plan follows up the pairs that failed.
 */
#pragma once

#include "lib/doctor/rules/pairing.h"

struct plan_item {
	struct address ends[2]; /* the client's, then the server's */
	uint16_t mtu;
	bool timed;
	struct optional_number traffic_class; /* if it is unknown, each side takes the CM's */
	bool counterparts, control;	      /* as in struct pair_result; not sent */
};

struct plan {
	struct optional_number traffic_class; /* for each item but a control; set by the caller */
	struct plan_item items[PAIRS_MAX];
	uint32_t count;
	uint32_t omitted; /* pairs that must work, for which there was no room */
};

/* Each of these replaces the plan's items. */
void plan_first(struct plan *plan, const struct rail_layout *layout);
/* Plans only that pair, with no timed transfer, and makes it a pair of counterparts. */
void plan_one_pair(struct plan *plan, struct rail_layout *layout, const struct address *local,
		   const struct address *remote);
/*
 * Plans a control for each pair that lost everything in a class other than 0. With `search`, it
 * also pairs the ports that reached nothing with each other, in case their cables are swapped. The
 * items fit into the room that the run has left.
 */
void plan_follow_up(struct plan *plan, const struct rail_layout *layout,
		    const struct probe_run *run, bool search);
