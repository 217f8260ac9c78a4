/*
 * A CM disconnect travels on the rail that the program connected on. If that rail is dead, the
 * other end would never hear of it. The daemons carry the news instead, and this file turns it into
 * the RDMA_CM_EVENT_DISCONNECTED that the program waits for.
 */
#pragma once

#include <stdbool.h>

#include "lib/adopt/layer.h"

/* The layer's versions of librdmacm's calls. */
int adopt_rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *param);
int adopt_rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *param);
int adopt_rdma_disconnect(struct rdma_cm_id *id);
int adopt_rdma_destroy_id(struct rdma_cm_id *id);
int adopt_rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event);
int adopt_rdma_ack_cm_event(struct rdma_cm_event *event);
int adopt_rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel);
void adopt_rdma_destroy_ep(struct rdma_cm_id *id);
void adopt_rdma_destroy_event_channel(struct rdma_event_channel *channel);

/*
 * These may be called from any thread, with any of the layer's locks. They never call into
 * the rest of the layer, and do nothing for a QP that the CM did not connect.
 */

/* Whether the rail that the QP was connected on may be dead. Its disconnect then ends at once. */
void cm_relay_set_away(struct ibv_qp *qp, bool away);
/* The peer has disconnected or exited. The program gets one event, even if the CM sends its own. */
void cm_relay_disconnect(struct ibv_qp *qp);
/* Call it before the QP is destroyed. An event that is already due is still delivered. */
void cm_relay_forget(struct ibv_qp *qp);
/* In a forked child: forgets every id, without touching any. */
void cm_relay_after_fork(void);
