/*
 * A simulated cluster for doctor --hosts. The plans of each examination, the rules, the rounds and
 * the verdict are the product's. The hosts' facts, the probes' results and the time are models.
 *
 * The clock is pessimistic: an examination with any fault takes the whole time that a run may, and
 * a healthy one takes the whole time that its transfers may.
 */
#pragma once

#include "lib/base/host_list.h"
#include "lib/doctor/cluster/cluster.h"

#define FLEET_RAILS 8

enum defect {
	SOUND,
	FILTERED,
	WRONG_MTU,
	LOSSY,
	DOWN,
	DOWN_WITHOUT_ADDRESS,
	BLACK_HOLE,
	MISSING,
	LOW_RATE,
	NARROW_PCIE,
	OTHER_CLASS,
	OTHER_GID_INDEX,
	LOW_BANDWIDTH,
	OTHER_FIRMWARE,
	LOSSY_AT_TIMES, /* in every round but the second */
	LOSSY_ONCE,	/* in the first round */
	NO_ADDRESS,
	DEFECT_COUNT,
};

enum fleet_layout {
	FLEET_SUBNET_EACH,
	FLEET_ONE_SUBNET,
	FLEET_ROUTED,
	FLEET_LAYOUT_COUNT,
};

/* A port after those of the rails. */
enum spare {
	NO_SPARE,
	SPARE_WITHOUT_ADDRESS,
	SPARE_IN_INIT,	 /* on InfiniBand */
	SPARE_AS_BACKUP, /* in an active-backup bond with the port of rail 0 */
	SPARE_AS_ACTIVE, /* the same, after a failover */
};

struct fleet_host {
	enum defect ports[FLEET_RAILS];
	enum spare spare;
	bool symbol_error; /* one is counted on rail 0 */
	bool arp_defaults; /* each interface answers for all, which does no harm in this model */
	bool is_loopback;  /* its name is one that other hosts cannot use */
	enum contact contact;
	unsigned int dies_in_round; /* 0 for never */
	unsigned int first_device;  /* the number in its first device's name */
	unsigned int island;	    /* on rail 0, only hosts of one island reach each other */
	const struct fleet_host *same_as, *cut_from; /* the second applies on rail 0 */
};

struct fleet {
	struct host_list names; /* gpu0000 and on */
	struct fleet_host *hosts;
	unsigned int rails;
	enum fleet_layout layout;
	bool through_json; /* each report is written and parsed, as between real hosts */
	/* If it is set, the later rounds' transfers are three times as fast, except for its own. */
	const struct fleet_host *stays_busy;
	struct cluster *cluster;
	usec_t elapsed;
};

struct fleet *fleet_new(size_t hosts, unsigned int rails);
void fleet_free(struct fleet *fleet);
/* Runs all rounds. Returns the errors and warnings, as in "gpu0003 mlx5_1 link_down; ...". */
const char *fleet_examine(struct fleet *fleet);
