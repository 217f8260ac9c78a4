/*
 * How a connection comes to exist at this daemon: a connect, a peer's request and its accept, or a
 * library that returns after a restart. The library says all three with one message.
 */
#include <stdlib.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/connection/connection.h"
#include "daemon/core/connection/listener.h"
#include "daemon/core/connection/plain.h"
#include "daemon/core/fairness/quota.h"

static void on_found(struct waiter *waiter, struct peer_socket *sock)
{
	struct connection *conn = owner_of(waiter, struct connection, waiter);
	const struct rail *named = rails_find(&sock->peer->rails, &sock->remote);

	/* The kernel's choice of source tells which rail the route leaves by. */
	conn->binding = (struct binding){
		.named = sock->remote,
		.routed = sock->local,
		.local = sock->local,
		.mode = conn->params.mode,
		.peer_moves = conn->params.moves, /* until it says otherwise */
	};
	/* Whoever names a rail means that device and that address family. */
	if (named)
		conn->binding.remote = named->address;
	/* A redial keeps to the device that it had, which may have no way to that one. */
	if (named && !(conn->params.persistent && conn->params.device[0]))
		TEXT_COPY(conn->binding.peer_device, named->device);
	sock->peer->named = sock->remote;
	conn->phase = PHASE_OPENING;
	if (connection_set_peer(conn, sock->peer)) {
		connection_close(conn, FAULT_NO_MEMORY, false);
		return;
	}
	connection_save(conn);
	timer_kick(&conn->retry);
}

static void on_lookup_refused(struct waiter *waiter, struct fault fault)
{
	struct connection *conn = owner_of(waiter, struct connection, waiter);

	if (!conn->params.persistent)
		connection_close(conn, fault, false);
}

void connection_look_up_peer(struct connection *conn)
{
	const struct inventory *inventory = &conn->core->inventory;

	connection_withdraw_offer(conn);
	connection_set_path(conn, NULL);
	connection_set_peer(conn, NULL);
	timer_stop(&conn->retry);
	conn->phase = PHASE_SEARCHING;
	conn->waiter = (struct waiter){ .found = on_found, .refused = on_lookup_refused };
	if (!inventory->rails.count && !conn->params.persistent)
		connection_close(conn, inventory_lack(inventory), false);
	else if (peer_lookup_join(conn->user, conn->host, &conn->waiter))
		connection_close(conn, FAULT_NO_MEMORY, false);
}

/* Only once the path is up, so that a listener never sees a request that could not be served. */
bool connection_send_open(struct connection *conn)
{
	if (!user_peer_limit_admits_message(conn))
		return false;
	connection_send(conn, (struct peer_message){ .type = PEER_OPEN,
						     .port = conn->port,
						     .mode = conn->params.mode,
						     .named = conn->binding.named,
						     .data = conn->data });
	timer_start(&conn->retry, backoff(REPEAT_FIRST, REPEAT_MAX, conn->failures++));
	return true;
}

void connection_on_refused(struct connection *conn, const struct peer_message *message)
{
	if (conn->phase != PHASE_OPENING)
		return;
	conn->attempt_error = fault_mirror(message->fault);
	/* A full backlog is waited out, as in TCP. */
	if (!conn->params.persistent && conn->attempt_error.reason != REASON_BACKLOG_FULL)
		connection_close(conn, conn->attempt_error, true);
}

void connection_on_accepted(struct connection *conn, const struct peer_message *message)
{
	if (conn->phase != PHASE_OPENING)
		return;
	if (message->device[0])
		TEXT_COPY(conn->binding.peer_device, message->device);
	if (message->device[0] || message->moves != conn->binding.peer_moves) {
		connection_withdraw_offer(conn);
		connection_set_path(conn, NULL);
	}
	conn->binding.peer_moves = message->moves && !message->device[0];
	conn->phase = PHASE_DOWN;
	conn->attempt_error = FAULT(REASON_NONE);
	conn->failures = 0;
	list_remove(&conn->waiting_node);
	connection_tell(conn, (struct broker_message){ .type = BROKER_ACCEPTED,
						       .binding = conn->binding,
						       .data = message->data });
	if (conn->handshake)
		handshake_confirm(conn->handshake);
	timer_kick(&conn->retry);
}

/* Where the dialler last spoke from, and so where an ANSWER would go. */
static struct path *caller_path(const struct connection *conn)
{
	return path_find(conn->peer, &conn->binding.local, &conn->binding.remote, false);
}

static void send_accepted(struct connection *conn)
{
	struct peer_message message = { .type = PEER_ACCEPTED,
					.end = end_opposite(conn->end),
					.moves = conn->params.moves,
					.data = conn->data };

	TEXT_COPY(message.device, conn->params.device);
	peer_send(conn->peer, caller_path(conn), &message);
}

/* It may be dropped at any time: the dialler repeats it when it hears of the accept. */
void connection_hold_offer(struct connection *conn, struct peer_socket *sock,
			   const struct peer_message *offer)
{
	if (!conn->offer)
		conn->offer = malloc(sizeof(*conn->offer));
	if (!conn->offer)
		return;
	*conn->offer = *offer;
	conn->offer->rails = NULL;
	conn->binding.local = sock->local;
	conn->binding.remote = sock->remote;
}

static void drop_offer(struct connection *conn)
{
	free(conn->offer);
	conn->offer = NULL;
}

void connection_announce_request(struct connection *conn, struct listener *listener,
				 const struct private_data *data)
{
	conn->port = listener->key.port;
	TEXT_COPY(conn->host, address_format(&conn->binding.remote).text);
	connection_join_backlog(conn, listener);
	connection_tell(conn, (struct broker_message){ .type = BROKER_REQUEST,
						       .listener = listener->id,
						       .binding = conn->binding,
						       .data = *data });
}

static struct fault admit(struct peer_socket *sock, const struct peer_message *open,
			  struct listener *listener)
{
	struct connection *conn;
	struct fault refusal;

	if (!listener ||
	    (address_is_set(&listener->source) && !address_equal(&listener->source, &open->named)))
		return FAULT(REASON_NO_LISTENER);
	if (open->mode >= MODE_COUNT)
		return FAULT(REASON_INCOMPATIBLE);
	if (listener->pending_count >= listener->backlog)
		return FAULT(REASON_BACKLOG_FULL);
	refusal = quota_check_request(listener->client->user, sock->peer);
	if (refusal.reason)
		return refusal;
	conn = connection_new(listener->client, &open->end);
	if (!conn)
		return FAULT_NO_MEMORY;
	if (connection_set_peer(conn, sock->peer)) {
		connection_free(conn);
		return FAULT_NO_MEMORY;
	}
	conn->binding.mode = open->mode;
	conn->binding.local = sock->local;
	conn->binding.remote = sock->remote;
	connection_announce_request(conn, listener, &open->data);
	return FAULT(REASON_NONE);
}

/* `conn` is NULL unless this OPEN is a repeat. Where we say nothing, the dialler asks again. */
void connection_on_open(struct connection *conn, struct peer_socket *sock,
			const struct peer_message *open)
{
	struct listener *listener =
		listener_find(sock->core, (struct port_key){ open->port, false });
	struct fault refusal;

	if (open->end.role != ROLE_ACCEPTOR)
		return;
	if (conn) {
		drop_offer(conn); /* the dialler asks again only when it has given that up */
		if (conn->phase == PHASE_DOWN && !conn->generation)
			send_accepted(conn);
		return;
	}
	if (listener ? !listener->client->synced : core_is_starting(sock->core))
		return;
	refusal = admit(sock, open, listener);
	if (refusal.reason)
		io_peer_send(sock, &(struct peer_message){ .type = PEER_REFUSED,
							   .end = end_opposite(open->end),
							   .fault = refusal });
}

/* A library can name any peer and any path, so what it alone vouches for cannot fill the tables. */
static struct peer *recall_peer(struct connection *conn, const struct binding *binding)
{
	struct core *core = conn->core;
	bool known = table_find(&core->peer_table, &binding->boot, sizeof(binding->boot));

	return known || conn->user->user_peer_limits < USER_RECALLED_PEERS_MAX
		       ? peer_recall(core, binding)
		       : NULL;
}

static struct path *recall_path(struct connection *conn)
{
	const struct binding *binding = &conn->binding;
	bool dialled = connection_is_dialler(conn);

	return conn->peer->path_count < RECALLED_PATHS_MAX
		       ? path_get(conn->peer, &binding->local, &binding->remote, dialled)
		       : path_find(conn->peer, &binding->local, &binding->remote, dialled);
}

static void resume_generation(struct connection *conn, const struct broker_message *message)
{
	/* The peer may have reported a fault while the library was away. */
	uint32_t known_dead = conn->dead;
	struct fault known_fault = conn->attempt_error;
	/* Until a redial is up, the library's last error is about the peer that it had before. */
	struct fault last_error = conn->binding.mtu ? message->fault : FAULT(REASON_NONE);

	conn->phase = message->ready ? PHASE_READY : PHASE_DOWN;
	conn->attempt = message->attempt;
	conn->dead = message->attempt - message->ready;
	conn->failed_attempt = conn->dead;
	conn->last_error = last_error;
	conn->attempt_error = message->ready ? FAULT(REASON_NONE) : last_error;
	conn->qpn = message->qpn;
	conn->sq_psn = message->sq_psn;
	if (address_is_set(&conn->binding.local) && conn->binding.mtu)
		connection_set_path(conn, recall_path(conn));

	if (message->ready) {
		connection_notice(conn, NOTICE_CONNECTION_RESTORED, FAULT(REASON_NONE));
	} else if (conn->binding.mtu) {
		connection_notice(conn, NOTICE_CONNECTION_DOWN, conn->last_error);
		connection_start_giving_up(conn);
	}
	connection_fail(conn, known_dead, known_fault);
	connection_check_rail(conn);
	if (conn->path && conn->path->state == PATH_UP)
		connection_path_up(conn);
	else if (conn->path)
		connection_path_down(conn);
	connection_review(conn);
	connection_sync(conn);
	if (!connection_is_dialler(conn) && !conn->generation)
		timer_start(&conn->retry, OFFER_PATIENCE);
}

static void resume(struct connection *conn, const struct broker_message *message)
{
	/* The ledger's word on who the peer is outranks the library's. */
	struct peer *peer = conn->peer ? conn->peer : recall_peer(conn, &message->binding);

	if (!peer || (message->ready && !(message->attempt && message->binding.mtu))) {
		conn->phase = PHASE_DOWN;
		connection_close(conn, FAULT(peer ? REASON_PROTOCOL : REASON_LIMIT), true);
		return;
	}
	conn->binding = message->binding;
	if (connection_set_peer(conn, peer)) {
		conn->phase = PHASE_DOWN;
		connection_close(conn, FAULT_NO_MEMORY, false);
		return;
	}
	if (!message->accepted) {
		connection_join_backlog(conn, listener_of_client(conn->client, &message->listener));
		connection_sync(conn);
	} else {
		if (conn->slot == NO_SLOT)
			connection_save(conn);
		resume_generation(conn, message);
	}
	if (peer->rebooted)
		connection_peer_rebooted(conn);
}

/* ACCEPTED is repeated only for an OPEN, and a dialler that has vanished sends none. */
void connection_await_dialler(struct connection *conn)
{
	if (conn->phase != PHASE_DOWN || conn->generation)
		return;
	connection_sync(conn);
	timer_start(&conn->retry, OFFER_PATIENCE);
}

static void accept_request(struct connection *conn)
{
	const struct path *path = caller_path(conn);

	connection_leave_backlog(conn);
	conn->phase = PHASE_DOWN;
	connection_save(conn);
	send_accepted(conn);
	timer_start(&conn->retry, OFFER_PATIENCE);
	if (conn->offer && path && path->sock)
		connection_on_offer(conn, path->sock, conn->offer);
	drop_offer(conn);
}

static void claim(struct connection *conn, const struct broker_message *message)
{
	bool accepting = conn->phase == PHASE_PENDING && message->accepted;

	if (conn->phase != PHASE_UNCLAIMED && !accepting)
		return;
	TEXT_COPY(conn->host, message->host);
	conn->port = message->port;
	conn->params = message->params;
	conn->data = message->data;
	conn->generation = message->generation;
	if (!message->accepted) /* a daemon before us may have made an early attempt */
		conn->attempt = conn->dead = message->attempt;
	if (message->params.timeout_ms)
		timer_start(&conn->deadline, message->params.timeout_ms * MSEC);

	if (message->params.plain && !conn->peer && !conn->plain && plain_attach(conn)) {
		conn->phase = PHASE_DOWN;
		connection_close(conn, FAULT_NO_MEMORY, false);
		return;
	}
	if (conn->plain)
		plain_claim(conn, message);
	else if (accepting)
		accept_request(conn);
	else if (connection_is_dialler(conn) && !message->accepted)
		connection_look_up_peer(conn);
	else
		resume(conn, message);
}

static void reply_closed(struct client *client, const struct end *end, struct fault fault)
{
	client_send(client,
		    &(struct broker_message){ .type = BROKER_CLOSED, .end = *end, .fault = fault });
}

static void on_close(struct connection *conn, const struct broker_message *message)
{
	struct fault ending = message->fault.reason ? message->fault : FAULT(REASON_ABORTED);

	/* Speaking of it is claiming it, so the library gets its answer. */
	if (conn->phase == PHASE_UNCLAIMED)
		conn->phase = PHASE_DOWN;
	conn->data = message->data;
	conn->rx_state = message->rx_state;
	connection_close(conn, ending, true);
}

static struct fault open_for(struct client *client, const struct end *end, struct connection **conn)
{
	struct fault refusal = quota_check_connection(client->user);

	if (refusal.reason)
		return refusal;
	*conn = connection_new(client, end);
	return *conn ? refusal : FAULT_NO_MEMORY;
}

void connections_from_client(struct client *client, const struct broker_message *message)
{
	struct connection *conn = connection_find(client->core, &message->end);
	bool needs_answer = message->type == BROKER_CONNECTION || message->type == BROKER_CLOSE;
	struct fault refusal = FAULT(REASON_CLOSED);

	if (!conn && message->type == BROKER_CONNECTION)
		refusal = open_for(client, &message->end, &conn);

	if (conn && conn->client == client && conn->phase != PHASE_CLOSED) {
		if (message->type == BROKER_CONNECTION)
			claim(conn, message);
		else if (message->type == BROKER_CLOSE)
			on_close(conn, message);
		else
			connection_on_progress(conn, message);
	} else if (!needs_answer) {
		return;
	} else if (!conn) {
		reply_closed(client, &message->end, refusal);
	} else if (conn->phase != PHASE_CLOSED || conn->owner.uid != client->identity.uid) {
		reply_closed(client, &message->end, FAULT(REASON_NOT_ALLOWED));
	} else {
		client_send(client, &(struct broker_message){ .type = BROKER_CLOSED,
							      .end = conn->end,
							      .fault = conn->ending,
							      .data = conn->data,
							      .rx_state = conn->peer_rx_state });
		if (conn->client == client)
			connection_disown(conn, REASON_NONE);
	}
}
