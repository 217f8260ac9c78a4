/* A client's life: its hello, its messages, and what happens when its socket closes. */
#include "daemon/core/registration.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/core/common/io.h"
#include "daemon/core/connection/adoption.h"
#include "daemon/core/connection/blocking.h"
#include "daemon/core/connection/dispatch.h"
#include "daemon/core/connection/host_lookup.h"
#include "daemon/core/connection/listener.h"
#include "daemon/core/connection/machine.h"
#include "daemon/core/connection/renames.h"
#include "daemon/core/fairness/quota.h"
#include "daemon/core/rail_selection.h"

#define UNKNOWN_UID UINT32_MAX

static void close_socket(struct client *client)
{
	if (client->io)
		io_client_close(client);
	client->io = NULL;
	client->synced = client->slow = false;
}

void client_free(struct client *client)
{
	list_each(listener, &client->listeners, struct listener, node)
		listener_free(listener);
	close_socket(client);
	timer_stop(&client->timer);
	timer_stop(&client->nudge);
	list_remove(&client->node);
	client->core->client_count -= client->said_hello;
	client->core->unrecorded_count -= client->unrecorded;
	--*(client->said_hello ? &client->user->clients : &client->user->callers);
	renames_forget_client(client);
	user_put(client->user);
	free(client);
}

static void disown(struct connection *conn, enum reason reason)
{
	connection_handle(conn, EVENT_LIBRARY_GONE, &(struct conn_event){ .fault = FAULT(reason) });
}

static void tell_connections(struct client *client, enum conn_event_type type)
{
	list_each(conn, &client->connections, struct connection, client_node)
		connection_handle(conn, type, NULL);
}

static void client_end(struct client *client, enum reason reason)
{
	close_socket(client);
	list_each(conn, &client->connections, struct connection, client_node)
		disown(conn, reason);
	list_each(listener, &client->listeners, struct listener, node)
		listener_close(listener);
	client_free(client);
}

static void refuse(struct client *client, struct fault fault)
{
	client_send(client, &(struct broker_message){ .type = BROKER_BYE, .fault = fault });
	client_end(client, fault.reason);
}

static void on_timer(void *owner)
{
	struct client *client = owner;
	bool holds_something = client->unrecorded || !list_empty(&client->connections) ||
			       !list_empty(&client->listeners);

	if (client->io)
		client_end(client, REASON_PROTOCOL); /* no hello */
	else if (holds_something && io_client_alive(client->core, &client->identity))
		timer_start(&client->timer, LIVENESS_INTERVAL);
	else
		client_end(client, REASON_EXITED);
}

void client_lost(struct client *client)
{
	close_socket(client);
	if (!client->said_hello || !io_client_alive(client->core, &client->identity)) {
		client_end(client, REASON_EXITED);
		return;
	}
	tell_connections(client, EVENT_LIBRARY_SOCKET_LOST);
	list_each(listener, &client->listeners, struct listener, node)
		listener->claimed = false;
	/* Most often the process is part-way through exiting, so look again soon. */
	timer_start(&client->timer, LIVENESS_INTERVAL / 10);
}

static struct client *client_new(struct core *core, const struct identity *identity)
{
	struct client *client = calloc(1, sizeof(*client));

	if (!client)
		return NULL;
	client->user = user_get(core, identity->uid);
	if (!client->user) {
		free(client);
		return NULL;
	}
	client->user->callers++;
	client->core = core;
	client->identity = *identity;
	list_init(&client->node);
	list_init(&client->connections);
	list_init(&client->listeners);
	list_init(&client->device_aliases);
	list_append(&core->clients, &client->node);
	timer_init(&client->timer, &core->timers, on_timer, client);
	timer_init(&client->nudge, &core->timers, blocking_on_nudge_timer, client);
	return client;
}

static void count_as_client(struct client *client)
{
	client->said_hello = true;
	client->user->callers--;
	client->user->clients++;
	client->core->client_count++;
}

/* A process may change its uid, so the uid is compared only if the kernel gave no pid. */
static bool is_same_library(const struct identity *a, const struct identity *b)
{
	return a->token == b->token && a->pid == b->pid && a->start_time == b->start_time &&
	       (a->pid || a->uid == b->uid);
}

static struct client *client_find(struct core *core, const struct identity *identity)
{
	list_each(client, &core->clients, struct client, node)
		if (client->said_hello && is_same_library(&client->identity, identity))
			return client;
	return NULL;
}

struct client *client_expect(struct core *core, const struct identity *identity)
{
	struct client *client = client_find(core, identity);

	if (client)
		return client;
	client = client_new(core, identity);
	if (client) {
		count_as_client(client);
		timer_kick(&client->timer);
	}
	return client;
}

int client_expect_unrecorded(struct core *core, uint64_t token)
{
	struct client *client;

	if (core->unrecorded_count >= CLIENTS_MAX)
		return -ENOSPC;
	client = client_new(core, &(struct identity){ .uid = UNKNOWN_UID, .token = token });
	if (!client)
		return -ENOMEM;
	client->unrecorded = true;
	core->unrecorded_count++;
	timer_kick(&client->timer);
	return 0;
}

static void forget_unrecorded(struct core *core, uint64_t token)
{
	if (!core->unrecorded_count)
		return;
	list_each(client, &core->clients, struct client, node)
		if (client->unrecorded && client->identity.token == token)
			client_free(client);
}

struct client *client_accept(struct core *core, void *io, const struct identity *identity)
{
	struct client *client = client_new(core, identity);

	if (client) {
		client->io = io;
		timer_start(&client->timer, HELLO_TIMEOUT);
	}
	return client;
}

/* A library stays with the user that opened it, as it would have if its socket had lasted. */
static void take_user(struct client *client, const struct client *earlier)
{
	client->user->callers--;
	user_put(client->user);
	client->user = user_hold(earlier->user);
	client->user->callers++;
	client->identity.uid = earlier->identity.uid;
}

static void take_over(struct client *client, struct client *earlier)
{
	take_user(client, earlier);
	tell_connections(earlier, EVENT_LIBRARY_SOCKET_LOST);
	blocking_hear_client(earlier);
	list_each(conn, &earlier->connections, struct connection, client_node) {
		conn->client = client;
		TEXT_COPY(conn->process, client->process);
	}
	list_each(listener, &earlier->listeners, struct listener, node) {
		listener->client = client;
		listener->claimed = false;
	}
	list_move_all(&client->connections, &earlier->connections);
	list_move_all(&client->listeners, &earlier->listeners);
	blocking_watch_client(client);
	client_free(earlier);
}

static struct fault admit(struct client *client)
{
	/* A library's abstract socket name is visible only in its own network namespace. */
	if (client->maybe_foreign && !io_client_alive(client->core, &client->identity))
		return FAULT(REASON_NAMESPACE);
	return quota_check_client(client->user);
}

static void on_hello(struct client *client, const struct broker_message *hello)
{
	uint16_t version = MIN(hello->version_max, BROKER_VERSION_MAX);
	struct fault refusal = FAULT(REASON_NONE);
	struct client *earlier;

	client->identity.token = hello->token;
	client->features = hello->features;
	earlier = client_find(client->core, &client->identity);
	if (version < MAX(hello->version_min, BROKER_VERSION_MIN))
		refusal = FAULT(REASON_INCOMPATIBLE);
	else if (earlier)
		take_over(client, earlier);
	else
		refusal = admit(client);
	if (refusal.reason) {
		refuse(client, refusal);
		return;
	}
	count_as_client(client);
	timer_stop(&client->timer);
	client_send(client,
		    &(struct broker_message){ .type = BROKER_WELCOME,
					      .version_min = version,
					      .version_max = version,
					      .features = BROKER_FEATURES,
					      .excluded = rails_excluded_devices(client->core) });
}

/* The library has described all that it holds, so it no longer has the rest. */
static void on_synced(struct client *client)
{
	client->synced = true;
	forget_unrecorded(client->core, client->identity.token);
	list_each(conn, &client->connections, struct connection, client_node)
		if (connection_is(conn, IN(CONN_UNCLAIMED) | IN(CONN_CLOSED)) &&
		    !adoption_awaits_library(conn))
			disown(conn, REASON_ABORTED);
	list_each(listener, &client->listeners, struct listener, node)
		if (!listener->claimed)
			listener_close(listener);
}

void client_receive(struct client *client, const void *bytes, size_t size)
{
	struct broker_message message;

	if (broker_decode(&message, bytes, size) < 0 || message.type >= BROKER_WELCOME ||
	    (message.type == BROKER_HELLO) == client->said_hello) {
		refuse(client, FAULT(REASON_PROTOCOL));
		return;
	}
	blocking_hear_client(client);
	if (client->slow) {
		client->slow = false;
		tell_connections(client, EVENT_REVIEW);
	}

	switch (message.type) {
	case BROKER_HELLO:
		on_hello(client, &message);
		break;
	case BROKER_SYNCED:
		on_synced(client);
		break;
	case BROKER_AWAKE:
		break;
	case BROKER_RESOLVED:
		host_lookup_take_answer(client, &message);
		break;
	case BROKER_LISTEN:
		listener_open(client, &message);
		break;
	case BROKER_UNLISTEN:
		listener_close(listener_of_client(client, &message.end.id));
		break;
	case BROKER_CONNECTION:
		renames_import(client, &message);
		rails_require(client->core, &message.binding);
		dispatch_from_library(client, &message);
		break;
	default:
		dispatch_from_library(client, &message);
	}
}
