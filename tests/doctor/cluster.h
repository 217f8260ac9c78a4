/*
 * Two fake hosts with eight rails each, and a model of the fabric between them that answers
 * doctor's real plans. Port N of a host is on rail N, and the port after the rails is a front-end
 * NIC.
 */
#pragma once

#include "lib/doctor/rules/plan.h"
#include "tests/doctor/tree.h"

#define RAILS 8
#define FRONT_END RAILS
#define NONE (-1)

enum addressing {
	SUBNET_EACH, /* 10.RAIL.0.HOST/24 */
	ONE_SUBNET,  /* 10.0.HOST.RAIL/16 */
	SLASH_31,    /* 10.RAIL.HOST.1/31, behind a gateway */
};

/* The routes through a gateway, on each rail's interface. */
enum routing {
	NO_ROUTES,
	OWN_RAIL,     /* to the rail's own range */
	BY_METRIC,    /* to all rails, in the main table */
	BY_INTERFACE, /* to all rails, in a table that only a bound socket uses */
	BY_SOURCE,    /* the same, with a rule for the source address */
	BY_VRF,
};

enum stacking {
	BARE,
	ON_VLAN,
	ON_BOND,
	ON_INFINIBAND,
};

struct layout {
	const char *name;
	enum addressing addressing;
	enum routing routing;
	enum stacking stacking;
	bool dual_stack;
};

struct fabric {
	bool joined;		/* the rails reach each other */
	int dead_port;		/* at the second host, or NONE */
	int swapped[2];		/* two ports of the second host, or NONE */
	int broken_crossing[2]; /* a port of each host, or NONE */
	uint32_t dropped_class; /* 0 for none */
	bool drops_empty_writes;
};

#define RAIL_ONLY ((struct fabric){ false, NONE, { NONE, NONE }, { NONE, NONE }, 0, false })

void cluster_build(struct bench *bench, const struct layout *layout, bool front_end);
/* Plans and follows up as the client does, and diagnoses the results. `map` may be NULL. */
const struct finding *cluster_probe(struct bench *bench, const struct fabric *fabric,
				    const struct rail_map *map);
