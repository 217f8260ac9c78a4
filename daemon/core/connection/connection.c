#include "daemon/core/connection/connection.h"
#include "daemon/core/path/cause.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/core/common/io.h"
#include "daemon/core/connection/listener.h"
#include "daemon/core/connection/plain.h"
#include "daemon/core/path/choice.h"
#include "lib/base/system.h"

bool connection_is_dialler(const struct connection *conn)
{
	return conn->end.role == ROLE_DIALLER;
}

struct connection *connection_find(struct core *core, const struct end *end)
{
	return table_find(&core->connection_table, end, sizeof(*end));
}

void connection_tell(struct connection *conn, struct broker_message message)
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
	io_state_file_write(conn->core, &conn->slot, &record);
}

static void count(struct holdings *held, const struct connection *conn, int by)
{
	*(conn->phase == PHASE_CLOSED ? &held->closed : &held->open) += by;
	held->pending += conn->listener ? by : 0;
}

/* With -1 before a change of anything that this reads, and with 1 after it. */
static void charge(struct connection *conn, int by)
{
	count(&conn->user->held, conn, by);
	if (conn->peer && !connection_is_dialler(conn)) {
		count(&conn->peer->held, conn, by);
		count(&conn->limit->held, conn, by);
	}
}

static void set_closed(struct connection *conn, struct fault ending)
{
	charge(conn, -1);
	conn->phase = PHASE_CLOSED;
	conn->ending = ending;
	charge(conn, 1);
}

int connection_set_peer(struct connection *conn, struct peer *peer)
{
	struct user_peer_limit *limit = peer ? user_peer_limit_get(peer, conn->user) : NULL;

	charge(conn, -1);
	list_remove(&conn->message_turn_node);
	list_remove(&conn->peer_node);
	user_peer_limit_put(conn->limit);
	conn->limit = limit;
	conn->peer = limit ? peer : NULL;
	charge(conn, 1);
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
	conn->path = path;
	if (!conn->listener)
		list_remove(&conn->waiting_node);
	if (path)
		list_append(&path->users, &conn->path_node);
	else
		list_remove(&conn->path_node);
}

void connection_join_backlog(struct connection *conn, struct listener *listener)
{
	conn->phase = PHASE_PENDING;
	if (!listener)
		return;
	charge(conn, -1);
	conn->listener = listener;
	charge(conn, 1);
	listener->pending_count++;
	list_append(&listener->pending, &conn->waiting_node);
}

void connection_leave_backlog(struct connection *conn)
{
	if (!conn->listener)
		return;
	conn->listener->pending_count--;
	charge(conn, -1);
	conn->listener = NULL;
	charge(conn, 1);
	list_remove(&conn->waiting_node);
}

static void stop_everything(struct connection *conn)
{
	connection_end_attempt(conn);
	free(conn->offer);
	conn->offer = NULL;
	peer_lookup_leave(&conn->waiter);
	connection_leave_backlog(conn);
	connection_set_path(conn, NULL);
	list_remove(&conn->waiting_node);
	if (conn->plain)
		plain_stop(conn);
	connection_end_pause(conn);
	conn->move.step = MOVE_NONE;
	list_remove(&conn->move.node);
	list_remove(&conn->message_turn_node);
	timer_stop(&conn->move.timer);
	conn->stalled = false;
	conn->unacknowledged = 0;
	timer_stop(&conn->retry);
	timer_stop(&conn->repeat);
	timer_stop(&conn->deadline);
}

void connection_free(struct connection *conn)
{
	stop_everything(conn);
	table_remove(&conn->core->connection_table, &conn->entry);
	list_remove(&conn->node);
	list_remove(&conn->client_node);
	connection_set_peer(conn, NULL);
	charge(conn, -1);
	user_put(conn->user);
	conn->core->connection_count--;
	free(conn->plain);
	free(conn);
}

struct fault connection_obstacle(const struct connection *conn)
{
	if (conn->phase == PHASE_SEARCHING)
		return peer_lookup_obstacle(conn->waiter.peer_lookup);
	if (conn->phase == PHASE_UNCLAIMED || (conn->client && conn->client->slow))
		return FAULT(REASON_APPLICATION_SLOW);
	if (conn->plain)
		return plain_obstacle(conn);
	if (conn->phase == PHASE_PENDING)
		return FAULT(REASON_NOT_ACCEPTED);
	if (conn->path && conn->path->state != PATH_UP)
		return path_obstacle(conn->path);
	if (conn->attempt_error.reason)
		return conn->attempt_error;
	if (conn->handshake && conn->phase != PHASE_OPENING)
		return handshake_obstacle(conn->handshake);
	if (!conn->path && connection_is_dialler(conn))
		return choice_obstacle(conn->peer);
	return conn->phase == PHASE_OPENING ? FAULT_REMOTE(REASON_NOT_ACCEPTED)
					    : FAULT(REASON_HANDSHAKE_TIMEOUT);
}

/* A closed connection is kept until both its library and its peer know. */
void connection_release_closed(struct connection *conn)
{
	if (conn->client || conn->unacknowledged)
		return;
	io_state_file_erase(conn->core, &conn->slot);
	timer_stop(&conn->repeat);
	timer_start(&conn->deadline,
		    connection_is_dialler(conn) || conn->plain ? 0 : TOMBSTONE_LIFE);
}

static void on_deadline(void *owner)
{
	struct connection *conn = owner;
	bool first = !conn->generation || conn->params.persistent;

	if (conn->phase != PHASE_CLOSED) {
		conn->data.size = 0;
		connection_close(conn,
				 path_explain(conn->path, first ? connection_obstacle(conn)
								: FAULT(REASON_GAVE_UP)),
				 true);
	} else if (conn->unacknowledged) {
		conn->unacknowledged = 0;
		connection_release_closed(conn);
	} else {
		connection_free(conn);
	}
}

static void leave_client(struct connection *conn)
{
	conn->client = NULL;
	list_remove(&conn->client_node);
}

static void begin_telling_peer(struct connection *conn)
{
	timer_start(&conn->deadline, CLOSE_EXPIRY);
	conn->unacknowledged = core_token(conn->core);
	connection_sync(conn);
}

void connection_close(struct connection *conn, struct fault ending, bool tell_peer)
{
	bool claimed = conn->phase != PHASE_UNCLAIMED;

	if (conn->phase == PHASE_CLOSED)
		return;
	if (conn->plain && conn->phase == PHASE_PENDING && ending.reason == REASON_REJECTED)
		io_plain_reject(conn->plain->id, &conn->data);
	stop_everything(conn);
	set_closed(conn, ending);
	conn->changed = system_now();
	if (ending.reason != REASON_REJECTED)
		conn->data.size = 0;
	if (conn->slot != NO_SLOT)
		connection_save(conn);
	connection_notice(conn, NOTICE_CONNECTION_CLOSED, ending);
	if (claimed) {
		connection_tell(conn, (struct broker_message){ .type = BROKER_CLOSED,
							       .fault = ending,
							       .data = conn->data,
							       .rx_state = conn->peer_rx_state });
		leave_client(conn);
	}
	if (tell_peer && conn->peer && !conn->peer->rebooted)
		begin_telling_peer(conn);
	connection_release_closed(conn);
}

void connection_disown(struct connection *conn, enum reason reason)
{
	leave_client(conn);
	if (conn->phase == PHASE_CLOSED)
		connection_release_closed(conn);
	else
		connection_close(conn, FAULT(reason), true);
}

void connection_unclaim(struct connection *conn)
{
	if (conn->phase == PHASE_CLOSED)
		return;
	/* The library may never have heard of it. If so, the dialler's next OPEN makes it anew. */
	if (conn->phase == PHASE_PENDING) {
		connection_free(conn);
		return;
	}
	/* Letting go of its CM id would disconnect a plain peer. */
	if (!conn->plain || !(conn->phase == PHASE_READY || conn->phase == PHASE_UNCLAIMED))
		stop_everything(conn);
	conn->phase = PHASE_UNCLAIMED;
}

void connection_peer_rebooted(struct connection *conn)
{
	if (conn->phase == PHASE_OPENING) {
		connection_look_up_peer(conn);
	} else if (conn->phase == PHASE_CLOSED) {
		conn->unacknowledged = 0;
		connection_release_closed(conn);
	} else {
		connection_close(conn, FAULT_REMOTE(REASON_REBOOTED), false);
	}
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
	conn->client = client;
	conn->owner = client->identity;
	conn->user = user_hold(client->user);
	charge(conn, 1);
	conn->slot = NO_SLOT;
	conn->created = conn->changed = system_now();
	list_init(&conn->node);
	list_init(&conn->client_node);
	list_init(&conn->peer_node);
	list_init(&conn->path_node);
	list_init(&conn->waiting_node);
	list_init(&conn->message_turn_node);
	list_init(&conn->move.node);
	list_append(&core->connections, &conn->node);
	list_append(&client->connections, &conn->client_node);
	core->connection_count++;
	timer_init(&conn->retry, &core->timers, connection_on_retry, conn);
	timer_init(&conn->repeat, &core->timers, connection_on_repeat, conn);
	timer_init(&conn->deadline, &core->timers, on_deadline, conn);
	timer_init(&conn->move.timer, &core->timers, connection_on_move_timer, conn);
	return conn;
}

int connection_restore(struct client *client, int slot, const struct record *record)
{
	bool plain = record->binding.method == METHOD_PLAIN;
	struct peer *peer = plain ? NULL : peer_recall(client->core, &record->binding);
	struct connection *conn;

	if (connection_find(client->core, &record->end))
		return -EEXIST;
	conn = peer || plain ? connection_new(client, &record->end) : NULL;
	if (!conn)
		return -ENOMEM;
	if (peer && !id_is_set(&peer->machine))
		peer->machine = record->peer_machine;
	conn->slot = slot;
	conn->port = record->port;
	conn->binding = record->binding;
	TEXT_COPY(conn->host, address_format(connection_is_dialler(conn) ? &conn->binding.named
									 : &conn->binding.remote)
				      .text);
	if (plain ? plain_attach(conn) : connection_set_peer(conn, peer)) {
		connection_free(conn);
		return -ENOMEM;
	}
	if (record->ending.reason) {
		set_closed(conn, record->ending);
		conn->rx_state = record->rx_state;
		if (peer)
			begin_telling_peer(conn);
	}
	return 0;
}
