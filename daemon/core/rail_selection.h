/*
 * Which of the host's RDMA addresses are its rails. A hello carries at most RAILS_MAX, and a host
 * can have more. Addresses in use are selected first. The remaining rails go to the ports in turn,
 * and within a port to its address families and subnets in turn.
 *
 * An address of a port that the configuration excludes is a rail only while an established
 * connection uses it. That happens when a device is renamed, or the daemon is restarted with
 * another configuration. Such a rail counts as drained, so connections avoid it if they can.
 */
#pragma once

#include "daemon/core/core.h"

/* Fills in the rails of an inventory that is about to replace the core's. */
void rails_select(const struct core *core, struct inventory *inventory);
/* Call when a library or the state file describes a connection: its address may not be a rail. */
void rails_require(struct core *core, const struct binding *binding);
struct excluded_devices rails_excluded_devices(const struct core *core);
