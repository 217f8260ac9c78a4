/*
 * Keeps the daemon from breaking Soft-RoCE's CM for every program on the host.
 *
 * All CM messages of a port leave through one kernel QP, the GSI QP. If rxe cannot route one,
 * because the link is down or the source address is gone, it puts that QP in the error state, and
 * the kernel never repairs it. Destroying a connected or connecting id sends such a message. So the
 * daemon asks here before it makes the CM send, and an id that cannot be destroyed safely is held
 * until it can.
 *
 * Adapters drop a message that they cannot deliver, so their ids are never held.
 */
#pragma once

#include <rdma/rdma_cma.h>
#include <stdbool.h>

#include "lib/base/list.h"

/* Past this number, an id is destroyed at once. */
#define CM_HELD_IDS_MAX 65536

struct cm_guard {
	struct list held;
	unsigned int count;
};

void cm_guard_init(struct cm_guard *guard);
/* For an id that is bound to a device. */
bool cm_guard_can_send(struct rdma_cm_id *id);
/* Destroys the id now or later. Until then its events have a NULL context. */
void cm_guard_destroy_id(struct cm_guard *guard, struct rdma_cm_id *id);
/* Call whenever links, addresses or devices may have changed. */
void cm_guard_review(struct cm_guard *guard);
/* Destroys every held id, as the process's exit would. */
void cm_guard_clear(struct cm_guard *guard);
