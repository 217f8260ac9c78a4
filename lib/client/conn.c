/*
 * A connection's lifetime and state changes, and the public calls that connect, close and query it.
 */
#include "lib/client/conn.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/system.h"
#include "lib/client/agent.h"
#include "lib/client/error.h"
#include "lib/client/event.h"
#include "lib/client/group.h"
#include "lib/client/managed/managed.h"
#include "lib/client/watch.h"

/* For each state, the states that may follow it. */
static const bool transitions[RDMAC_CLOSED + 1][RDMAC_CLOSED + 1] = {
	[RDMAC_CONNECTING] = { [RDMAC_READY] = true, [RDMAC_CLOSED] = true },
	[RDMAC_READY] = { [RDMAC_RECOVERING] = true,
			  [RDMAC_CLOSING] = true,
			  [RDMAC_CLOSED] = true },
	[RDMAC_RECOVERING] = { [RDMAC_READY] = true, [RDMAC_CLOSED] = true },
	[RDMAC_CLOSING] = { [RDMAC_CLOSED] = true },
};

void conn_set_state(struct rdmac_conn *conn, enum rdmac_state state)
{
	assert(transitions[conn->state][state]);
	if (conn->state == RDMAC_RECOVERING)
		conn->down_time += system_now() - conn->down_since;
	else if (state == RDMAC_RECOVERING)
		conn->down_since = system_now();
	conn->state = state;
	conn->client->connecting -= conn->connecting;
	conn->connecting = false;
	conn->deadline = state == RDMAC_RECOVERING
				 ? options_deadline(&conn->options, RDMAC_OPT_GIVE_UP_MS)
				 : NEVER;
	conn_arm_timer(conn);
}

void conn_destroy(struct rdmac_conn *conn)
{
	assert(!conn->managed && list_empty(&conn->events));
	table_remove(&conn->client->conn_table, &conn->entry);
	timer_stop(&conn->timer);
	outage_end(conn);
	list_remove(&conn->node);
	list_remove(&conn->closing_node);
	list_remove(&conn->request_node);
	options_release(&conn->options);
	pthread_cond_destroy(&conn->changed);
	free(conn->closed_event);
	free(conn);
}

int conn_rename(struct rdmac_conn *conn, const struct end *end)
{
	struct table *table = &conn->client->conn_table;

	table_remove(table, &conn->entry);
	conn->end = *end;
	return table_add(table, &conn->entry, conn, &conn->end, sizeof(conn->end));
}

void conn_put(struct rdmac_conn *conn)
{
	if (!--conn->references)
		conn_destroy(conn);
}

int conn_new(struct rdmac *client, const struct end *end, const struct rdmac_options *options,
	     struct rdmac_conn **out)
{
	struct rdmac_conn *conn = calloc(1, sizeof(*conn));
	int error;

	if (!conn)
		return error_cannot(-ENOMEM, "create a connection");
	conn->client = client;
	conn->end = *end;
	conn->state = RDMAC_CONNECTING;
	conn->deadline = NEVER;
	conn->references = 2; /* one for the application, and one for conn_table */
	condition_init(&conn->changed);
	timer_init(&conn->timer, &client->deadlines, conn_on_timer, conn);
	outage_init(conn);
	list_init(&conn->node);
	list_init(&conn->closing_node);
	list_init(&conn->request_node);
	list_init(&conn->events);
	list_append(&client->conns, &conn->node);

	conn->closed_event = malloc(sizeof(*conn->closed_event));
	if (!conn->closed_event ||
	    table_add(&client->conn_table, &conn->entry, conn, &conn->end, sizeof(conn->end)))
		error = error_cannot(-ENOMEM, "create a connection");
	else
		error = options_hold(&conn->options, options, client);
	if (error)
		conn_destroy(conn);
	else
		*out = conn;
	return error;
}

void conn_abandon(struct rdmac_conn *conn, enum reason reason)
{
	conn->app_holds = false;
	list_remove(&conn->request_node);
	conn_close(conn, FAULT(reason));
	conn_send_close(conn);
	while (conn->in_command) /* the caller may free the group and the domain next */
		wait_on(WAIT_FOREVER, &conn->changed, &conn->client->lock);
	events_discard(conn);
	managed_free(conn);
	if (conn->options.group)
		group_forget(conn->options.group, conn);
	attention_remove(conn->client, &conn->closing_node);
	options_release(&conn->options);
	conn_put(conn);
}

struct fault_text conn_explain(const struct rdmac_conn *conn, const struct fault *fault)
{
	const char *option = fault_errno(fault) == -ERANGE ? conn->refused_option : NULL;
	struct fault_text out = fault_explain(fault);
	size_t used = strlen(out.text);

	if (option)
		snprintf(out.text + used, sizeof(out.text) - used, "; lower %s", option);
	else
		snprintf(out.text + used, sizeof(out.text) - used, "%s", library_keys_hint(conn));
	return out;
}

int conn_error(const struct rdmac_conn *conn)
{
	struct fault fault = conn->ending.reason ? conn->ending : FAULT(REASON_CLOSED);
	const char *lead = conn->end.role == ROLE_DIALLER ? "cannot connect to"
							  : "cannot accept a connection from";

	return error_set(fault_errno(&fault), "%s %s, port %u: %s",
			 conn_was_ready(conn) ? "no longer connected to" : lead, conn->host,
			 conn->port, conn_explain(conn, &fault).text);
}

int conn_fail_start(struct rdmac_conn *conn)
{
	int error = conn_error(conn);

	conn_abandon(conn, REASON_ABORTED);
	return error;
}

static int await_first_generation(struct rdmac_conn *conn)
{
	/* The caller has no handle yet, so no other thread may receive it in an event. */
	conn->app_holds = false;
	agent_flush(conn->client->agent);
	while (conn->state == RDMAC_CONNECTING) /* the connection has its own deadline */
		wait_on(WAIT_FOREVER, &conn->changed, &conn->client->lock);
	if (!conn_was_ready(conn))
		return conn_fail_start(conn);
	conn->app_holds = true;
	event_push(conn, RDMAC_EVENT_UP, FAULT(REASON_NONE), 0);
	if (conn->state == RDMAC_RECOVERING)
		event_push(conn, RDMAC_EVENT_DOWN, conn->last_error, 0);
	else if (conn->state == RDMAC_CLOSED)
		conn_announce_close(conn);
	return 0;
}

int conn_start(struct rdmac_conn *conn, bool waits, struct rdmac_conn **out)
{
	int error = conn->options.value[RDMAC_OPT_MANAGED] ? managed_new(conn) : 0;

	if (error) {
		conn_abandon(conn, REASON_ABORTED);
		return error;
	}
	conn->app_holds = conn->connecting = true;
	conn->client->connecting++;
	conn->deadline = options_deadline(&conn->options, RDMAC_OPT_TIMEOUT_MS);
	conn_arm_timer(conn);
	conn_register(conn);
	error = waits ? await_first_generation(conn) : 0;
	if (!error)
		*out = conn;
	return error;
}

static int connect_to(struct rdmac *client, const char *host, uint16_t port,
		      const struct rdmac_options *options, bool waits, struct rdmac_conn **out)
{
	struct end end = { .role = ROLE_DIALLER };
	struct rdmac_conn *conn;
	int error;

	if (!host || !out)
		return error_null("rdmac_connect");
	if (!host[0] || strlen(host) >= HOST_NAME_SIZE || !port)
		return error_set(
			-EINVAL,
			"rdmac_connect: the host must have 1 to %d bytes, and the port must not be 0",
			HOST_NAME_SIZE - 1);
	if (options && options->value[RDMAC_OPT_PLAIN] &&
	    options->data.size > PLAIN_CONNECT_DATA_MAX)
		return error_set(-EINVAL,
				 "a plain connect carries at most %d bytes of private data, not %u",
				 PLAIN_CONNECT_DATA_MAX, options->data.size);
	error = client_enter(client);
	if (error)
		return error;
	system_random(&end.id, sizeof(end.id));
	error = conn_new(client, &end, options, &conn);
	if (error)
		return client_leave(client, error);
	TEXT_COPY(conn->host, host);
	conn->port = port;
	return client_leave(client, conn_start(conn, waits, out));
}

int rdmac_connect(struct rdmac *client, const char *host, uint16_t port,
		  const struct rdmac_options *options, struct rdmac_conn **conn)
{
	return connect_to(client, host, port, options, true, conn);
}

int rdmac_connect_start(struct rdmac *client, const char *host, uint16_t port,
			const struct rdmac_options *options, struct rdmac_conn **conn)
{
	return connect_to(client, host, port, options, false, conn);
}

static int conn_enter(struct rdmac_conn *conn)
{
	return client_enter(conn ? conn->client : NULL);
}

static int raw_begin_close(struct rdmac_conn *conn)
{
	if (conn->state == RDMAC_READY) {
		if (conn->current->leases)
			return error_set(
				-EBUSY,
				"cannot disconnect while a lease is held: call rdmac_release() first");
		conn_set_state(conn, RDMAC_CLOSING);
		conn->current->stage = STAGE_CLOSING;
		list_remove(&conn->current->service_node);
		generation_post_own(conn->current, OWN_CLOSE_MARKER);
		watch_generation(conn->current,
				 options_deadline(&conn->options, RDMAC_OPT_LINGER_MS));
		pthread_cond_broadcast(&conn->changed);
	} else if (conn->state != RDMAC_CLOSING) {
		/* With no QP there are no sends to wait for: a fault has flushed them all. */
		conn_close(conn, FAULT(REASON_CLOSED));
	}
	return 0;
}

static int disconnect(struct rdmac_conn *conn, int timeout_ms)
{
	struct wait wait = wait_begin(timeout_ms);
	const struct managed *managed = conn->managed;

	if (managed)
		managed_begin_close(conn);
	else if (raw_begin_close(conn))
		return -EBUSY;
	while (managed ? !managed->replay_queue.finished : conn->state == RDMAC_CLOSING)
		if (!wait_on(&wait, &conn->changed, &conn->client->lock))
			return error_set(
				-EINPROGRESS,
				"the sends have not completed yet: RDMAC_EVENT_CLOSED will follow");
	if (conn->ending.reason != REASON_CLOSED)
		return conn_error(conn);
	if (managed && managed->incomplete)
		return error_set(-ECONNABORTED,
				 "the peer closed the connection before all sends had completed");
	return 0;
}

int rdmac_disconnect(struct rdmac_conn *conn, int timeout_ms)
{
	int error = conn_enter(conn);

	return error ? error : client_leave(conn->client, disconnect(conn, timeout_ms));
}

int rdmac_abort(struct rdmac_conn *conn)
{
	int error = conn_enter(conn);

	if (error)
		return error;
	conn_close(conn, FAULT(REASON_ABORTED));
	return client_leave(conn->client, 0);
}

void rdmac_conn_free(struct rdmac_conn *conn)
{
	struct rdmac *client = conn ? conn->client : NULL;

	if (!conn || client_enter(client))
		return;
	conn_abandon(conn, REASON_ABORTED);
	client_leave(client, 0);
}

enum rdmac_state conn_public_state(const struct rdmac_conn *conn)
{
	bool closing = conn->managed && conn->managed->closing && conn->state != RDMAC_CLOSED;

	return closing ? RDMAC_CLOSING : conn->state;
}

enum rdmac_state rdmac_conn_state(struct rdmac_conn *conn)
{
	if (conn_enter(conn))
		return RDMAC_CLOSED;
	return client_leave(conn->client, conn_public_state(conn));
}

int rdmac_conn_id(struct rdmac_conn *conn, char id[RDMAC_ID_SIZE])
{
	int error = id ? conn_enter(conn) : ERROR_NULL();

	if (error)
		return error;
	text_copy(id, RDMAC_ID_SIZE, id_format(&conn->end.id).text);
	return client_leave(conn->client, 0);
}

const char *rdmac_conn_peer(struct rdmac_conn *conn)
{
	return conn ? conn->host : NULL;
}

int rdmac_conn_private_data(struct rdmac_conn *conn, void *buffer, size_t size)
{
	int error;

	if (size && !buffer)
		return ERROR_NULL();
	error = conn_enter(conn);
	if (error)
		return error;
	if (size)
		memcpy(buffer, conn->peer_data.bytes, MIN(size, conn->peer_data.size));
	return client_leave(conn->client, conn->peer_data.size);
}

void rdmac_conn_set_context(struct rdmac_conn *conn, void *context)
{
	if (conn)
		conn->context = context;
}

void *rdmac_conn_context(struct rdmac_conn *conn)
{
	return conn ? conn->context : NULL;
}
