/* What the two users of the RDMA CM share: cm.c for other daemons, cm_plain.c for plain peers. */
#pragma once

#include <rdma/rdma_cma.h>

#include "daemon/daemon.h"
#include "daemon/io/rdma/cm_guard.h"

#define CM_RESOLVE_TIMEOUT_MS 2000
#define CM_EVENTS_PER_TURN 64
#define CM_FAMILIES 2

/* A negative errno, from what a call of librdmacm returned. */
int cm_result(int returned);
/* Makes whatever is missing. It fails while there is no device. */
int cm_open_channel(struct daemon *daemon, struct rdma_event_channel **channel,
		    struct event **readable, event_callback_fn callback, void *owner);
/* On every address of both families, and on devices that come later. Makes whatever is missing. */
int cm_listen(struct rdma_event_channel *channel, uint16_t port, void *context,
	      struct rdma_cm_id *listeners[CM_FAMILIES]);
void cm_unlisten(struct rdma_cm_id *listeners[CM_FAMILIES]);
/* An unset local address lets the routing table choose. */
int cm_resolve(struct rdma_cm_id *id, const struct address *local, const struct address *remote,
	       uint16_t port, uint8_t traffic_class);
/* The vector, both PSNs, the MTU and the remote QP's number, as the CM has them. */
int cm_read_setup(struct rdma_cm_id *id, struct qp_setup *setup);

/* The ids that wait to be destroyed. */
struct cm_guard *cm_guard_of(struct daemon *daemon);

/* For cm_follow_devices(). */
void cm_plain_follow_devices(struct daemon *daemon);
