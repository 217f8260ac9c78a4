/*
 * Keeping a connection across a restart of this daemon, or the loss of its library's socket.
 *
 * Only the library knows whether the QP still works. So the connection is unclaimed, and nothing is
 * done to it, until the library registers again and describes it. After a restart, the state file
 * says which connections to expect.
 */
#include <errno.h>

#include "daemon/core/common/io.h"
#include "daemon/core/connection/adoption.h"
#include "daemon/core/connection/handlers.h"
#include "daemon/core/connection/listener.h"
#include "daemon/core/connection/plain.h"

/* The library may never have heard of the request. The dialler's next OPEN then makes it anew. */
void restart_discard_request(struct connection *conn, const struct conn_event *event UNUSED)
{
	connection_free(conn);
}

void restart_unclaim(struct connection *conn, const struct conn_event *event UNUSED)
{
	connection_stop(conn);
	connection_enter(conn, CONN_UNCLAIMED);
}

void restart_unclaim_keeping_qp(struct connection *conn, const struct conn_event *event)
{
	adoption_lose_socket(conn, event);
	if (!conn->ops->stop_ends_qp)
		connection_stop(conn);
	connection_enter(conn, CONN_UNCLAIMED);
}

int restart_restore(struct client *client, int slot, const struct record *record)
{
	const struct binding *binding = &record->binding;
	bool plain = binding->method == METHOD_PLAIN;
	struct peer *peer = plain ? NULL : peer_restore(client->core, binding);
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
	conn->binding = *binding;
	TEXT_COPY(conn->host,
		  address_format(connection_is_dialler(conn) ? &binding->named : &binding->remote)
			  .text);
	if (plain ? plain_attach(conn)
		  : connection_set_peer(conn, peer) || adoption_restore(conn, record)) {
		connection_free(conn);
		return -ENOMEM;
	}
	if (record->ending.reason) {
		connection_enter(conn, CONN_CLOSED);
		conn->ending = record->ending;
		conn->rx_state = record->rx_state;
		if (peer)
			closing_start_telling_peer(conn);
	}
	return 0;
}

/* A library can name any peer and any path, so it gets only a share of the limits on both. */
static struct peer *restore_peer(struct connection *conn, const struct binding *binding)
{
	struct core *core = conn->core;
	bool known = table_find(&core->peer_table, &binding->boot, sizeof(binding->boot));

	return known || conn->user->peers < USER_RESTORED_PEERS_MAX ? peer_restore(core, binding)
								    : NULL;
}

static struct path *restore_path(struct connection *conn)
{
	const struct binding *binding = &conn->binding;
	bool dialled = connection_is_dialler(conn);

	return conn->peer->path_count < RESTORED_PATHS_MAX
		       ? path_get(conn->peer, &binding->local, &binding->remote, dialled)
		       : path_find(conn->peer, &binding->local, &binding->remote, dialled);
}

static void take_generation(struct connection *conn, const struct broker_message *message)
{
	bool had_qp = binding_has_had_qp(&conn->binding);

	if (message->ready)
		connection_enter(conn, CONN_READY);
	else
		connection_await_qp(conn);
	conn->attempt = message->attempt;
	conn->last_ended = conn->failed_attempt = message->attempt - message->ready;
	/* Until a redial is up, the library's last error is about the peer that it had before. */
	conn->last_error = had_qp ? message->fault : FAULT(REASON_NONE);
	conn->attempt_error = message->ready ? FAULT(REASON_NONE) : conn->last_error;
	conn->qpn = message->qpn;
	conn->sq_psn = message->sq_psn;
	if (had_qp && address_is_set(&conn->binding.local))
		connection_set_path(conn, restore_path(conn));

	if (conn->adoption)
		adoption_finish(conn);
	else if (message->ready)
		connection_notice(conn, NOTICE_CONNECTION_RESTORED, FAULT(REASON_NONE));
	if (!message->ready && had_qp) {
		connection_notice(conn, NOTICE_CONNECTION_DOWN, conn->last_error);
		recovery_start_give_up_timer(conn);
	}
}

static void resume_accepted(struct connection *conn, const struct broker_message *message)
{
	/* The peer may have reported a fault while the library was away. */
	uint32_t known_ended = conn->last_ended;
	struct fault known_fault = conn->attempt_error;

	if (conn->slot == NO_SLOT)
		connection_save(conn);
	take_generation(conn, message);
	adoption_tell_of_contact(conn);
	connection_fail(conn, known_ended, known_fault);
	connection_handle(conn, EVENT_RAILS_CHANGED, NULL);
	if (conn->path)
		connection_handle(
			conn, conn->path->state == PATH_UP ? EVENT_PATH_UP : EVENT_PATH_DOWN, NULL);
	connection_handle(conn, EVENT_REVIEW, NULL);
	exchange_sync(conn);
	if (!connection_is_dialler(conn) && !conn->generation)
		timer_start(&conn->retry, OFFER_TIMEOUT);
}

void restart_resume(struct connection *conn, const struct broker_message *message)
{
	/* If the state file named the peer, that is believed rather than the library. */
	struct peer *peer = conn->peer ? conn->peer : restore_peer(conn, &message->binding);

	if (!peer ||
	    (message->ready && !(message->attempt && binding_has_had_qp(&message->binding)))) {
		closing_close_and_answer(conn, FAULT(peer ? REASON_PROTOCOL : REASON_LIMIT), true);
		return;
	}
	conn->binding = message->binding;
	if (connection_set_peer(conn, peer)) {
		closing_close_and_answer(conn, FAULT_NO_MEMORY, false);
		return;
	}
	pairs_note_name(peer, conn->host, &conn->binding.named);
	if (message->accepted) {
		resume_accepted(conn, message);
	} else {
		connection_join_backlog(conn, listener_of_client(conn->client, &message->listener));
		exchange_sync(conn);
	}
	if (peer->rebooted)
		connection_handle(conn, EVENT_PEER_REBOOTED, NULL);
}
