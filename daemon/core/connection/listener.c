/* Binds ports for applications, and keeps them in the state file. */
#include "daemon/core/connection/listener.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/core/common/io.h"
#include "daemon/core/connection/connection.h"
#include "daemon/core/fairness/quota.h"

#define CHOSEN_PORT_FIRST 49152
#define CHOSEN_PORTS 16384
/* Other programs hold ports of the CM too. */
#define CM_PORT_TRIES 64

struct listener *listener_find(struct core *core, struct port_key key)
{
	return table_find(&core->listener_table, &key, sizeof(key));
}

struct listener *listener_of_client(struct client *client, const struct id *id)
{
	list_each(listener, &client->listeners, struct listener, node)
		if (id_equal(&listener->id, id))
			return listener;
	return NULL;
}

static struct listener *listener_new(struct client *client, const struct id *id,
				     struct port_key key)
{
	struct listener *listener = calloc(1, sizeof(*listener));

	if (!listener)
		return NULL;
	listener->key = key;
	if (table_add(&client->core->listener_table, &listener->entry, listener, &listener->key,
		      sizeof(listener->key))) {
		free(listener);
		return NULL;
	}
	listener->client = client;
	listener->id = *id;
	listener->slot = NO_SLOT;
	list_init(&listener->node);
	list_init(&listener->pending);
	list_append(&client->listeners, &listener->node);
	client->user->listeners++;
	return listener;
}

void listener_free(struct listener *listener)
{
	list_each(conn, &listener->pending, struct connection, waiting_node)
		connection_leave_backlog(conn);
	if (listener->cm_port)
		io_plain_unlisten(listener->cm_port);
	table_remove(&listener->client->core->listener_table, &listener->entry);
	list_remove(&listener->node);
	listener->client->user->listeners--;
	free(listener);
}

void listener_close(struct listener *listener)
{
	if (!listener)
		return;
	io_state_file_erase(listener->client->core, &listener->slot);
	listener_free(listener);
}

static struct fault bind_cm_port(struct listener *listener)
{
	int error = listener->key.plain && !listener->cm_port
			    ? io_plain_listen(listener, &listener->cm_port)
			    : 0;

	if (error == -EADDRINUSE)
		return FAULT(REASON_PORT_IN_USE);
	return error ? FAULT_CODE(REASON_SYSTEM, -error) : FAULT(REASON_NONE);
}

int listener_restore(struct client *client, int slot, const struct record *record)
{
	struct port_key key = { record->port, record->binding.method == METHOD_PLAIN };
	struct listener *listener;

	if (listener_find(client->core, key))
		return -EEXIST;
	listener = listener_new(client, &record->end.id, key);
	if (!listener)
		return -ENOMEM;
	listener->slot = slot;
	bind_cm_port(listener); /* it is tried again, and answered, when the library returns */
	return 0;
}

/* Returns a taken port when there is no free one. */
static uint16_t choose_port(struct core *core, bool plain)
{
	unsigned int start = core_token(core) % CHOSEN_PORTS;
	uint16_t port = 0;

	for (unsigned int i = 0; i < CHOSEN_PORTS; i++) {
		port = CHOSEN_PORT_FIRST + (start + i) % CHOSEN_PORTS;
		if (!listener_find(core, (struct port_key){ port, plain }))
			break;
	}
	return port;
}

static struct fault bind_port(struct client *client, const struct broker_message *message,
			      struct listener **out)
{
	struct core *core = client->core;
	bool plain = message->params.plain;
	uint16_t port = message->port ? message->port : choose_port(core, plain);
	struct port_key key = { port, plain };
	struct listener *holder = listener_find(core, key);
	struct record record = { .type = RECORD_LISTENER,
				 .owner = client->identity,
				 .end = message->end,
				 .port = port,
				 .binding.method = plain ? METHOD_PLAIN : METHOD_CM };
	struct fault refusal;

	if (port < PRIVILEGED_PORTS && client->identity.uid != 0)
		return FAULT(REASON_PORT_DENIED);
	/* A server that is restarted at once must not be refused because of its old process. */
	if (holder && io_client_alive(core, &holder->client->identity))
		return FAULT(REASON_PORT_IN_USE);
	listener_close(holder);
	refusal = quota_check_listener(client->user);
	if (refusal.reason)
		return refusal;
	*out = listener_new(client, &message->end.id, key);
	if (!*out)
		return FAULT_NO_MEMORY;
	io_state_file_write(core, &(*out)->slot, &record);
	return FAULT(REASON_NONE);
}

static struct fault open_once(struct client *client, const struct broker_message *message,
			      struct listener **listener)
{
	struct fault fault = *listener ? FAULT(REASON_NONE) : bind_port(client, message, listener);

	if (*listener)
		fault = bind_cm_port(*listener);
	if (fault.reason) {
		listener_close(*listener);
		*listener = NULL;
	}
	return fault;
}

/* Sockets are read in no set order, so a listen can overtake the holder's earlier unlisten. */
static bool holder_has_unread_messages(const struct client *asker, struct port_key key)
{
	const struct listener *holder = listener_find(asker->core, key);

	return holder && holder->client != asker && holder->client->io &&
	       io_client_has_unread_input(holder->client);
}

void listener_open(struct client *client, const struct broker_message *message)
{
	struct listener *listener = listener_of_client(client, &message->end.id);
	struct broker_message reply = { .type = BROKER_LISTENING, .end = message->end };
	unsigned int tries = message->port || !message->params.plain ? 1 : CM_PORT_TRIES;

	if (message->params.mode == MODE_ADOPTED) {
		reply.fault = FAULT(REASON_PROTOCOL);
		client_send(client, &reply);
		return;
	}
	do
		reply.fault = open_once(client, message, &listener);
	while (reply.fault.reason == REASON_PORT_IN_USE && --tries);
	if (listener) {
		listener->claimed = true;
		listener->backlog = MIN(message->backlog, BACKLOG_MAX);
		listener->source = message->params.source;
		reply.port = listener->key.port;
	} else if (reply.fault.reason == REASON_PORT_IN_USE) {
		reply.unsure = holder_has_unread_messages(
			client, (struct port_key){ message->port, message->params.plain });
	}
	client_send(client, &reply);
}
