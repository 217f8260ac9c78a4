/*
 * What the two ends of a connection tell each other outside a handshake. A STATE or a CLOSE is
 * repeated until it is acknowledged, and STATE is sent again whenever a link was lost.
 */
#include "daemon/core/common/io.h"
#include "daemon/core/connection/connection.h"

void connection_send(struct connection *conn, struct peer_message message)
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
	bool about_attempt = !connection_is_dialler(conn) && conn->dead != conn->failed_attempt;
	struct peer_message message = {
		.type = PEER_STATE,
		.end = end_opposite(conn->end),
		.attempt = conn->dead,
		.token = conn->unacknowledged,
		.fault = about_attempt || !conn->last_error.reason ? conn->attempt_error
								   : conn->last_error,
	};

	if (conn->phase == PHASE_CLOSED) {
		message.type = PEER_CLOSE;
		message.fault = conn->ending;
		message.data = conn->data;
		message.rx_state = conn->rx_state;
	}
	return message;
}

void connection_on_repeat(void *owner)
{
	struct connection *conn = owner;

	/* With no link, the next one brings a resync. */
	if (!conn->unacknowledged || !peer_is_connected(conn->peer) ||
	    !user_peer_limit_admits_message(conn))
		return;
	connection_send(conn, describe(conn));
	timer_start(&conn->repeat, backoff(REPEAT_FIRST, REPEAT_MAX, conn->repeats++));
}

void connection_sync(struct connection *conn)
{
	/* An unaccepted dialler repeats its OPEN instead: the peer may rightly not know the id. */
	if (conn->phase == PHASE_UNCLAIMED || conn->phase == PHASE_SEARCHING ||
	    conn->phase == PHASE_OPENING || conn->plain)
		return;
	if (conn->phase != PHASE_CLOSED)
		conn->unacknowledged = core_token(conn->core);
	conn->repeats = 0;
	connection_on_repeat(conn);
}

static void reply(struct peer_socket *sock, const struct peer_message *to,
		  enum peer_message_type type, struct fault fault)
{
	io_peer_send(sock, &(struct peer_message){
				   .type = type, .end = end_opposite(to->end), .fault = fault });
}

static void on_state(struct connection *conn, struct peer_socket *sock,
		     const struct peer_message *message)
{
	struct fault fault = fault_mirror(message->fault);
	struct peer_message answer;

	if (message->attempt == conn->dead && fault_improves(&conn->last_error, &fault))
		conn->last_error = fault;
	if (message->type == PEER_STATE_ACK && message->token == conn->unacknowledged) {
		conn->unacknowledged = 0;
		timer_stop(&conn->repeat);
	}
	if (conn->phase != PHASE_OPENING && conn->phase != PHASE_PENDING)
		connection_fail(conn, message->attempt, fault);
	if (message->type == PEER_STATE) {
		answer = describe(conn);
		answer.type = PEER_STATE_ACK;
		answer.token = message->token;
		io_peer_send(sock, &answer);
	}
}

static bool expects_answer(const struct peer_message *message)
{
	return message->type == PEER_OPEN || message->type == PEER_ACCEPTED ||
	       message->type == PEER_STATE || message->type == PEER_OFFER;
}

/* Whether a library that has yet to register might hold an id that this daemon does not know. */
static bool awaits_libraries(const struct core *core)
{
	return core_is_starting(core) || core->unrecorded_count;
}

static void receive_unknown(struct peer_socket *sock, const struct peer_message *message)
{
	if (message->type == PEER_CLOSE && !sock->core->unrecorded_count)
		reply(sock, message, PEER_CLOSE_ACK, FAULT(REASON_NONE));
	else if (expects_answer(message) && !message->early && !awaits_libraries(sock->core))
		reply(sock, message, PEER_CLOSE, FAULT(REASON_FORGOTTEN));
}

static void receive_closed(struct connection *conn, struct peer_socket *sock,
			   const struct peer_message *message)
{
	struct peer_message close = describe(conn);

	if (message->type == PEER_CLOSE)
		reply(sock, message, PEER_CLOSE_ACK, FAULT(REASON_NONE));
	if (expects_answer(message)) {
		io_peer_send(sock, &close);
	} else if (conn->unacknowledged &&
		   (message->type == PEER_CLOSE || message->type == PEER_CLOSE_ACK)) {
		conn->unacknowledged = 0;
		connection_release_closed(conn);
	}
}

static void receive_open(struct connection *conn, struct peer_socket *sock,
			 const struct peer_message *message)
{
	switch (message->type) {
	case PEER_OPEN:
		connection_on_open(conn, sock, message);
		break;
	case PEER_ACCEPTED:
		connection_on_accepted(conn, message);
		break;
	case PEER_REFUSED:
		connection_on_refused(conn, message);
		break;
	case PEER_CLOSE:
		conn->data = message->data;
		conn->peer_rx_state = message->rx_state;
		connection_close(conn, fault_mirror(message->fault), false);
		reply(sock, message, PEER_CLOSE_ACK, FAULT(REASON_NONE));
		break;
	case PEER_STATE:
	case PEER_STATE_ACK:
		on_state(conn, sock, message);
		break;
	case PEER_OFFER:
		connection_on_offer(conn, sock, message);
		break;
	case PEER_PAUSE:
		connection_on_pause(conn, sock, message);
		break;
	case PEER_QUIET:
		if (!message->pause_number || message->pause_number == conn->move.own_number)
			connection_on_quiet(conn, message->attempt, true);
		break;
	default:
		if (conn->phase == PHASE_OPENING) /* an ANSWER overtook ACCEPTED on another link */
			connection_withdraw_offer(conn);
		else
			handshake_receive(conn->handshake, sock, message);
	}
}

void connections_receive(struct peer_socket *sock, const struct peer_message *message)
{
	struct connection *conn = connection_find(sock->core, &message->end);

	if (!conn && message->type == PEER_OPEN)
		connection_on_open(NULL, sock, message);
	else if (conn && !conn->peer && conn->phase != PHASE_CLOSED)
		return; /* it is finding its peer again after a restart; the sender will repeat */
	else if (!conn || conn->peer != sock->peer)
		receive_unknown(sock, message);
	else if (conn->phase == PHASE_CLOSED)
		receive_closed(conn, sock, message);
	else
		receive_open(conn, sock, message);
}
