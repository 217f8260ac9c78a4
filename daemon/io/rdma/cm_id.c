/* The operations on a CM id that handshakes and plain connections share. cm.h has the design. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/io/rdma/cm.h"

int cm_result(int returned)
{
	return returned ? (errno ? -errno : -EIO) : 0;
}

struct cm_id *cm_id_new(struct cm_channel *channel)
{
	struct cm_id *cm_id = calloc(1, sizeof(*cm_id));

	if (cm_id) {
		cm_id->channel = channel;
		list_init(&cm_id->route_node);
	}
	return cm_id;
}

void io_cm_free(struct cm_id *cm_id)
{
	if (!cm_id)
		return;
	if (cm_id->on_thread) {
		cm_id->owner = NULL;
		cm_id->abandoned = true;
		return;
	}
	list_remove(&cm_id->route_node);
	if (cm_id->known_to_peer)
		cm_guard_destroy_id(&cm_id->channel->daemon->cm->guard, cm_id->id);
	else if (cm_id->id)
		rdma_destroy_id(cm_id->id);
	free(cm_id);
}

/* Connecting a UDP socket does the route lookup, and sends nothing. */
static int find_source(const struct address *remote, struct address *source)
{
	struct sockaddr_storage address;
	socklen_t length = address_to_socket(remote, DAEMON_PORT, &address);
	int fd = socket(address.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), error = 0;

	if (fd < 0)
		return -errno;
	if (connect(fd, (struct sockaddr *)&address, length) ||
	    getsockname(fd, (struct sockaddr *)&address, &length))
		error = -errno;
	else
		address_from_socket(source, (struct sockaddr *)&address);
	close(fd);
	return error;
}

/*
 * The id is bound first, to see whether librdmacm finds its device. It does not if the node GUID is
 * 0, as on some SR-IOV functions, and before rdma-core 56 it then crashes on the id's first event.
 */
static int bind_source(struct cm_id *cm_id, const struct address *local,
		       const struct address *remote)
{
	struct address source = *local;
	struct sockaddr_storage from;
	int error = address_is_set(local) ? 0 : find_source(remote, &source);

	if (error)
		return error;
	address_to_socket(&source, 0, &from);
	if (rdma_bind_addr(cm_id->id, (struct sockaddr *)&from))
		return cm_result(-1);
	return cm_id->id->verbs ? 0 : -ENODEV;
}

static int resolve_address(struct cm_id *cm_id, const struct address *remote, uint16_t port,
			   uint32_t traffic_class)
{
	uint8_t tos = traffic_class;
	struct sockaddr_storage to;

	address_to_socket(remote, port, &to);
	if (traffic_class != TRAFFIC_CLASS_AUTO &&
	    rdma_set_option(cm_id->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof(tos)))
		return cm_result(-1);
	return cm_result(
		rdma_resolve_addr(cm_id->id, NULL, (struct sockaddr *)&to, CM_RESOLVE_TIMEOUT_MS));
}

int cm_id_dial(struct cm_channel *channel, void *owner, const struct address *local,
	       const struct address *remote, uint16_t port, uint32_t traffic_class,
	       struct cm_id **out)
{
	struct cm_id *cm_id;
	int error;

	if (!channel->events)
		return -ENODEV;
	cm_id = cm_id_new(channel);
	if (!cm_id)
		return -ENOMEM;
	cm_id->owner = owner;
	error = cm_result(rdma_create_id(channel->events, &cm_id->id, cm_id, RDMA_PS_TCP));
	if (!error)
		error = bind_source(cm_id, local, remote);
	if (!error)
		error = resolve_address(cm_id, remote, port, traffic_class);
	if (error)
		io_cm_free(cm_id);
	else
		*out = cm_id;
	return error;
}

int cm_id_offer(struct cm_id *cm_id, struct rdma_conn_param *parameters)
{
	if (!cm_guard_can_send(cm_id->id))
		return -ENETDOWN;
	cm_id->known_to_peer = true;
	return cm_result(cm_id->passive ? rdma_accept(cm_id->id, parameters)
					: rdma_connect(cm_id->id, parameters));
}

int cm_id_establish(struct cm_id *cm_id)
{
	if (!cm_guard_can_send(cm_id->id))
		return -ENETDOWN;
	cm_id->established = true;
	return cm_result(rdma_establish(cm_id->id));
}

int cm_id_read_setup(struct cm_id *cm_id, struct qp_setup *setup)
{
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT };
	struct ibv_qp_attr rtr = { .qp_state = IBV_QPS_RTR };
	struct ibv_qp_attr rts = { .qp_state = IBV_QPS_RTS };
	const struct ibv_ah_attr *ah = &rtr.ah_attr;
	struct rdma_cm_id *id = cm_id->id;
	int mask;

	if (rdma_init_qp_attr(id, &init, &mask) || rdma_init_qp_attr(id, &rtr, &mask) ||
	    rdma_init_qp_attr(id, &rts, &mask))
		return cm_result(-1);
	setup->remote.qpn = rtr.dest_qp_num;
	setup->ah_attr = (struct ah_attr){
		.flow_label = ah->grh.flow_label,
		.dlid = ah->dlid,
		.pkey_index = init.pkey_index,
		.sgid_index = ah->grh.sgid_index,
		.hop_limit = ah->grh.hop_limit,
		.traffic_class = ah->grh.traffic_class,
		.sl = ah->sl,
		.src_path_bits = ah->src_path_bits,
		.static_rate = ah->static_rate,
		.port = ah->port_num,
		.is_global = ah->is_global,
	};
	memcpy(setup->ah_attr.dgid.bytes, ah->grh.dgid.raw, sizeof(setup->ah_attr.dgid.bytes));
	setup->cm_ack_timeout = rts.timeout;
	setup->rq_psn = rtr.rq_psn & PSN_MASK;
	setup->sq_psn = rts.sq_psn & PSN_MASK;
	setup->mtu = MTU_MIN << (MIN(MAX(rtr.path_mtu, IBV_MTU_256), IBV_MTU_4096) - 1);
	return 0;
}

struct fault cm_id_handle_event(struct cm_id *cm_id, const struct rdma_cm_event *event)
{
	int error;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		error = cm_route_resolve(cm_id);
		if (error)
			return FAULT_CODE(REASON_NO_ROUTE, -error);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return FAULT_CODE(REASON_NO_ROUTE, -event->status);
	case RDMA_CM_EVENT_REJECTED:
		return FAULT_CODE(REASON_CM_REJECTED, event->status);
	case RDMA_CM_EVENT_UNREACHABLE:
	case RDMA_CM_EVENT_CONNECT_ERROR:
		/* An established id gets this if a neighbour entry fails. RC may outlast that. */
		if (!cm_id->established)
			return FAULT_CODE(REASON_CM_FAILED, -event->status);
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return FAULT(REASON_DEVICE_REMOVED);
	default:
		break;
	}
	return FAULT(REASON_NONE);
}
