/* Listening, and taking, accepting and rejecting connection requests. */
#include "lib/client/listener.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/system.h"
#include "lib/client/conn.h"
#include "lib/client/error.h"
#include "lib/client/group.h"
#include "lib/client/watch.h"

#define LISTEN_RETRY_TIME (1 * SECOND)

struct rdmac_request {
	struct rdmac_conn conn;
};

static void send_to_daemon(struct rdmac_listener *listener, enum broker_type type)
{
	daemon_send(listener->client,
		    &(struct broker_message){ .type = type,
					      .end.id = listener->id,
					      .port = listener->port,
					      .backlog = listener->options.value[RDMAC_OPT_BACKLOG],
					      .params = options_conn_params(&listener->options) });
}

void listener_register(struct rdmac_listener *listener)
{
	listener->retry_until = system_now() + LISTEN_RETRY_TIME;
	if (!listener->failure.reason)
		send_to_daemon(listener, BROKER_LISTEN);
}

static void changed(struct rdmac_listener *listener)
{
	notifier_set(&listener->notifier,
		     listener->failure.reason || !list_empty(&listener->requests));
	pthread_cond_broadcast(&listener->client->changed);
}

static void on_deadline(void *owner)
{
	struct rdmac_listener *listener = owner;

	listener->failure = client_daemon_fault(listener->client);
	send_to_daemon(listener, BROKER_UNLISTEN);
	changed(listener);
}

static int listener_error(const struct rdmac_listener *listener)
{
	return error_set(fault_errno(&listener->failure), "cannot listen on port %u: %s",
			 listener->port, fault_describe(&listener->failure).text);
}

static struct rdmac_listener *listener_find(struct rdmac *client, const struct id *id)
{
	struct rdmac_listener *listener = table_find(&client->listener_table, id, sizeof(*id));

	return listener && !listener->failure.reason ? listener : NULL;
}

/*
 * The daemon's backlog counts only live requests, so those that the dialler withdrew are freed
 * here.
 */
static void drop_withdrawn(struct rdmac_listener *listener)
{
	struct rdmac_conn *conn;

	while ((conn = list_first(&listener->requests, struct rdmac_conn, request_node)) &&
	       conn->state == RDMAC_CLOSED)
		conn_abandon(conn, REASON_NONE);
}

static void on_request(struct rdmac *client, const struct broker_message *message)
{
	struct rdmac_listener *listener = listener_find(client, &message->listener);
	struct rdmac_conn *conn;

	if (table_find(&client->conn_table, &message->end, sizeof(message->end)))
		return;
	if (!listener || conn_new(client, &message->end, &listener->options, &conn)) {
		daemon_send(client, &(struct broker_message){
					    .type = BROKER_CLOSE,
					    .end = message->end,
					    .fault = listener ? FAULT_CODE(REASON_QP_FAILED, ENOMEM)
							      : FAULT(REASON_NO_LISTENER) });
		return;
	}
	conn->registered = true;
	conn->listener = listener->id;
	conn->port = listener->port;
	conn->binding = message->binding;
	conn->peer_data = message->data;
	TEXT_COPY(conn->host, address_format(&conn->binding.remote).text);
	drop_withdrawn(listener);
	list_append(&listener->requests, &conn->request_node);
	changed(listener);
}

void listeners_on_message(struct rdmac *client, const struct broker_message *message)
{
	struct rdmac_listener *listener;

	if (message->type == BROKER_REQUEST) {
		on_request(client, message);
		return;
	}
	listener = listener_find(client, &message->end.id);
	if (!listener)
		return;
	if (message->unsure && system_now() < listener->retry_until) {
		send_to_daemon(listener, BROKER_LISTEN);
		return;
	}
	timer_stop(&listener->deadline);
	listener->failure = message->fault;
	listener->bound = !message->fault.reason;
	if (listener->bound)
		listener->port = message->port;
	changed(listener);
}

void listener_destroy(struct rdmac_listener *listener)
{
	list_each(conn, &listener->requests, struct rdmac_conn, request_node)
		conn_abandon(conn, REASON_NO_LISTENER);
	send_to_daemon(listener, BROKER_UNLISTEN);
	options_release(&listener->options);
	notifier_close(&listener->notifier);
	timer_stop(&listener->deadline);
	table_remove(&listener->client->listener_table, &listener->entry);
	list_remove(&listener->node);
	free(listener);
}

static int listen_on(struct rdmac *client, uint16_t port, const struct rdmac_options *options,
		     bool waits, struct rdmac_listener **out)
{
	struct rdmac_listener *listener = calloc(1, sizeof(*listener));
	int error;

	if (!listener)
		return error_cannot(-ENOMEM, "create a listener");
	system_random(&listener->id, sizeof(listener->id));
	if (table_add(&client->listener_table, &listener->entry, listener, &listener->id,
		      sizeof(listener->id)))
		error = error_cannot(-ENOMEM, "create a listener");
	else
		error = options_hold(&listener->options, options, client);
	if (error) {
		table_remove(&client->listener_table, &listener->entry);
		free(listener);
		return error;
	}
	listener->client = client;
	listener->port = port;
	timer_init(&listener->deadline, &client->deadlines, on_deadline, listener);
	list_init(&listener->node);
	list_init(&listener->requests);
	list_append(&client->listeners, &listener->node);
	watch_deadline(client, &listener->deadline,
		       options_deadline(&listener->options, RDMAC_OPT_TIMEOUT_MS));
	listener_register(listener);

	while (waits && !listener->bound && !listener->failure.reason)
		wait_on(WAIT_FOREVER, &client->changed, &client->lock); /* until its deadline */
	if (listener->failure.reason) {
		error = listener_error(listener);
		listener_destroy(listener);
		return error;
	}
	*out = listener;
	return 0;
}

static int listen_locked(struct rdmac *client, uint16_t port, const struct rdmac_options *options,
			 bool waits, struct rdmac_listener **listener)
{
	int error;

	if (!listener)
		return error_null("rdmac_listen");
	error = client_enter(client);
	return error ? error
		     : client_leave(client, listen_on(client, port, options, waits, listener));
}

int rdmac_listen(struct rdmac *client, uint16_t port, const struct rdmac_options *options,
		 struct rdmac_listener **listener)
{
	return listen_locked(client, port, options, true, listener);
}

int rdmac_listen_start(struct rdmac *client, uint16_t port, const struct rdmac_options *options,
		       struct rdmac_listener **listener)
{
	return listen_locked(client, port, options, false, listener);
}

static int listener_enter(struct rdmac_listener *listener)
{
	return client_enter(listener ? listener->client : NULL);
}

void rdmac_listener_free(struct rdmac_listener *listener)
{
	struct rdmac *client = listener ? listener->client : NULL;

	if (!listener || client_enter(client))
		return;
	listener_destroy(listener);
	client_leave(client, 0);
}

uint16_t rdmac_listener_port(struct rdmac_listener *listener)
{
	return listener_enter(listener) ? 0 : client_leave(listener->client, listener->port);
}

int rdmac_listener_fd(struct rdmac_listener *listener)
{
	int error = listener_enter(listener);

	return error ? error : client_leave(listener->client, notifier_fd(&listener->notifier));
}

static int next_request(struct rdmac_listener *listener, int timeout_ms,
			struct rdmac_request **request)
{
	struct wait wait = wait_begin(timeout_ms);
	struct rdmac_conn *conn;

	do {
		drop_withdrawn(listener);
		conn = list_pop(&listener->requests, struct rdmac_conn, request_node);
		notifier_set(&listener->notifier,
			     listener->failure.reason || !list_empty(&listener->requests));
		if (conn) {
			*request = owner_of(conn, struct rdmac_request, conn);
			return 0;
		}
		if (listener->failure.reason)
			return listener_error(listener);
	} while (wait_on(&wait, &listener->client->changed, &listener->client->lock));
	return wait_expired(&wait, "connection request arrived");
}

int rdmac_next_request(struct rdmac_listener *listener, int timeout_ms,
		       struct rdmac_request **request)
{
	int error = request ? listener_enter(listener) : ERROR_NULL();

	return error ? error
		     : client_leave(listener->client, next_request(listener, timeout_ms, request));
}

const char *rdmac_request_peer(struct rdmac_request *request)
{
	return request ? request->conn.host : NULL;
}

int rdmac_request_managed(struct rdmac_request *request)
{
	return request && request->conn.binding.mode == MODE_MANAGED;
}

const void *rdmac_request_private_data(struct rdmac_request *request, size_t *size)
{
	if (size)
		*size = request ? request->conn.peer_data.size : 0;
	return request ? request->conn.peer_data.bytes : NULL;
}

/*
 * An accept's options replace the listener's, with two exceptions. The listener decides whether the
 * peer is plain. And the listener's domain isolates the peer, so the connection leaves it only for
 * a domain that the application has named.
 */
static int replace_options(struct rdmac_conn *conn, struct rdmac_options options)
{
	const struct rdmac_group *group = options.group;
	struct rdmac_options held;
	int error;

	if (!options.domain && !group)
		options.domain = conn->options.domain;
	else if (!options.domain && !group->domain_named &&
		 conn->options.domain != conn->client->default_domain)
		return error_set(
			-EINVAL,
			"the group is in the default domain and the listener is not: make the group in the listener's domain, or name the default domain in the accept's options");
	error = options_hold(&held, &options, conn->client);
	if (error)
		return error;
	held.value[RDMAC_OPT_PLAIN] = conn->options.value[RDMAC_OPT_PLAIN];
	options_release(&conn->options);
	conn->options = held;
	return 0;
}

static int accept_conn(struct rdmac_conn *conn, const struct rdmac_options *options, bool waits,
		       struct rdmac_conn **out)
{
	int error = options ? replace_options(conn, *options) : 0;

	if (error)
		return error;
	if (options_conn_params(&conn->options).mode != conn->binding.mode)
		conn_close(conn, FAULT(REASON_WRONG_MODE));
	if (conn->state == RDMAC_CLOSED)
		return conn_fail_start(conn);
	conn->accepted = true;
	return conn_start(conn, waits, out);
}

static int accept_locked(struct rdmac_request *request, const struct rdmac_options *options,
			 bool waits, struct rdmac_conn **conn)
{
	struct rdmac *client;
	int error;

	if (!request || !conn)
		return error_null("rdmac_accept");
	client = request->conn.client;
	error = client_enter(client);
	return error ? error
		     : client_leave(client, accept_conn(&request->conn, options, waits, conn));
}

int rdmac_accept(struct rdmac_request *request, const struct rdmac_options *options,
		 struct rdmac_conn **conn)
{
	return accept_locked(request, options, true, conn);
}

int rdmac_accept_start(struct rdmac_request *request, const struct rdmac_options *options,
		       struct rdmac_conn **conn)
{
	return accept_locked(request, options, false, conn);
}

int rdmac_reject(struct rdmac_request *request, const void *private_data, size_t size)
{
	struct rdmac *client;
	int error;

	if (!request)
		return ERROR_NULL();
	client = request->conn.client;
	error = client_enter(client);
	if (error)
		return error;
	if (request->conn.options.value[RDMAC_OPT_PLAIN] && size > PLAIN_REJECT_DATA_MAX)
		error = error_set(
			-EINVAL, "a plain reject carries at most %d bytes of private data, not %zu",
			PLAIN_REJECT_DATA_MAX, size);
	else
		error = private_data_set(&request->conn.options.data, private_data, size);
	if (!error)
		conn_abandon(&request->conn, REASON_REJECTED);
	return client_leave(client, error);
}
