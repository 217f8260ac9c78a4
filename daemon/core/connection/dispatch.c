/* Finds the connections that a message or a path's news is for, and answers for unknown ids. */
#include "daemon/core/connection/dispatch.h"

#include "daemon/core/common/io.h"
#include "daemon/core/connection/adoption.h"
#include "daemon/core/connection/handlers.h"
#include "daemon/core/connection/reboot.h"
#include "daemon/core/connection/renames.h"
#include "daemon/core/fairness/quota.h"
#include "daemon/core/path/choice.h"

static enum conn_event_type library_event(const struct broker_message *message)
{
	switch (message->type) {
	case BROKER_CONNECTION:
		return EVENT_LIBRARY_DESCRIBES;
	case BROKER_ADOPT:
		return EVENT_LIBRARY_ADOPTS;
	case BROKER_KEY:
		return EVENT_LIBRARY_KEY;
	case BROKER_REPLACE:
		return EVENT_RECONNECT;
	case BROKER_STATS:
		return EVENT_LIBRARY_STATS;
	case BROKER_FAULT:
		return EVENT_LIBRARY_FAULT;
	case BROKER_QUIET:
		return EVENT_LIBRARY_QUIET;
	case BROKER_IDLE:
	case BROKER_BUSY:
		return EVENT_LIBRARY_TRAFFIC;
	case BROKER_ATOMICS:
		return EVENT_LIBRARY_ATOMICS;
	case BROKER_CLOSE:
		return EVENT_LIBRARY_CLOSES;
	default:
		return EVENT_LIBRARY_PROGRESS;
	}
}

/* `conn` is NULL, closed, or another library's. `refusal` is the answer for NULL. */
static void answer_closed(struct client *client, const struct end *end, struct connection *conn,
			  struct fault refusal)
{
	struct broker_message answer = { .type = BROKER_CLOSED, .end = *end };
	bool own = conn && conn->state == CONN_CLOSED && conn->owner.uid == client->identity.uid;

	answer.fault = conn ? FAULT(REASON_NOT_ALLOWED) : refusal;
	if (own) {
		answer.fault = conn->ending;
		answer.data = conn->data;
		answer.rx_state = conn->peer_rx_state;
	}
	client_send(client, &answer);
	if (own && conn->client == client)
		connection_handle(conn, EVENT_LIBRARY_GONE, NULL);
}

void dispatch_from_library(struct client *client, const struct broker_message *message)
{
	struct connection *conn = connection_find(client->core, &message->end);
	struct fault refusal = FAULT(REASON_CLOSED);
	bool describes = message->type == BROKER_CONNECTION || message->type == BROKER_ADOPT;

	if (message->type == BROKER_ADOPT && adoption_repeat_match(client, &message->end))
		return;
	if (!conn && describes) {
		refusal = quota_check_connection(client->user);
		if (!refusal.reason) {
			conn = connection_new(client, &message->end);
			refusal = FAULT_NO_MEMORY;
		}
	}
	if (message->type == BROKER_ENDING)
		io_late_ending(client, message);
	else if (conn && conn->client == client && conn->state != CONN_CLOSED)
		connection_handle(conn, library_event(message),
				  &(struct conn_event){ .from_library = message });
	else if (describes || message->type == BROKER_CLOSE)
		answer_closed(client, &message->end, conn, refusal);
	else if (message->type == BROKER_STATS)
		io_late_stats(client, message);
}

static enum conn_event_type peer_event(const struct peer_message *message)
{
	static const enum conn_event_type events[] = {
		[PEER_OPEN] = EVENT_PEER_OPEN,	     [PEER_ACCEPTED] = EVENT_PEER_ACCEPTED,
		[PEER_REFUSED] = EVENT_PEER_REFUSED, [PEER_OFFER] = EVENT_PEER_OFFER,
		[PEER_STATE] = EVENT_PEER_STATE,     [PEER_STATE_ACK] = EVENT_PEER_STATE_ACK,
		[PEER_PAUSE] = EVENT_PEER_PAUSE,     [PEER_QUIET] = EVENT_PEER_QUIET,
		[PEER_CLOSE] = EVENT_PEER_CLOSE,     [PEER_CLOSE_ACK] = EVENT_PEER_CLOSE_ACK,
		[PEER_MATCHED] = EVENT_PEER_MATCHED, [PEER_UNMATCHED] = EVENT_PEER_UNMATCHED,
		[PEER_KEY] = EVENT_PEER_KEY,
	};

	return message->type < ARRAY_SIZE(events) && events[message->type] ? events[message->type]
									   : EVENT_PEER_HANDSHAKE;
}

static void reply(struct peer_socket *sock, const struct peer_message *to,
		  enum peer_message_type type, enum reason reason)
{
	peer_socket_send(sock, &(struct peer_message){ .type = type,
						       .end = end_opposite(to->end),
						       .fault = FAULT(reason) });
}

/* It gives no answer while a library that has yet to register might hold the id. */
static void answer_unknown(struct peer_socket *sock, const struct peer_message *message)
{
	bool expects_answer = message->type == PEER_OPEN || message->type == PEER_ACCEPTED ||
			      message->type == PEER_STATE || message->type == PEER_OFFER;

	if (sock->core->unrecorded_count)
		return;
	if (message->type == PEER_CLOSE)
		reply(sock, message, PEER_CLOSE_ACK, REASON_NONE);
	else if (expects_answer && !message->early && !core_is_starting(sock->core))
		reply(sock, message, PEER_CLOSE, REASON_FORGOTTEN);
}

/* An unmatched connection has no peer yet, so matching.c checks who sent its messages. */
static bool is_for(const struct connection *conn, const struct peer_socket *sock,
		   const struct peer_message *message)
{
	if (conn->state != CONN_UNMATCHED)
		return conn->peer == sock->peer;
	return message->type == PEER_MATCHED || message->type == PEER_UNMATCHED ||
	       message->type == PEER_STATE || message->type == PEER_CLOSE;
}

static void from_peer(struct peer_socket *sock, const struct peer_message *message)
{
	struct connection *conn = connection_find(sock->core, &message->end);

	if (message->type == PEER_MATCH) {
		matching_dispatch_request(sock, message);
	} else if (!conn && message->type == PEER_OPEN) {
		opening_admit_request(sock, message);
	} else if (conn && is_for(conn, sock, message)) {
		connection_handle(conn, peer_event(message),
				  &(struct conn_event){ .from_peer = message, .sock = sock });
		if (message->type == PEER_CLOSE)
			reply(sock, message, PEER_CLOSE_ACK, REASON_NONE);
	} else if (!conn || conn->peer || conn->state == CONN_CLOSED) {
		answer_unknown(sock, message);
	} /* Otherwise it is looking its peer up again after a restart, and the sender repeats. */
}

static void tell_path_connections(struct path *path, enum conn_event_type type,
				  const struct conn_event *event)
{
	list_each(conn, &path->connections, struct connection, path_node)
		connection_handle(conn, type, event);
}

static void from_path(struct path *path, enum path_news news)
{
	struct connection *conn;

	switch (news) {
	case NEWS_PATH_UP:
		tell_path_connections(path, EVENT_PATH_UP, NULL);
		break;
	case NEWS_PATH_DOWN:
		tell_path_connections(path, EVENT_PATH_DOWN, NULL);
		break;
	case NEWS_PATH_HAS_ROOM:
		while (path->state == PATH_UP && path_has_room(path) &&
		       (conn = list_pop(&path->waiting, struct connection, waiting_node)))
			connection_handle(conn, EVENT_TURN, NULL);
	}
}

static void on_cause(struct path *path, struct fault fault, bool proven)
{
	const struct conn_event event = { .fault = fault, .proven = proven };

	tell_path_connections(path, EVENT_PATH_CAUSE, &event);
	list_each(conn, &path->peer->connections, struct connection, peer_node)
		if (recovery_has_left(conn, path))
			recovery_learn_cause(conn, &event);
}

static void from_peer_news(struct peer *peer, enum peer_news news)
{
	switch (news) {
	case NEWS_PATHS_CHANGED:
		list_each(conn, &peer->connections, struct connection, peer_node)
			connection_handle(conn, EVENT_REVIEW, NULL);
		moves_start_planned(peer);
		break;
	case NEWS_TIME_TO_MOVE:
		moves_start_planned(peer);
		break;
	case NEWS_RAILS_CHANGED:
		list_each(conn, &peer->displaced, struct connection, move.node)
			conn->move.not_before = 0;
		break;
	case NEWS_MESSAGES_LOST:
		list_each(conn, &peer->connections, struct connection, peer_node)
			exchange_sync(conn);
		break;
	case NEWS_CONTACT_CHANGED:
		list_each(conn, &peer->connections, struct connection, peer_node)
			adoption_tell_of_contact(conn);
	}
}

static bool has_movable_connection(const struct path *path)
{
	list_each(conn, &path->connections, struct connection, path_node)
		if (connection_is(conn, HAS_QP) && choice_may_move(&conn->params, &conn->binding))
			return true;
	return false;
}

const struct path_upcalls dispatch_upcalls = {
	.path_news = from_path,
	.path_cause = on_cause,
	.peer_news = from_peer_news,
	.peer_message = from_peer,
	.peer_hello = reboot_check_hello,
	.peer_rails = renames_follow_peer,
	.has_movable_connection = has_movable_connection,
	.connections_are_idle = traffic_is_absent,
};
