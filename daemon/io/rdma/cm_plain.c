/*
 * The CM's part in a connection with a plain peer. Unlike a handshake's id, this one lives as long
 * as its QP, because destroying it disconnects the peer. cm.h has the design.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/connection/listener.h"
#include "daemon/core/connection/plain.h"
#include "daemon/io/rdma/cm.h"
#include "daemon/io/rdma/devices.h"

/* Reasons of a REJ message, from the InfiniBand specification. */
#define REJECT_NO_SERVICE 8
#define REJECT_BY_CONSUMER 28

/* The core's handles for a plain connection's id and port. They add only a distinct type. */
struct plain_id {
	struct cm_id cm_id;
};

struct plain_port {
	struct cm_port cm_port;
};

int io_plain_resolve(struct connection *owner, const struct address *local,
		     const struct address *remote, uint32_t traffic_class, struct plain_id **out)
{
	struct cm_id *cm_id;
	int error = cm_id_dial(&daemon_of(owner->core)->cm->plain, owner, local, remote,
			       owner->port, traffic_class, &cm_id);

	if (!error)
		*out = owner_of(cm_id, struct plain_id, cm_id);
	return error;
}

void io_plain_free(struct plain_id *plain)
{
	if (plain)
		io_cm_free(&plain->cm_id);
}

int io_plain_connect(struct plain_id *plain, const struct plain_offer *offer)
{
	struct rdma_conn_param parameters = {
		.private_data = offer->data->bytes,
		.private_data_len = offer->data->size,
		.responder_resources = offer->serves,
		.initiator_depth = offer->issues,
		.retry_count = offer->retry_count,
		/* The peer's QP uses this, so that its first SEND waits for our first receive. */
		.rnr_retry_count = DEFAULT_RNR_RETRY,
		.srq = offer->qp->srq,
		.qp_num = offer->qp->qpn,
	};

	return cm_id_offer(&plain->cm_id, &parameters);
}

/* A reply has the same parameters as a request, and the id knows which of the two is due. */
int io_plain_accept(struct plain_id *plain, const struct plain_offer *offer)
{
	return io_plain_connect(plain, offer);
}

void io_plain_reject(struct plain_id *plain, const struct private_data *data)
{
	if (cm_guard_can_send(plain->cm_id.id))
		rdma_reject(plain->cm_id.id, data->bytes, MIN(data->size, PLAIN_REJECT_DATA_MAX));
}

int io_plain_setup(struct plain_id *plain, struct qp_setup *setup)
{
	return cm_id_read_setup(&plain->cm_id, setup);
}

int io_plain_establish(struct plain_id *plain)
{
	return cm_id_establish(&plain->cm_id);
}

void io_plain_unlisten(struct plain_port *port)
{
	cm_port_close(&port->cm_port);
	free(port);
}

int io_plain_listen(struct listener *owner, struct plain_port **out)
{
	struct cm *cm = daemon_of(owner->client->core)->cm;
	struct plain_port *port = malloc(sizeof(*port));
	int error;

	if (!port)
		return -ENOMEM;
	error = cm_port_open(&port->cm_port, &cm->plain, owner->key.port, owner);
	if (error)
		io_plain_unlisten(port);
	else
		*out = port;
	return error;
}

static struct plain_event describe(struct daemon *daemon, const struct rdma_cm_event *event)
{
	const struct rdma_conn_param *theirs = &event->param.conn;
	/* The kernel has swapped the peer's two depths, to suggest values for our QP. */
	struct plain_event details = { .peer_serves = theirs->initiator_depth,
				       .peer_issues = theirs->responder_resources };

	address_from_socket(&details.local, rdma_get_local_addr(event->id));
	address_from_socket(&details.remote, rdma_get_peer_addr(event->id));
	if (event->id->verbs)
		TEXT_COPY(details.device, devices_name_of(daemon, event->id->verbs));
	if (theirs->private_data) {
		details.data.size = MIN(theirs->private_data_len, PRIVATE_DATA_MAX);
		memcpy(details.data.bytes, theirs->private_data, details.data.size);
	}
	return details;
}

static bool on_request(struct cm_id *cm_id, void *listener, const struct rdma_cm_event *event)
{
	struct plain_event details = describe(cm_id->channel->daemon, event);

	cm_id->owner =
		plain_on_request(listener, owner_of(cm_id, struct plain_id, cm_id), &details);
	return cm_id->owner;
}

static void on_event(struct cm_id *cm_id, const struct rdma_cm_event *event)
{
	struct plain_event details = describe(cm_id->channel->daemon, event);

	details.type = PLAIN_EVENT_FAILED;
	details.fault = cm_id_handle_event(cm_id, event);
	switch (event->event) {
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		details.type = PLAIN_EVENT_RESOLVED;
		break;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		details.type = PLAIN_EVENT_REPLIED;
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		cm_id->established = true;
		details.type = PLAIN_EVENT_ESTABLISHED;
		break;
	case RDMA_CM_EVENT_REJECTED:
		cm_id->known_to_peer = false;
		if (event->status == REJECT_NO_SERVICE)
			details.fault = FAULT_REMOTE(REASON_NO_LISTENER);
		else if (event->status == REJECT_BY_CONSUMER)
			details.fault = FAULT_REMOTE(REASON_REJECTED);
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
		/* The core now frees the id, which answers the peer's disconnect. */
		details.fault = FAULT_REMOTE(REASON_DISCONNECTED);
		break;
	default:
		if (!details.fault.reason)
			return;
	}
	plain_on_event(cm_id->owner, &details);
}

const struct cm_handlers cm_plain_handlers = { on_request, on_event };
