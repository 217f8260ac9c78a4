/*
 * When the dialler takes a working or stalled connection to another path. It ends the generation,
 * and the next attempt chooses afresh.
 *
 * A connection that is not on its home path is listed as displaced, and only those are looked at
 * again as time passes. Before a move that no fault forces, both ends of a managed connection are
 * paused, so that the cut leaves nothing in doubt.
 */
#include <errno.h>

#include "daemon/core/choice.h"
#include "daemon/core/connection.h"
#include "lib/util/system.h"

static bool is_under_way(const struct connection *conn)
{
	return timer_running(&conn->move.timer);
}

/* NULL unless another path is both better and known to work. */
static struct path *better_path(struct connection *conn)
{
	struct path *path = choose_path(conn->peer, &conn->terms, &conn->binding);

	return path && path != conn->path && path->state == PATH_UP ? path : NULL;
}

void connection_review_place(struct connection *conn)
{
	const struct path *path = conn->path;
	const struct path *home;

	if (conn->phase != PHASE_READY || !path || !connection_is_dialler(conn) ||
	    !choice_is_open(&conn->terms, &conn->binding))
		return;
	if (path->state != PATH_UP && path->silent && better_path(conn)) {
		connection_fail(conn, conn->attempt, path->fault);
		return;
	}
	if (conn->move.reason)
		return;
	if (is_under_way(conn))
		timer_kick(&conn->peer->moves);
	timer_stop(&conn->move.timer);
	home = choose_home(conn->peer, &conn->terms, &conn->binding);
	if (home && home != path)
		list_append(&conn->peer->displaced, &conn->move.node);
	else
		list_remove(&conn->move.node);
}

void connection_end_pause(struct connection *conn)
{
	conn->move.reason = REASON_NONE;
	conn->move.quiet = conn->move.peer_quiet = conn->move.peer_asked = false;
}

static void cut(struct connection *conn)
{
	timer_start(&conn->move.timer, MOVE_TIMEOUT);
	connection_fail(conn, conn->attempt, FAULT(conn->move.reason));
}

static void pause_library(struct connection *conn)
{
	connection_tell(conn,
			(struct broker_message){ .type = BROKER_PAUSE, .attempt = conn->attempt });
}

static void begin(struct connection *conn, enum reason reason)
{
	conn->move.reason = reason;
	conn->move.quiet = conn->move.peer_quiet = false;
	if (conn->terms.mode != MODE_MANAGED) {
		cut(conn);
		return;
	}
	timer_start(&conn->move.timer, PAUSE_TIMEOUT);
	pause_library(conn);
	connection_send(conn,
			(struct link_message){ .type = LINK_PAUSE, .attempt = conn->attempt });
}

int connection_reconnect(struct connection *conn)
{
	if (conn->phase != PHASE_READY)
		return -ENOTCONN;
	if (conn->move.reason)
		conn->move.reason = REASON_REQUESTED;
	else
		begin(conn, REASON_REQUESTED);
	return 0;
}

void connection_on_pause(struct connection *conn, const struct link_message *message)
{
	if (conn->phase != PHASE_READY || message->attempt != conn->attempt)
		return;
	conn->move.peer_asked = true;
	pause_library(conn);
}

void connection_on_quiet(struct connection *conn, uint32_t attempt, bool remote)
{
	struct move *move = &conn->move;

	if (conn->phase != PHASE_READY || attempt != conn->attempt)
		return;
	*(remote ? &move->peer_quiet : &move->quiet) = true;
	if (!remote && move->peer_asked) {
		move->peer_asked = false;
		connection_send(conn,
				(struct link_message){ .type = LINK_QUIET, .attempt = attempt });
	}
	if (move->reason && move->quiet && move->peer_quiet)
		cut(conn);
}

/* Only an operator's reconnect goes ahead without quiet. */
void connection_on_move_timer(void *owner)
{
	struct connection *conn = owner;

	if (conn->move.reason == REASON_REQUESTED) {
		cut(conn);
		return;
	}
	if (conn->move.reason)
		conn->move.not_before = system_now() + MOVE_RETRY_DELAY;
	conn->move.reason = REASON_NONE;
	list_remove(&conn->move.node);
	connection_review_place(conn);
	timer_kick(&conn->peer->moves);
}

static enum reason reason_to_move(struct connection *conn)
{
	struct path *home = choose_home(conn->peer, &conn->terms, &conn->binding);
	const struct path *target;

	if (home)
		home->last_used = system_now();
	if (conn->phase != PHASE_READY || !conn->path || is_under_way(conn) ||
	    system_now() < conn->move.not_before)
		return REASON_NONE;
	target = better_path(conn);
	if (target && path_is_drained(conn->path) && !path_is_drained(target))
		return REASON_DRAINED;
	return target && target == home && path_is_steady(home) ? REASON_MOVED_BACK : REASON_NONE;
}

void peer_move_connections(void *owner)
{
	struct peer *peer = owner;
	unsigned int room = MOVES_AT_ONCE;

	list_each(conn, &peer->moving, struct connection, move.node)
		room--;
	list_each(conn, &peer->displaced, struct connection, move.node) {
		enum reason reason;

		if (!room)
			break;
		reason = reason_to_move(conn);
		if (!reason)
			continue;
		room--;
		list_append(&peer->moving, &conn->move.node);
		begin(conn, reason);
	}
}
