/*
 * The CM's part in a handshake between two daemons. The request's private data is a token that the
 * daemons agreed over TCP, by which the acceptor finds its handshake. cm.h has the design.
 */
#include <errno.h>
#include <string.h>

#include "daemon/core/common/rails.h"
#include "daemon/core/path/handshake.h"
#include "daemon/io/rdma/cm.h"
#include "daemon/io/rdma/devices.h"
#include "lib/verbs/device_id.h"

#define ROCE_HOP_LIMIT 64

int io_cm_resolve(struct core *core, struct handshake *owner, const struct rail *rail,
		  const struct address *remote, uint32_t traffic_class, struct cm_id **out)
{
	int error = cm_id_dial(&daemon_of(core)->cm->handshakes, owner, &rail->address, remote,
			       DAEMON_PORT, traffic_class, out);

	if (error)
		return error;
	TEXT_COPY((*out)->device, rail->device);
	(*out)->device_id = stamp_device_id(rail->stamp);
	(*out)->gid_index = rail->gid_index;
	return 0;
}

int io_cm_ah_attr(struct cm_id *cm_id, struct ah_attr *ah_attr, struct address *gid)
{
	const struct ibv_sa_path_rec *record = cm_id->id->route.path_rec;
	union ibv_gid found;

	if (!cm_id->id->route.num_paths)
		return -ENETUNREACH;
	/* The GID table may have changed since the last scan. A later attempt will see that. */
	if (cm_id->gid_index > UINT8_MAX ||
	    ibv_query_gid(cm_id->id->verbs, cm_id->id->port_num, cm_id->gid_index, &found) ||
	    memcmp(found.raw, record->sgid.raw, sizeof(found.raw)) != 0)
		return -EADDRNOTAVAIL;
	*ah_attr = (struct ah_attr){
		.flow_label = ntohl(record->flow_label),
		.sgid_index = cm_id->gid_index,
		.hop_limit = record->hop_limit > 1 ? record->hop_limit : ROCE_HOP_LIMIT,
		.traffic_class = record->traffic_class,
		.sl = record->sl,
		.port = cm_id->id->port_num,
		.is_global = true,
	};
	memcpy(gid->bytes, found.raw, sizeof(gid->bytes));
	return 0;
}

static struct rdma_conn_param parameters_of(const struct qp_info *qp)
{
	/* These depths and retry counts are placeholders: each end sets its own on its QP. */
	return (struct rdma_conn_param){
		.responder_resources = 1,
		.initiator_depth = 1,
		.retry_count = DEFAULT_RETRY_COUNT,
		.rnr_retry_count = DEFAULT_RNR_RETRY,
		.srq = qp->srq,
		.qp_num = qp->qpn,
	};
}

int io_cm_connect(struct cm_id *cm_id, const struct qp_info *qp, uint64_t token)
{
	struct rdma_conn_param parameters = parameters_of(qp);
	uint8_t data[CM_TOKEN_SIZE];

	cm_token_encode(token, data);
	parameters.private_data = data;
	parameters.private_data_len = sizeof(data);
	return cm_id_offer(cm_id, &parameters);
}

int io_cm_accept(struct cm_id *cm_id, const struct qp_info *qp)
{
	struct rdma_conn_param parameters = parameters_of(qp);

	return cm_id_offer(cm_id, &parameters);
}

int io_cm_setup(struct cm_id *cm_id, struct qp_setup *setup)
{
	struct qp_setup read = *setup;
	int error = cm_id_read_setup(cm_id, &read);
	bool infiniband = !read.ah_attr.is_global || read.ah_attr.dlid;

	if (error || read.remote.qpn != setup->remote.qpn)
		return error ? error : -EPROTO;
	/* On InfiniBand, a switch on the way may have a smaller MTU than either port. */
	read.mtu = infiniband ? MIN(read.mtu, setup->mtu) : setup->mtu;
	*setup = read;
	return 0;
}

/*
 * An acceptor does nothing here, because its QP is in RTS whether or not the RTU arrives. It must
 * not call rdma_notify(): if a disconnect or a destroy follows closely, the kernel never cancels
 * the retransmissions of the reply, and rdma_destroy_id() blocks for a minute until they end.
 */
int io_cm_establish(struct cm_id *cm_id)
{
	/* The peer may now destroy its id, and that must not look like a failure. */
	cm_id->owner = NULL;
	return cm_id->passive ? 0 : cm_id_establish(cm_id);
}

static bool on_request(struct cm_id *cm_id, void *port_owner UNUSED,
		       const struct rdma_cm_event *event)
{
	const struct rdma_conn_param *theirs = &event->param.conn;
	struct address source = { { 0 } };
	uint64_t token;

	if (cm_token_decode(&token, theirs->private_data, theirs->private_data_len) >= 0)
		cm_id->owner = handshake_expecting(cm_id->channel->daemon->core, token);
	if (!cm_id->owner)
		return false;
	address_from_socket(&source, rdma_get_peer_addr(cm_id->id));
	handshake_cm_request(cm_id->owner, cm_id,
			     devices_name_of(cm_id->channel->daemon, cm_id->id->verbs), &source);
	return true;
}

static void on_event(struct cm_id *cm_id, const struct rdma_cm_event *event)
{
	bool wrong_device = event->event == RDMA_CM_EVENT_ADDR_RESOLVED &&
			    !device_is(cm_id->id->verbs->device, cm_id->device_id, cm_id->device);
	struct fault fault =
		wrong_device ? FAULT(REASON_WRONG_DEVICE) : cm_id_handle_event(cm_id, event);

	if (fault.reason)
		handshake_fail(cm_id->owner, fault);
	else if (event->event == RDMA_CM_EVENT_ROUTE_RESOLVED)
		handshake_cm_event(cm_id->owner, CM_EVENT_RESOLVED);
	else if (event->event == RDMA_CM_EVENT_CONNECT_RESPONSE)
		handshake_cm_event(cm_id->owner, CM_EVENT_REPLIED);
}

const struct cm_handlers cm_handshake_handlers = { on_request, on_event };
