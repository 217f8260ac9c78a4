/*
 * Keeps the daemon from breaking Soft-RoCE's CM for every program on the host.
 *
 * All CM messages of a port leave through one kernel QP, the GSI QP. If rxe cannot route one,
 * because the link is down or the source address is gone, it puts that QP in the error state, and
 * the kernel never repairs it. Destroying a connected or connecting id sends such a message. So the
 * daemon asks here before it makes the CM send, and an id that cannot be destroyed safely is held
 * until it can.
 *
 * Hardware drops a message that it cannot deliver, so only ids on Soft-RoCE are ever held.
 */
#pragma once

#include <rdma/rdma_cma.h>
#include <stdbool.h>

#include "lib/base/list.h"

/* While this many ids are held, further ones are destroyed at once. */
#define CM_HELD_IDS_MAX 65536

struct cm_guard {
	struct list held;
	unsigned int count;
};

void cm_guard_init(struct cm_guard *guard);
/* Whether the CM can safely send a message for this id, which must be bound to a device. */
bool cm_guard_can_send(struct rdma_cm_id *id);
/* Destroys the id now or later. Until then its events have a NULL context. */
void cm_guard_destroy_id(struct cm_guard *guard, struct rdma_cm_id *id);
/* Destroys the held ids that are now safe. Call it when links, addresses or devices change. */
void cm_guard_review(struct cm_guard *guard);
/* Destroys every held id, as the process's exit would. */
void cm_guard_clear(struct cm_guard *guard);
