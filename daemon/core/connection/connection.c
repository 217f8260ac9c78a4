/* A connection's memory, and its place in the lists and counts of the objects that it uses. */
#include "daemon/core/connection/connection.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "daemon/core/common/io.h"
#include "daemon/core/connection/adoption.h"
#include "daemon/core/connection/blocking.h"
#include "daemon/core/connection/handlers.h"
#include "daemon/core/connection/listener.h"
#include "lib/base/system.h"

struct connection *connection_find(struct core *core, const struct end *end)
{
	return table_find(&core->connection_table, end, sizeof(*end));
}

int connection_change_id(struct connection *conn, const struct id *id)
{
	struct table *table = &conn->core->connection_table;
	struct id old = conn->end.id;
	int error;

	table_remove(table, &conn->entry);
	conn->end.id = *id;
	error = table_add(table, &conn->entry, conn, &conn->end, sizeof(conn->end));
	if (error)
		conn->end.id = old;
	return error;
}

void connection_tell_library(struct connection *conn, struct broker_message message)
{
	message.end = conn->end;
	client_send(conn->client, &message);
}

void connection_notice(struct connection *conn, int type, struct fault fault)
{
	io_notice(conn->core, &(struct notice){ .type = type, .connection = conn, .fault = fault });
}

void connection_save(struct connection *conn)
{
	struct record record = {
		.type = RECORD_CONNECTION,
		.owner = conn->owner,
		.end = conn->end,
		.port = conn->port,
		.binding = conn->binding,
		.ending = conn->ending,
		.rx_state = conn->rx_state,
	};

	if (conn->peer)
		record.peer_machine = conn->peer->machine;
	if (conn->adoption)
		record.announced = conn->adoption->announced.id;
	io_state_file_write(conn->core, &conn->slot, &record);
}

static void count(struct holdings *held, const struct connection *conn, int by)
{
	*(conn->state == CONN_CLOSED ? &held->closed : &held->open) += by;
	held->pending += conn->listener ? by : 0;
}

/* Call it with -1 before a change of anything that it reads, and with 1 afterwards. */
void connection_charge(struct connection *conn, int by)
{
	count(&conn->user->held, conn, by);
	if (conn->peer && !connection_is_dialler(conn)) {
		count(&conn->peer->usage.held, conn, by);
		count(&conn->limit->held, conn, by);
	}
}

int connection_set_peer(struct connection *conn, struct peer *peer)
{
	struct user_peer_limit *limit =
		peer ? user_peer_limit_get(&peer->usage, conn->user, &pacing_ops) : NULL;

	connection_charge(conn, -1);
	list_remove(&conn->sync.credit_node);
	list_remove(&conn->peer_node);
	user_peer_limit_put(conn->limit);
	conn->limit = limit;
	conn->peer = limit ? peer : NULL;
	connection_charge(conn, 1);
	if (!limit)
		return peer ? -ENOMEM : 0;
	list_append(&peer->connections, &conn->peer_node);
	conn->binding.boot = peer->boot;
	TEXT_COPY(conn->binding.node, peer->name);
	return 0;
}

void connection_set_path(struct connection *conn, struct path *path)
{
	if (path == conn->path)
		return;
	assert(!conn->handshake); /* it is counted on its path */
	conn->path = path;
	if (!conn->listener)
		list_remove(&conn->waiting_node);
	list_remove(&conn->path_node);
	if (!path)
		return;
	list_append(&path->connections, &conn->path_node);
	path_note_traffic(path);
}

void connection_join_backlog(struct connection *conn, struct listener *listener)
{
	connection_enter(conn, CONN_PENDING);
	if (!listener)
		return;
	connection_charge(conn, -1);
	conn->listener = listener;
	connection_charge(conn, 1);
	listener->pending_count++;
	list_append(&listener->pending, &conn->waiting_node);
}

void connection_leave_backlog(struct connection *conn)
{
	if (!conn->listener)
		return;
	conn->listener->pending_count--;
	connection_charge(conn, -1);
	conn->listener = NULL;
	connection_charge(conn, 1);
	list_remove(&conn->waiting_node);
}

struct fault connection_obstacle(const struct connection *conn)
{
	if (conn->state == CONN_LOOKING_UP)
		return peer_lookup_obstacle(conn->waiter.peer_lookup);
	if (conn->state == CONN_UNMATCHED)
		return matching_obstacle(conn);
	if (conn->state == CONN_UNCLAIMED || (conn->client && conn->client->slow))
		return FAULT(REASON_APPLICATION_SLOW);
	return conn->state == CONN_PENDING ? FAULT(REASON_NOT_ACCEPTED) : conn->ops->obstacle(conn);
}

void connection_stop(struct connection *conn)
{
	conn->ops->stop(conn);
	adoption_withdraw_claim(conn);
	connection_leave_backlog(conn);
	list_remove(&conn->waiting_node);
	timer_stop(&conn->retry);
	timer_stop(&conn->deadline);
}

void connection_free(struct connection *conn)
{
	connection_stop(conn);
	table_remove(&conn->core->connection_table, &conn->entry);
	list_remove(&conn->node);
	list_remove(&conn->client_node);
	connection_set_peer(conn, NULL);
	connection_charge(conn, -1);
	user_put(conn->user);
	conn->core->connection_count--;
	adoption_free(conn);
	free(conn->plain);
	free(conn);
}

static void on_retry(void *conn)
{
	connection_handle(conn, EVENT_RETRY, NULL);
}

static void on_deadline(void *conn)
{
	connection_handle(conn, EVENT_DEADLINE, NULL);
}

struct connection *connection_new(struct client *client, const struct end *end)
{
	struct core *core = client->core;
	struct connection *conn = calloc(1, sizeof(*conn));

	if (!conn)
		return NULL;
	conn->end = *end;
	if (table_add(&core->connection_table, &conn->entry, conn, &conn->end, sizeof(conn->end))) {
		free(conn);
		return NULL;
	}
	conn->core = core;
	conn->serial = ++core->last_connection_serial;
	conn->ops = &brokered_ops;
	conn->client = client;
	conn->owner = client->identity;
	TEXT_COPY(conn->process, client->process);
	conn->user = user_hold(client->user);
	connection_charge(conn, 1);
	conn->slot = NO_SLOT;
	conn->created = conn->changed = system_now();
	list_init(&conn->node);
	list_init(&conn->client_node);
	list_init(&conn->peer_node);
	list_init(&conn->path_node);
	list_init(&conn->waiting_node);
	list_init(&conn->sync.credit_node);
	list_init(&conn->move.node);
	list_append(&core->connections, &conn->node);
	list_append(&client->connections, &conn->client_node);
	core->connection_count++;
	timer_init(&conn->retry, &core->timers, on_retry, conn);
	timer_init(&conn->deadline, &core->timers, on_deadline, conn);
	timer_init(&conn->sync.timer, &core->timers, exchange_repeat, conn);
	timer_init(&conn->move.timer, &core->timers, moves_on_timer, conn);
	blocking_watch_client(client);
	return conn;
}
