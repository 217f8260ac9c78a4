/* Questions about rails and the inventory: which can carry a QP, and who may dial this daemon. */
#pragma once

#include "daemon/core/common/state.h"
#include "lib/protocol/rail_pairing.h"

const struct rail *rails_find(const struct rails *rails, const struct address *address);
bool rails_equal(const struct rails *a, const struct rails *b);

/* A stamp holds the kernel's index of the device, and the GID index. */
uint64_t stamp_make(uint32_t device_id, uint32_t gid_index);
uint32_t stamp_device_id(uint64_t stamp);

/* The first port of that device. No port has the id 0. */
const struct port *inventory_port_by_id(const struct inventory *inventory, uint32_t device_id);
const struct port *inventory_port_by_name(const struct inventory *inventory, const char *device);
/* Among all the RDMA addresses of the host, rails or not. */
struct host_address *inventory_find(const struct inventory *inventory,
				    const struct address *address);
/* Why QPs made on that rail, when it had that stamp, cannot work now. No reason if they can. */
struct fault inventory_check(const struct inventory *inventory, const struct address *address,
			     const char *device, uint64_t stamp);
/* The same for a connection's QP, which also needs its MTU. Its address need not be a rail. */
struct fault inventory_check_binding(const struct inventory *inventory,
				     const struct binding *binding);
/* Why this host has no rail. */
struct fault inventory_lack(const struct inventory *inventory);
/* Whether a caller may connect to that local address. A port of 0 is not checked. */
bool inventory_admits(const struct inventory *inventory, const struct settings *settings,
		      const struct address *local, const struct address *remote,
		      uint16_t remote_port);
