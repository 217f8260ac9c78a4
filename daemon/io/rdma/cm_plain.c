/*
 * The RDMA CM, for plain peers. They have a channel of their own, so that a crowd of their requests
 * cannot queue ahead of the handshakes between daemons.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/connection/listener.h"
#include "daemon/core/connection/plain.h"
#include "daemon/io/rdma/cm.h"
#include "daemon/io/rdma/devices.h"
#include "daemon/log/log.h"

#define REJECT_NO_SERVICE 8
#define REJECT_BY_CONSUMER 28

struct cm_plain {
	struct daemon *daemon;
	struct rdma_event_channel *channel;
	struct event *readable;
	struct list unbound; /* ports that wait for a device */
};

struct plain_port {
	struct list node;
	struct listener *owner;
	struct rdma_cm_id *ids[CM_FAMILIES];
	int error; /* logged when it changes */
};

struct plain_id {
	struct cm_guard *guard;
	struct rdma_cm_id *id;
	struct connection *owner;
	bool established;
	bool connected; /* the peer knows of the id, so destroying it sends a message */
};

void io_plain_free(struct plain_id *plain)
{
	if (plain && plain->connected)
		cm_guard_destroy_id(plain->guard, plain->id);
	else if (plain && plain->id)
		rdma_destroy_id(plain->id);
	free(plain);
}

int io_plain_resolve(struct connection *owner, const struct address *local,
		     const struct address *remote, uint8_t traffic_class, struct plain_id **out)
{
	struct rdma_event_channel *channel = daemon_of(owner->core)->cm_plain->channel;
	struct plain_id *plain;
	int error;

	if (!channel)
		return -ENODEV;
	plain = calloc(1, sizeof(*plain));
	if (!plain)
		return -ENOMEM;
	plain->guard = cm_guard_of(daemon_of(owner->core));
	plain->owner = owner;
	error = cm_result(rdma_create_id(channel, &plain->id, plain, RDMA_PS_TCP));
	if (!error)
		error = cm_resolve(plain->id, local, remote, owner->port, traffic_class);
	if (error)
		io_plain_free(plain);
	else
		*out = plain;
	return error;
}

static struct rdma_conn_param parameters_of(const struct plain_offer *offer)
{
	return (struct rdma_conn_param){
		.private_data = offer->data->bytes,
		.private_data_len = offer->data->size,
		.responder_resources = offer->serves,
		.initiator_depth = offer->issues,
		.retry_count = offer->retry_count,
		/* This one is for the peer's QP: its first SEND waits for our first receive. */
		.rnr_retry_count = DEFAULT_RNR_RETRY,
		.srq = offer->qp->srq,
		.qp_num = offer->qp->qpn,
	};
}

int io_plain_connect(struct plain_id *plain, const struct plain_offer *offer)
{
	struct rdma_conn_param parameters = parameters_of(offer);

	if (!cm_guard_can_send(plain->id))
		return -ENETDOWN;
	plain->connected = true;
	return cm_result(rdma_connect(plain->id, &parameters));
}

int io_plain_accept(struct plain_id *plain, const struct plain_offer *offer)
{
	struct rdma_conn_param parameters = parameters_of(offer);

	if (!cm_guard_can_send(plain->id))
		return -ENETDOWN;
	return cm_result(rdma_accept(plain->id, &parameters));
}

void io_plain_reject(struct plain_id *plain, const struct private_data *data)
{
	if (cm_guard_can_send(plain->id))
		rdma_reject(plain->id, data->bytes, MIN(data->size, PLAIN_REJECT_DATA_MAX));
}

int io_plain_setup(struct plain_id *plain, struct qp_setup *setup)
{
	return cm_read_setup(plain->id, setup);
}

int io_plain_establish(struct plain_id *plain)
{
	if (!cm_guard_can_send(plain->id))
		return -ENETDOWN;
	plain->established = true;
	return cm_result(rdma_establish(plain->id));
}

static struct fault rejection(int reason)
{
	if (reason == REJECT_NO_SERVICE)
		return FAULT_REMOTE(REASON_NO_LISTENER);
	return reason == REJECT_BY_CONSUMER ? FAULT_REMOTE(REASON_REJECTED)
					    : FAULT_CODE(REASON_CM_REJECTED, reason);
}

/* False if it is no news to the core. */
static bool translate(struct plain_id *plain, const struct rdma_cm_event *event,
		      struct plain_event *news)
{
	news->type = PLAIN_EVENT_FAILED;
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		if (rdma_resolve_route(plain->id, CM_RESOLVE_TIMEOUT_MS))
			news->fault = FAULT_CODE(REASON_NO_ROUTE, errno);
		return news->fault.reason;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		news->type = PLAIN_EVENT_RESOLVED;
		return true;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		news->type = PLAIN_EVENT_REPLIED;
		return true;
	case RDMA_CM_EVENT_ESTABLISHED:
		plain->established = true;
		news->type = PLAIN_EVENT_ESTABLISHED;
		return true;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		news->fault = FAULT_CODE(REASON_NO_ROUTE, -event->status);
		return true;
	case RDMA_CM_EVENT_REJECTED:
		plain->connected = false;
		news->fault = rejection(event->status);
		return true;
	case RDMA_CM_EVENT_UNREACHABLE:
	case RDMA_CM_EVENT_CONNECT_ERROR:
		/* It also comes when a neighbour fails, and RC's retries may ride that out. */
		news->fault = FAULT_CODE(REASON_CM_FAILED, -event->status);
		return !plain->established;
	case RDMA_CM_EVENT_DISCONNECTED:
		/* The core now frees the id, and that answers the peer. */
		news->fault = FAULT_REMOTE(REASON_DISCONNECTED);
		return true;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		news->fault = FAULT(REASON_DEVICE_REMOVED);
		return true;
	default:
		return false;
	}
}

static struct plain_event copy_details(struct daemon *daemon, const struct rdma_cm_event *event)
{
	const struct rdma_conn_param *theirs = &event->param.conn;
	/* The kernel has turned the two depths round, to be what our own should be. */
	struct plain_event news = { .peer_serves = theirs->initiator_depth,
				    .peer_issues = theirs->responder_resources };

	address_from_socket(&news.local, rdma_get_local_addr(event->id));
	address_from_socket(&news.remote, rdma_get_peer_addr(event->id));
	if (event->id->verbs)
		TEXT_COPY(news.device, devices_name_of(daemon, event->id->verbs));
	if (theirs->private_data) {
		news.data.size = MIN(theirs->private_data_len, PRIVATE_DATA_MAX);
		memcpy(news.data.bytes, theirs->private_data, news.data.size);
	}
	return news;
}

static void on_request(struct plain_port *port, struct rdma_cm_id *id,
		       const struct plain_event *news)
{
	struct cm_guard *guard = cm_guard_of(daemon_of(port->owner->client->core));
	struct plain_id *plain = calloc(1, sizeof(*plain));

	if (plain) {
		*plain = (struct plain_id){ .guard = guard, .id = id, .connected = true };
		id->context = plain;
		plain->owner = plain_on_request(port->owner, plain, news);
	}
	if (plain && plain->owner)
		return;
	cm_guard_destroy_id(guard, id); /* which rejects the request */
	free(plain);
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct cm_plain *cm = owner;
	struct rdma_cm_event *event;

	/* A wildcard listener is bound to no device, so requests are its only events. */
	for (int i = 0; i < CM_EVENTS_PER_TURN && !rdma_get_cm_event(cm->channel, &event); i++) {
		struct rdma_cm_event copy = *event;
		struct plain_event news = copy_details(cm->daemon, event);
		struct plain_id *plain = copy.id->context;

		rdma_ack_cm_event(event);
		if (copy.event == RDMA_CM_EVENT_CONNECT_REQUEST)
			on_request(copy.listen_id->context, copy.id, &news);
		else if (plain && translate(plain, &copy, &news))
			plain_on_event(plain->owner, &news);
	}
}

void io_plain_unlisten(struct plain_port *port)
{
	cm_unlisten(port->ids);
	list_remove(&port->node);
	free(port);
}

int io_plain_listen(struct listener *owner, struct plain_port **out)
{
	struct cm_plain *cm = daemon_of(owner->client->core)->cm_plain;
	struct plain_port *port = calloc(1, sizeof(*port));
	int error = 0;

	if (!port)
		return -ENOMEM;
	port->owner = owner;
	list_init(&port->node);
	if (cm->channel)
		error = cm_listen(cm->channel, owner->key.port, port, port->ids);
	else
		list_append(&cm->unbound, &port->node);
	if (error)
		io_plain_unlisten(port);
	else
		*out = port;
	return error;
}

void cm_plain_follow_devices(struct daemon *daemon)
{
	struct cm_plain *cm = daemon->cm_plain;

	/* cm.c logs why the CM cannot be opened. */
	if (cm_open_channel(daemon, &cm->channel, &cm->readable, on_readable, cm))
		return;
	list_each(port, &cm->unbound, struct plain_port, node) {
		int error = cm_listen(cm->channel, port->owner->key.port, port, port->ids);

		if (!error)
			list_remove(&port->node);
		else if (error != port->error)
			log_error(error, "cannot listen on RDMA CM port %u", port->owner->key.port);
		port->error = error;
	}
}

int cm_plain_start(struct daemon *daemon)
{
	daemon->cm_plain = calloc(1, sizeof(*daemon->cm_plain));
	if (!daemon->cm_plain)
		return log_error(-ENOMEM, "cannot start the CM");
	daemon->cm_plain->daemon = daemon;
	list_init(&daemon->cm_plain->unbound);
	return 0;
}

void cm_plain_stop(struct daemon *daemon)
{
	struct cm_plain *cm = daemon->cm_plain;

	if (!cm)
		return;
	daemon_unwatch(cm->readable);
	if (cm->channel)
		rdma_destroy_event_channel(cm->channel);
	free(cm);
}
