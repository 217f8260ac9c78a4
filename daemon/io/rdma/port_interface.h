/*
 * Finds out where a RoCE port's own interface is, which the GIDs cannot tell of a port that has
 * none. The kernel queries the adapter to answer, so do not ask about each of hundreds of VFs.
 */
#pragma once

#include "daemon/core/common/state.h"

struct port_interface {
	bool elsewhere; /* it is not in this network namespace */
	uint32_t bond;	/* the index of the bond that it is a member of, or 0 */
};

/* Both members are 0 if the kernel does not answer. */
struct port_interface port_interface_find(const struct port *port);
