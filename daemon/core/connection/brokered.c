/*
 * The connection_ops of a brokered connection, whose peer runs rdmad. For each attempt the dialler
 * chooses a path, and waits there for its turn. attempt.c then runs the handshake.
 */
#include <errno.h>

#include "daemon/core/connection/handlers.h"
#include "daemon/core/connection/renames.h"
#include "daemon/core/path/choice.h"

static void claim(struct connection *conn, const struct broker_message *message)
{
	if (connection_is_dialler(conn) && !message->accepted)
		opening_look_up_peer(conn, NULL);
	else
		restart_resume(conn, message);
}

static void progress(struct connection *conn, const struct broker_message *message)
{
	if (!conn->handshake)
		return;
	if (message->type == BROKER_PREPARED)
		handshake_prepared(conn->handshake, &message->qp, message->at_once);
	else if (message->type == BROKER_ACTIVATED)
		handshake_activated(conn->handshake);
	else if (message->type == BROKER_PROBED)
		handshake_probed(conn->handshake);
}

/* NULL if there is none. errno is then ENOMEM if that is only for lack of memory. */
static struct path *next_path(struct connection *conn)
{
	struct path *path = conn->path, *earlier;

	errno = 0;
	earlier = moves_path_to_return_to(conn);
	if (earlier)
		path = earlier;
	else if (!path || path->state != PATH_UP || path_is_drained(path) ||
		 choice_may_move(&conn->params, &conn->binding))
		path = choose_path(conn->peer, connection_request(conn));
	return renames_review_path(conn, path);
}

static void queue_on_path(struct connection *conn)
{
	struct path *path = next_path(conn);

	/* If its rail is gone, it stays on its path, which tells it when the rail returns. */
	if (path)
		connection_set_path(conn, path);
	if (conn->path) {
		if (list_empty(&conn->waiting_node))
			list_append(&conn->path->waiting, &conn->waiting_node);
		path_hurry(conn->path);
		timer_kick(&conn->path->give_turns);
	} else if (!conn->generation && !conn->params.persistent && peer_is_connected(conn->peer)) {
		closing_close(conn, errno == ENOMEM ? FAULT_NO_MEMORY : choice_obstacle(conn->peer),
			      true);
	} else {
		timer_start(&conn->retry, conn->core->settings.backoff_max);
	}
}

static void retry(struct connection *conn)
{
	if (attempt_is_wanted(conn)) {
		queue_on_path(conn);
	} else if (!connection_is_dialler(conn) && !conn->generation) {
		/* A dialler that has vanished since its OPEN sends nothing, so the acceptor asks.
		 */
		exchange_sync(conn);
		timer_start(&conn->retry, OFFER_TIMEOUT);
	}
}

static bool end_attempt(struct connection *conn, const struct fault *fault)
{
	attempt_learn_approach(conn, fault);
	attempt_end(conn);
	return true;
}

static void reconnect(struct connection *conn)
{
	moves_request(conn, REQUEST_RECONNECT);
}

static void stop(struct connection *conn)
{
	attempt_end(conn);
	opening_drop_early_offer(conn, NULL);
	peer_lookup_leave(&conn->waiter);
	connection_set_path(conn, NULL);
	moves_end_pause(conn);
	conn->move.step = MOVE_NONE;
	list_remove(&conn->move.node);
	timer_stop(&conn->move.timer);
	conn->sync.token = 0;
	list_remove(&conn->sync.credit_node);
	timer_stop(&conn->sync.timer);
}

static struct fault obstacle(const struct connection *conn)
{
	bool requesting = conn->state == CONN_REQUESTING;

	if (conn->path && conn->path->state != PATH_UP)
		return path_obstacle(conn->path);
	if (conn->attempt_error.reason)
		return conn->attempt_error;
	if (conn->handshake && !requesting)
		return handshake_obstacle(conn->handshake);
	if (!conn->path && connection_is_dialler(conn))
		return choice_obstacle(conn->peer);
	return requesting ? FAULT_REMOTE(REASON_NOT_ACCEPTED) : FAULT(REASON_HANDSHAKE_TIMEOUT);
}

const struct connection_ops brokered_ops = {
	.claim = claim,
	.accept = opening_tell_peer_of_accept,
	.progress = progress,
	.retry = retry,
	.end_attempt = end_attempt,
	.reconnect = reconnect,
	.stop = stop,
	.obstacle = obstacle,
	.closed_life = CLOSED_ID_LIFE,
};
