/*
 * A CM ping tests RDMA to a host that runs no rdmad. It sends a CM request for a port on which
 * nothing listens. The remote kernel rejects it, and the rejection proves an RDMA round trip.
 */
#pragma once

#include "lib/doctor/rules/probe_run.h"

#define CM_PING_TIME_MAX (4 * SECOND)

struct probe_result cm_ping(const struct address *address, struct optional_number traffic_class);
