/*
 * Keeping the two ends of a connection in agreement, although messages are lost when a peer socket
 * closes. A STATE or a CLOSE is repeated until it is acknowledged, and STATE is sent again whenever
 * a socket was lost. No message is queued: each repeat says what is true at that moment.
 */
#include "daemon/core/connection/handlers.h"

void exchange_send(struct connection *conn, struct peer_message message)
{
	message.end = end_opposite(conn->end);
	peer_send(conn->peer, conn->path, &message);
}

static struct peer_message describe(const struct connection *conn)
{
	/*
	 * A peer that is still ready needs the generation's first error. Only a dialler can be
	 * waiting to hear why an attempt failed.
	 */
	bool about_attempt =
		!connection_is_dialler(conn) && conn->last_ended != conn->failed_attempt;
	struct peer_message message = {
		.type = PEER_STATE,
		.end = end_opposite(conn->end),
		.attempt = conn->last_ended,
		.token = conn->sync.token,
		.atomics = conn->atomics,
		.frozen = conn->client && conn->client->frozen,
		.fault = about_attempt || !conn->last_error.reason ? conn->attempt_error
								   : conn->last_error,
	};

	TEXT_COPY(message.preferred, conn->params.preferred);
	if (conn->state == CONN_CLOSED) {
		message.type = PEER_CLOSE;
		message.fault = conn->ending;
		message.data = conn->data;
		message.rx_state = conn->rx_state;
	}
	return message;
}

void exchange_repeat(void *owner)
{
	struct connection *conn = owner;

	/* If there is no socket, the next one starts the exchange again. */
	if (!conn->sync.token || !peer_is_connected(conn->peer) || !pacing_admits_message(conn))
		return;
	exchange_send(conn, describe(conn));
	timer_start(&conn->sync.timer, backoff(REPEAT_FIRST, REPEAT_MAX, conn->sync.repeats++));
}

void exchange_sync(struct connection *conn)
{
	/* A requesting dialler repeats its OPEN instead: the peer may rightly not know the id. */
	if (!conn->peer || connection_is(conn, IN(CONN_UNCLAIMED) | IN(CONN_REQUESTING)))
		return;
	if (conn->state != CONN_CLOSED)
		conn->sync.token = core_token(conn->core);
	conn->sync.repeats = 0;
	exchange_repeat(conn);
}

void exchange_take_state(struct connection *conn, const struct conn_event *event)
{
	const struct peer_message *message = event->from_peer;
	struct fault fault = fault_mirror(message->fault);
	struct peer_message answer;

	if (message->attempt == conn->last_ended && fault_improves(&conn->last_error, &fault))
		conn->last_error = fault;
	if (message->type == PEER_STATE_ACK && message->token == conn->sync.token) {
		conn->sync.token = 0;
		timer_stop(&conn->sync.timer);
	}
	if (!connection_is(conn, IN(CONN_REQUESTING) | IN(CONN_PENDING)))
		connection_fail(conn, message->attempt, fault);
	atomics_learn_from_state(conn, message);
	blocking_learn_from_state(conn, message);
	preference_learn_from_state(conn, message);
	if (message->type == PEER_STATE) {
		answer = describe(conn);
		answer.type = PEER_STATE_ACK;
		answer.token = message->token;
		peer_socket_send(event->sock, &answer);
	}
}

void exchange_answer_with_close(struct connection *conn, const struct conn_event *event)
{
	struct peer_message close = describe(conn);

	peer_socket_send(event->sock, &close);
}
