/* Blocking calls on a cm_id that has an event channel to itself. */
#pragma once

#include <rdma/rdma_cma.h>

#include "lib/base/util.h"

/*
 * How long to wait beyond the timeout that the kernel was given. The kernel can miss an ARP reply
 * that comes while it queues the request, and then finds the entry only when that timeout ends.
 */
#define RESOLVE_GRACE (300 * MSEC)

/* Returns the next event's type and status, or UNREACHABLE if none comes in time. */
struct rdma_cm_event cm_next_event(struct rdma_cm_id *id, usec_t timeout);
/*
 * Resolves the address and then the route, each within the timeout. `from` may be NULL. Returns 0
 * or a negative errno.
 */
int cm_resolve_route(struct rdma_cm_id *id, struct sockaddr_storage *from,
		     struct sockaddr_storage *to, usec_t timeout);
