/* A CM request that nobody expects. The far kernel rejects it, and that is an RDMA round trip. */
#pragma once

#include "lib/doctor/rules/probe_run.h"

#define CM_PING_TIME_MAX (4 * SECOND)

struct probe_result cm_ping(const struct address *address);
