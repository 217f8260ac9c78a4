/*
 * Which rail of a peer is the counterpart of each of ours. The daemon and the doctor share this.
 *
 * On a rail-only fabric a port reaches only its counterpart, so ports are paired one to one. The
 * entries of the configured map go first, then ports that share a subnet, then all that are left,
 * which must be routed. Where one of these steps leaves a choice, as when all rails are in one
 * subnet, it is settled by the first of these that applies:
 *
 *	ranges	each rail has an address range of its own, such as 10.3.0.0/16
 *	names	the devices have the same name, and nothing shows that the hosts name theirs apart
 *	order	the lowest address goes with the lowest, and a slow port does not go with a fast one
 *
 * The addresses of two paired ports are then paired by subnet, or else in order. Without a map,
 * both hosts pair the same ports. The order of the lists and the state of the links do not matter.
 */
#pragma once

#include "lib/protocol/peer.h"

#define RAIL_MAP_MAX 64
#define NO_COUNTERPART (-1)

/* The rails of a device, or those in a subnet if `device` is empty. */
struct rail_match {
	char device[DEVICE_NAME_SIZE];
	uint8_t port; /* 0 for any */
	struct address address;
	uint8_t prefix;
};

struct rail_map_entry {
	struct rail_match ours, theirs;
};

struct rail_map {
	struct rail_map_entry entry[RAIL_MAP_MAX];
	uint32_t count;
};

/* Both arrays have an element for each of our rails. */
struct rail_pairing {
	int8_t counterpart[RAILS_MAX]; /* an index into their rails, or NO_COUNTERPART */
	uint64_t opposite[RAILS_MAX];  /* a bit for each of their rails on the counterpart's port */
};

/*
 * It reads each rail's device, port, address, prefix, infiniband and speed. A speed of 0 is
 * unknown. `map` may be NULL.
 */
void rails_pair(const struct rails *ours, const struct rails *theirs, const struct rail_map *map,
		struct rail_pairing *pairing);

bool rails_same_port(const struct rail *a, const struct rail *b);
/* The same address family and link layer. */
bool rails_compatible(const struct rail *a, const struct rail *b);
/* Whether the remote address is in the local rail's subnet. */
bool rails_adjacent(const struct rail *local, const struct rail *remote);
