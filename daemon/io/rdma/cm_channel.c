/* The CM's event channels. cm.h has the design. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/io/rdma/cm.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"

#define EVENTS_PER_TURN 64

static void on_request(struct cm_channel *channel, const struct rdma_cm_event *event)
{
	struct cm_id *cm_id;

	/* librdmacm finds no context for a device whose node GUID is 0. */
	if (!event->id->verbs) {
		rdma_destroy_id(event->id);
		return;
	}
	cm_id = cm_id_new(channel);
	if (cm_id) {
		cm_id->id = event->id;
		cm_id->passive = cm_id->known_to_peer = true;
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
		/* Only a listener on one address gets other events than requests. It has no owner.
		 */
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
	cm_daemon_port_follow_rails(cm, &daemon->core->inventory);
	/* librdmacm closes a removed device only when it is asked to list the devices. */
	contexts = changed && cm->handshakes.events ? rdma_get_devices(NULL) : NULL;
	if (any) {
		error = open_channel(&cm->handshakes) ?: open_channel(&cm->plain) ?: open_channel(&cm->queries);
		cm_ports_bind(&cm->plain);
		cm_ports_bind(&cm->handshakes);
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
	list_init(&cm->rail_ports);
	list_init(&cm->routes.waiting);
	list_init(&cm->routes.queries);
	list_init(&cm->routes.batch);
	init_channel(&cm->handshakes, daemon, &cm_handshake_handlers);
	init_channel(&cm->plain, daemon, &cm_plain_handlers);
	init_channel(&cm->queries, daemon, &cm_query_handlers);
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
	cm_daemon_port_close(cm);
	if (cm->routes.running)
		return; /* the thread uses the channels until the process ends */
	close_channel(&cm->handshakes);
	close_channel(&cm->plain);
	close_channel(&cm->queries);
	free(cm);
}
