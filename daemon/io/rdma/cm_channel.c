/* The CM's two event channels and their listening ports. cm.h has the design. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/io/rdma/cm.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"

#define LISTEN_BACKLOG 1024
#define EVENTS_PER_TURN 64

static void on_request(struct cm_channel *channel, const struct rdma_cm_event *event)
{
	struct cm_id *cm_id = malloc(sizeof(*cm_id));

	if (cm_id) {
		*cm_id = (struct cm_id){ .daemon = channel->daemon,
					 .id = event->id,
					 .passive = true,
					 .known_to_peer = true };
		event->id->context = cm_id;
		if (channel->handlers->on_request(cm_id, event->listen_id->context, event))
			return;
	}
	/* Destroying the id rejects the request. */
	cm_guard_destroy_id(&channel->daemon->cm->guard, event->id);
	free(cm_id);
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct cm_channel *channel = owner;
	struct rdma_cm_event *event;

	for (int i = 0; i < EVENTS_PER_TURN && !rdma_get_cm_event(channel->events, &event); i++) {
		/* rdma_destroy_id() blocks until its events are acknowledged, so act on a copy. */
		struct rdma_cm_event copy = *event;
		struct rdma_conn_param *theirs = &copy.param.conn;
		/* A wildcard listener is bound to no device, so requests are its only events. */
		struct cm_id *cm_id = copy.id->context;
		uint8_t private_data[UINT8_MAX];

		if (theirs->private_data)
			theirs->private_data = memcpy(private_data, theirs->private_data,
						      theirs->private_data_len);
		rdma_ack_cm_event(event);
		if (copy.event == RDMA_CM_EVENT_CONNECT_REQUEST)
			on_request(channel, &copy);
		else if (cm_id && cm_id->owner)
			channel->handlers->on_event(cm_id, &copy);
	}
}

static int bind_family(struct cm_port *port, struct cm_channel *channel, int family,
		       struct rdma_cm_id **listener)
{
	struct sockaddr_storage address;
	struct rdma_cm_id *id;
	int on = 1, error = 0;

	if (*listener)
		return 0;
	if (rdma_create_id(channel->events, &id, port->owner, RDMA_PS_TCP))
		return cm_result(-1);
	address_wildcard(family, port->number, &address);
	if (rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &on, sizeof(on)) ||
	    rdma_bind_addr(id, (struct sockaddr *)&address) || rdma_listen(id, LISTEN_BACKLOG)) {
		error = cm_result(-1);
		rdma_destroy_id(id);
	} else {
		*listener = id;
	}
	/* A wildcard address always exists, so here EADDRNOTAVAIL means that the port is taken. */
	if (error == -EADDRNOTAVAIL)
		return -EADDRINUSE;
	return error == -EAFNOSUPPORT ? 0 : error;
}

static int bind_port(struct cm_port *port, struct cm_channel *channel)
{
	int error = bind_family(port, channel, AF_INET, &port->ipv4);

	return error ? error : bind_family(port, channel, AF_INET6, &port->ipv6);
}

int cm_port_open(struct cm_port *port, struct cm_channel *channel, uint16_t number, void *owner)
{
	*port = (struct cm_port){ .owner = owner, .number = number };
	list_init(&port->node);
	if (channel->events)
		return bind_port(port, channel);
	list_append(&channel->unbound_ports, &port->node);
	return 0;
}

void cm_port_close(struct cm_port *port)
{
	if (port->ipv4)
		rdma_destroy_id(port->ipv4);
	if (port->ipv6)
		rdma_destroy_id(port->ipv6);
	list_remove(&port->node);
}

static void bind_unbound_ports(struct cm_channel *channel)
{
	if (!channel->readable)
		return;
	list_each(port, &channel->unbound_ports, struct cm_port, node) {
		int error = bind_port(port, channel);

		if (!error)
			list_remove(&port->node);
		else if (error != port->error)
			log_error(error, "cannot listen on RDMA CM port %u", port->number);
		port->error = error;
	}
}

/* Does nothing if the channel is open already. */
static int open_channel(struct cm_channel *channel)
{
	int error;

	if (channel->readable)
		return 0;
	if (!channel->events)
		channel->events = rdma_create_event_channel();
	if (!channel->events)
		return cm_result(-1);
	error = system_nonblocking(channel->events->fd);
	if (error)
		return error;
	channel->readable =
		daemon_watch(channel->daemon, channel->events->fd, on_readable, channel);
	return channel->readable ? 0 : -ENOMEM;
}

void cm_follow_devices(struct daemon *daemon, bool any, bool changed)
{
	struct cm *cm = daemon->cm;
	struct ibv_context **contexts;
	int error = 0;

	cm_guard_review(&cm->guard);
	/* librdmacm closes a removed device only when it is asked to list the devices. */
	contexts = changed && cm->handshakes.events ? rdma_get_devices(NULL) : NULL;
	if (any) {
		error = open_channel(&cm->handshakes) ?: open_channel(&cm->plain);
		bind_unbound_ports(&cm->plain);
		bind_unbound_ports(&cm->handshakes);
	}
	if (contexts)
		rdma_free_devices(contexts);
	if (error && error != cm->open_error)
		log_error(error, "cannot open the RDMA CM (is the module rdma_ucm loaded?)");
	cm->open_error = error;
}

static void init_channel(struct cm_channel *channel, struct daemon *daemon,
			 const struct cm_handlers *handlers)
{
	*channel = (struct cm_channel){ .daemon = daemon, .handlers = handlers };
	list_init(&channel->unbound_ports);
}

int cm_start(struct daemon *daemon)
{
	struct cm *cm = calloc(1, sizeof(*cm));

	if (!cm)
		return log_error(-ENOMEM, "cannot set up the RDMA CM");
	daemon->cm = cm;
	cm_guard_init(&cm->guard);
	init_channel(&cm->handshakes, daemon, &cm_handshake_handlers);
	init_channel(&cm->plain, daemon, &cm_plain_handlers);
	return cm_port_open(&cm->daemon_port, &cm->handshakes, DAEMON_PORT, NULL);
}

static void close_channel(struct cm_channel *channel)
{
	daemon_unwatch(channel->readable);
	if (channel->events)
		rdma_destroy_event_channel(channel->events);
}

void cm_stop(struct daemon *daemon)
{
	struct cm *cm = daemon->cm;

	if (!cm)
		return;
	cm_guard_clear(&cm->guard);
	cm_port_close(&cm->daemon_port);
	close_channel(&cm->handshakes);
	close_channel(&cm->plain);
	free(cm);
}
