/*
 * The RDMA CM. Every id has an external QP: the daemon reads the attributes with
 * rdma_init_qp_attr(), and whoever owns the QP applies them.
 */
#include "daemon/io/rdma/cm.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/common/rails.h"
#include "daemon/core/path/handshake.h"
#include "daemon/io/rdma/devices.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"
#include "lib/verbs/device_id.h"

#define LISTEN_BACKLOG 1024
#define ROCE_HOP_LIMIT 64

struct cm {
	struct daemon *daemon;
	struct rdma_event_channel *channel;
	struct event *readable;
	struct rdma_cm_id *listeners[CM_FAMILIES];
	struct cm_guard guard;
	int error; /* logged when it changes */
};

struct cm_id {
	struct cm_guard *guard;
	struct rdma_cm_id *id;
	struct handshake *owner; /* NULL once established: the peer may then destroy its id */
	char device[DEVICE_NAME_SIZE];
	uint32_t device_id;
	uint16_t gid_index;
	uint8_t traffic_class;
	bool passive;
	bool connected; /* a request was sent or received, so destroying the id sends a message */
};

int cm_result(int returned)
{
	return returned ? (errno ? -errno : -EIO) : 0;
}

struct cm_guard *cm_guard_of(struct daemon *daemon)
{
	return &daemon->cm->guard;
}

void io_cm_free(struct cm_id *cm_id)
{
	if (cm_id && cm_id->connected)
		cm_guard_destroy_id(cm_id->guard, cm_id->id);
	else if (cm_id && cm_id->id)
		rdma_destroy_id(cm_id->id);
	free(cm_id);
}

int cm_resolve(struct rdma_cm_id *id, const struct address *local, const struct address *remote,
	       uint16_t port, uint8_t traffic_class)
{
	struct sockaddr_storage from, to;

	address_to_socket(local, 0, &from);
	address_to_socket(remote, port, &to);
	if (traffic_class && rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class,
					     sizeof(traffic_class)))
		return cm_result(-1);
	return cm_result(rdma_resolve_addr(id,
					   address_is_set(local) ? (struct sockaddr *)&from : NULL,
					   (struct sockaddr *)&to, CM_RESOLVE_TIMEOUT_MS));
}

int io_cm_resolve(struct core *core, struct handshake *owner, const struct rail *rail,
		  const struct address *remote, uint8_t traffic_class, struct cm_id **out)
{
	struct cm *cm = daemon_of(core)->cm;
	struct cm_id *cm_id;
	int error;

	if (!cm->channel)
		return -ENODEV;
	cm_id = calloc(1, sizeof(*cm_id));
	if (!cm_id)
		return -ENOMEM;
	cm_id->guard = &cm->guard;
	cm_id->owner = owner;
	cm_id->gid_index = rail->gid_index;
	cm_id->traffic_class = traffic_class;
	TEXT_COPY(cm_id->device, rail->device);
	cm_id->device_id = stamp_device_id(rail->stamp);
	error = cm_result(rdma_create_id(cm->channel, &cm_id->id, cm_id, RDMA_PS_TCP));
	if (!error)
		error = cm_resolve(cm_id->id, &rail->address, remote, DAEMON_PORT, traffic_class);
	if (error)
		io_cm_free(cm_id);
	else
		*out = cm_id;
	return error;
}

int io_cm_ah_attr(struct cm_id *cm_id, struct ah_attr *ah_attr, struct address *gid)
{
	const struct ibv_sa_path_rec *record = cm_id->id->route.path_rec;
	union ibv_gid found;

	if (!cm_id->id->route.num_paths)
		return -ENETUNREACH;
	/* The table may have changed since the last scan. If so, the next attempt will know. */
	if (cm_id->gid_index > UINT8_MAX ||
	    ibv_query_gid(cm_id->id->verbs, cm_id->id->port_num, cm_id->gid_index, &found) ||
	    memcmp(found.raw, record->sgid.raw, sizeof(found.raw)) != 0)
		return -EADDRNOTAVAIL;
	*ah_attr = (struct ah_attr){
		.flow_label = ntohl(record->flow_label),
		.sgid_index = cm_id->gid_index,
		.hop_limit = record->hop_limit > 1 ? record->hop_limit : ROCE_HOP_LIMIT,
		.traffic_class = cm_id->traffic_class,
		.sl = record->sl,
		.port = cm_id->id->port_num,
		.is_global = true,
	};
	memcpy(gid->bytes, found.raw, sizeof(gid->bytes));
	return 0;
}

static struct rdma_conn_param parameters_of(const struct qp_info *qp)
{
	/* The depths and retry counts that matter are the ones that each end sets on its QP. */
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

	if (!cm_guard_can_send(cm_id->id))
		return -ENETDOWN;
	cm_id->connected = true;
	cm_token_encode(token, data);
	parameters.private_data = data;
	parameters.private_data_len = sizeof(data);
	return cm_result(rdma_connect(cm_id->id, &parameters));
}

int io_cm_accept(struct cm_id *cm_id, const struct qp_info *qp)
{
	struct rdma_conn_param parameters = parameters_of(qp);

	if (!cm_guard_can_send(cm_id->id))
		return -ENETDOWN;
	return cm_result(rdma_accept(cm_id->id, &parameters));
}

int cm_read_setup(struct rdma_cm_id *id, struct qp_setup *setup)
{
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT };
	struct ibv_qp_attr rtr = { .qp_state = IBV_QPS_RTR };
	struct ibv_qp_attr rts = { .qp_state = IBV_QPS_RTS };
	const struct ibv_ah_attr *ah = &rtr.ah_attr;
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

int io_cm_setup(struct cm_id *cm_id, struct qp_setup *setup)
{
	struct qp_setup read = *setup;
	int error = cm_read_setup(cm_id->id, &read);
	bool infiniband = !read.ah_attr.is_global || read.ah_attr.dlid;

	if (error || read.remote.qpn != setup->remote.qpn)
		return error ? error : -EPROTO;
	/* A switch of the InfiniBand subnet may carry less than either port. */
	read.mtu = infiniband ? MIN(read.mtu, setup->mtu) : setup->mtu;
	*setup = read;
	return 0;
}

/*
 * An acceptor does nothing, as its QP is in RTS whether or not the RTU comes. It must not call
 * rdma_notify(): if a disconnect or a destroy follows that closely, the kernel never cancels the
 * repeats of the reply, and rdma_destroy_id() blocks for a minute until they end.
 */
int io_cm_establish(struct cm_id *cm_id)
{
	cm_id->owner = NULL;
	if (cm_id->passive)
		return 0;
	return cm_guard_can_send(cm_id->id) ? cm_result(rdma_establish(cm_id->id)) : -ENETDOWN;
}

static void on_request(struct cm *cm, struct rdma_cm_id *id, bool has_token, uint64_t token)
{
	struct handshake *handshake =
		has_token ? handshake_expecting(cm->daemon->core, token) : NULL;
	struct cm_id *cm_id = handshake ? calloc(1, sizeof(*cm_id)) : NULL;

	if (!cm_id) {
		cm_guard_destroy_id(&cm->guard, id); /* which rejects the request */
		return;
	}
	*cm_id = (struct cm_id){ .guard = &cm->guard,
				 .id = id,
				 .owner = handshake,
				 .passive = true,
				 .connected = true };
	id->context = cm_id;
	handshake_cm_request(handshake, cm_id, devices_name_of(cm->daemon, id->verbs));
}

static struct fault on_address_resolved(struct cm_id *cm_id)
{
	if (!device_is(cm_id->id->verbs->device, cm_id->device_id, cm_id->device))
		return FAULT(REASON_WRONG_DEVICE);
	if (rdma_resolve_route(cm_id->id, CM_RESOLVE_TIMEOUT_MS))
		return FAULT_CODE(REASON_NO_ROUTE, errno);
	return FAULT(REASON_NONE);
}

static void on_progress(struct cm_id *cm_id, enum rdma_cm_event_type type, int status)
{
	struct fault fault = FAULT(REASON_NONE);

	switch (type) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		fault = on_address_resolved(cm_id);
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		handshake_cm_event(cm_id->owner, CM_EVENT_RESOLVED);
		break;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		handshake_cm_event(cm_id->owner, CM_EVENT_REPLIED);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		fault = FAULT_CODE(REASON_NO_ROUTE, -status);
		break;
	case RDMA_CM_EVENT_REJECTED:
		fault = FAULT_CODE(REASON_CM_REJECTED, status);
		break;
	case RDMA_CM_EVENT_UNREACHABLE:
	case RDMA_CM_EVENT_CONNECT_ERROR:
		fault = FAULT_CODE(REASON_CM_FAILED, -status);
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		fault = FAULT(REASON_DEVICE_REMOVED);
		break;
	default:
		break;
	}
	if (fault.reason)
		handshake_fail(cm_id->owner, fault);
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct cm *cm = owner;
	struct rdma_cm_event *event;

	for (int i = 0; i < CM_EVENTS_PER_TURN && !rdma_get_cm_event(cm->channel, &event); i++) {
		/* Destroying an id waits for its events: copy, acknowledge, and only then act. */
		struct rdma_cm_event copy = *event;
		struct cm_id *cm_id = copy.id->context;
		bool request = copy.event == RDMA_CM_EVENT_CONNECT_REQUEST;
		uint64_t token = 0;
		bool has_token = request && cm_token_decode(&token, copy.param.conn.private_data,
							    copy.param.conn.private_data_len) >= 0;

		rdma_ack_cm_event(event);
		if (request)
			on_request(cm, copy.id, has_token, token);
		else if (cm_id && cm_id->owner)
			on_progress(cm_id, copy.event, copy.status);
	}
}

static int listen_on(struct rdma_event_channel *channel, int family, uint16_t port, void *context,
		     struct rdma_cm_id **listener)
{
	struct sockaddr_storage address;
	struct rdma_cm_id *id;
	int on = 1, error = 0;

	if (*listener)
		return 0;
	if (rdma_create_id(channel, &id, context, RDMA_PS_TCP))
		return cm_result(-1);
	address_wildcard(family, port, &address);
	if (rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &on, sizeof(on)) ||
	    rdma_bind_addr(id, (struct sockaddr *)&address) || rdma_listen(id, LISTEN_BACKLOG)) {
		error = cm_result(-1);
		rdma_destroy_id(id);
	} else {
		*listener = id;
	}
	/* A wildcard address is never missing: this is the CM's word for a port that is taken. */
	if (error == -EADDRNOTAVAIL)
		return -EADDRINUSE;
	return error == -EAFNOSUPPORT ? 0 : error;
}

int cm_listen(struct rdma_event_channel *channel, uint16_t port, void *context,
	      struct rdma_cm_id *listeners[CM_FAMILIES])
{
	int error = listen_on(channel, AF_INET, port, context, &listeners[0]);

	return error ? error : listen_on(channel, AF_INET6, port, context, &listeners[1]);
}

void cm_unlisten(struct rdma_cm_id *listeners[CM_FAMILIES])
{
	for (size_t i = 0; i < CM_FAMILIES; i++)
		if (listeners[i])
			rdma_destroy_id(listeners[i]);
}

int cm_open_channel(struct daemon *daemon, struct rdma_event_channel **channel,
		    struct event **readable, event_callback_fn callback, void *owner)
{
	int error;

	if (*readable)
		return 0;
	if (!*channel)
		*channel = rdma_create_event_channel();
	if (!*channel)
		return cm_result(-1);
	error = system_nonblocking((*channel)->fd);
	if (error)
		return error;
	*readable = daemon_watch(daemon, (*channel)->fd, callback, owner);
	return *readable ? 0 : -ENOMEM;
}

static int open_cm(struct cm *cm)
{
	int error = cm_open_channel(cm->daemon, &cm->channel, &cm->readable, on_readable, cm);

	if (error)
		return error;
	cm_plain_follow_devices(cm->daemon);
	return cm_listen(cm->channel, DAEMON_PORT, NULL, cm->listeners);
}

void cm_follow_devices(struct daemon *daemon, bool any, bool changed)
{
	struct cm *cm = daemon->cm;
	struct ibv_context **contexts;
	int error;

	cm_guard_review(&cm->guard);
	/* Listing the devices is what makes librdmacm close a removed one. */
	contexts = changed && cm->channel ? rdma_get_devices(NULL) : NULL;
	error = any ? open_cm(cm) : 0;
	if (contexts)
		rdma_free_devices(contexts);
	if (error && error != cm->error)
		log_error(error, "cannot listen on RDMA CM port %d (is rdma_ucm loaded?)",
			  DAEMON_PORT);
	cm->error = error;
}

int cm_start(struct daemon *daemon)
{
	daemon->cm = calloc(1, sizeof(*daemon->cm));
	if (!daemon->cm)
		return log_error(-ENOMEM, "cannot start the CM");
	daemon->cm->daemon = daemon;
	cm_guard_init(&daemon->cm->guard);
	return 0;
}

void cm_stop(struct daemon *daemon)
{
	struct cm *cm = daemon->cm;

	if (!cm)
		return;
	cm_guard_clear(&cm->guard);
	cm_unlisten(cm->listeners);
	daemon_unwatch(cm->readable);
	if (cm->channel)
		rdma_destroy_event_channel(cm->channel);
	free(cm);
}
