/*
 * Making connections wait for their user_peer_limit. One user's connections to one peer may have
 * only a part of a path's handshakes, and send only so many messages a second.
 */
#include "daemon/core/connection/handlers.h"

bool pacing_admits_handshake(struct connection *conn)
{
	if (user_peer_limit_has_room(conn->limit, conn->path->handshakes) &&
	    !timer_running(&conn->limit->resume))
		return true;
	list_append(&conn->limit->awaiting_handshake, &conn->waiting_node);
	return false;
}

bool pacing_admits_message(struct connection *conn)
{
	if (user_peer_limit_take_credit(conn->limit))
		return true;
	if (list_empty(&conn->sync.credit_node))
		list_append(&conn->limit->awaiting_credit, &conn->sync.credit_node);
	return false;
}

static void resume_turn(struct connection *conn)
{
	struct path *path = conn->path;

	if (path && path->state == PATH_UP && path_has_room(path))
		connection_handle(conn, EVENT_TURN, NULL);
	else
		timer_kick(&conn->retry);
}

static void on_resume(void *owner)
{
	struct user_peer_limit *limit = owner;
	struct connection *conn;

	/* A handshake that fails as it starts sets the timer again, and the rest wait for that. */
	while (!timer_running(&limit->resume) &&
	       (conn = list_first(&limit->awaiting_handshake, struct connection, waiting_node))) {
		if (limit->handshakes &&
		    !(user_peer_limit_has_room(limit, conn->path->handshakes) &&
		      path_has_room(conn->path)))
			return;
		list_remove(&conn->waiting_node);
		resume_turn(conn);
	}
}

static void on_credit(struct user_peer_limit *limit)
{
	struct connection *conn;

	while (limit->credit &&
	       (conn = list_pop(&limit->awaiting_credit, struct connection, sync.credit_node))) {
		if (conn->state == CONN_REQUESTING)
			resume_turn(conn);
		else
			exchange_repeat(conn);
	}
}

const struct user_peer_limit_ops pacing_ops = { on_resume, on_credit };
