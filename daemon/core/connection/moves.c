/*
 * Failover, failback and draining: ending a generation whose QPs still work, so that the next one
 * can take another path or a smaller MTU.
 *
 * Working QPs may yet outlast a fault, and it takes both daemons and both libraries to replace
 * them. So all four must answer first:
 *
 *	MOVE_ASKING_PEER     PAUSE goes to the peer's library, and QUIET comes back
 *	MOVE_ASKING_LIBRARY  the same with our library
 *	MOVE_BACKING_OFF     one of them did not answer in time, and both will be asked again
 *	MOVE_RECONNECTING    the generation has been ended
 *
 * A managed library holds new sends back, and answers once ending the generation could neither lose
 * a result nor leave a request in doubt. The peer is asked first, so that our sends are not held
 * back for a peer that cannot answer. Without both answers the QPs stay until they fail.
 *
 * A move is urgent if the present path does not carry the connection, and is then repeated until it
 * succeeds. Failbacks, drains and moves off a lossy path are planned. A connection that is not on
 * its home path, is on a lossy one, or holds an atomic back, is in its peer's `displaced` list, and
 * only those connections are looked at again as time passes. A planned move is put off if either
 * library says that it may cost an SRQ a receive.
 */
#include <assert.h>

#include "daemon/core/connection/handlers.h"
#include "daemon/core/path/choice.h"
#include "lib/base/system.h"

/* Long enough for the peer's library to end its pause, and send again. */
#define HELD_MOVE_RETRY_DELAY (700 * MSEC)

static bool is_asking(const struct connection *conn)
{
	return conn->move.step == MOVE_ASKING_PEER || conn->move.step == MOVE_ASKING_LIBRARY;
}

/* A hung QP never drains, so its library may give no QUIET. */
static bool replaces_hung_qp(const struct connection *conn)
{
	return conn->move.request == REQUEST_FOR_HUNG_QP;
}

static bool may_change_path(const struct connection *conn)
{
	return conn->path && connection_is_dialler(conn) &&
	       choice_may_move(&conn->params, &conn->binding);
}

/* NULL unless another path is both better and known to work. */
static struct path *better_path(struct connection *conn)
{
	struct path *path =
		may_change_path(conn) ? choose_path(conn->peer, connection_request(conn)) : NULL;

	return path && path != conn->path && path->state == PATH_UP ? path : NULL;
}

/* No connection moves onto a drained device, even if its own is drained too. */
static struct path *home_path(struct connection *conn)
{
	struct path *home = choose_home(conn->peer, connection_request(conn));

	return home && !path_is_drained(home) ? home : NULL;
}

static struct fault urgent_reason(struct connection *conn)
{
	const struct path *path = conn->path;
	struct fault fault = recovery_rail_fault(conn);

	if (fault.reason || !path || !connection_is_dialler(conn))
		return fault;
	if (path->state == PATH_UP)
		return FAULT(path->mtu < conn->binding.mtu ? REASON_MTU_REDUCED : REASON_NONE);
	return path->silence.reason && better_path(conn) ? path->silence : FAULT(REASON_NONE);
}

/* Whether only the path's peer socket has failed, as when the peer's daemon restarts. */
static bool lacks_only_a_daemon(const struct path *path)
{
	enum reason reason = path->fault.reason;

	return path->state == PATH_DOWN && !path->silence.reason &&
	       (reason == REASON_NO_DAEMON || reason == REASON_DAEMON_SILENT ||
		reason == REASON_LINK_LOST);
}

/*
 * A held atomic needs a new generation, even on the same path, because that one holds none back.
 * The move waits for a home that lacks only a daemon, and not for one whose rail is dead.
 */
static bool must_release_atomics(struct connection *conn)
{
	const struct path *path, *home;

	if (!atomics_are_held(conn) || !may_change_path(conn))
		return false;
	path = choose_path(conn->peer, connection_request(conn));
	home = home_path(conn);
	return path && path->state == PATH_UP && !(home && lacks_only_a_daemon(home));
}

static enum reason planned_reason(struct connection *conn)
{
	const struct path *target = better_path(conn);

	if (must_release_atomics(conn))
		return REASON_MOVED_BACK;
	if (!target || path_is_drained(target))
		return REASON_NONE;
	if (path_is_drained(conn->path))
		return REASON_DRAINED;
	if (conn->path->avoided && choice_avoids(conn->path, connection_request(conn)) &&
	    !choice_avoids(target, connection_request(conn)))
		return REASON_LOSSY;
	return target == home_path(conn) && path_is_steady(target) &&
			       !choice_avoids(target, connection_request(conn))
		       ? REASON_MOVED_BACK
		       : REASON_NONE;
}

void moves_end_pause(struct connection *conn)
{
	struct move *move = &conn->move;

	if (is_asking(conn))
		move->step = MOVE_RECONNECTING;
	move->urgent = false;
	move->request = REQUEST_NONE;
	move->answer_until = move->tries = 0;
}

static void finish(struct connection *conn)
{
	moves_end_pause(conn);
	conn->move.step = MOVE_NONE;
	timer_stop(&conn->move.timer);
	list_remove(&conn->move.node);
	if (conn->move.paced)
		timer_kick(&conn->peer->moves);
	conn->move.paced = false;
}

/* The reason is decided only now: a path may have returned, or been drained, meanwhile. */
static void end_generation(struct connection *conn)
{
	struct fault fault = urgent_reason(conn);

	if (!fault.reason && replaces_hung_qp(conn))
		fault = conn->stall_fault;
	if (!fault.reason)
		fault = FAULT(conn->move.request ? REASON_REQUESTED : planned_reason(conn));
	if (!fault.reason) {
		finish(conn);
		moves_review(conn, NULL);
		return;
	}
	timer_start(&conn->move.timer, MOVE_TIMEOUT);
	connection_fail(conn, conn->attempt, fault);
}

/* Returns whether an answer will come. An older library gives none for a raw connection. */
static bool pause_library(struct connection *conn)
{
	if (conn->params.mode == MODE_RAW && !(conn->client->features & BROKER_FEATURE_RAW_QUIET))
		return false;
	connection_tell_library(
		conn, (struct broker_message){ .type = BROKER_PAUSE, .attempt = conn->attempt });
	return true;
}

static void ask_library(struct connection *conn, usec_t due)
{
	conn->move.step = MOVE_ASKING_LIBRARY;
	timer_start(&conn->move.timer, due - system_now());
	if (!pause_library(conn))
		end_generation(conn);
}

/* An older daemon gives no answer for a raw connection either. */
static bool peer_will_answer(const struct connection *conn)
{
	return conn->params.mode != MODE_RAW || !peer_is_connected(conn->peer) ||
	       peer_has_feature(conn->peer, PEER_FEATURE_RAW_QUIET);
}

static void ask_peer(struct connection *conn)
{
	const struct path *target = better_path(conn);

	conn->move.step = MOVE_ASKING_PEER;
	timer_start(&conn->move.timer, PAUSE_TIMEOUT);
	if (peer_will_answer(conn))
		peer_send(conn->peer, target ? target : conn->path,
			  &(struct peer_message){ .type = PEER_PAUSE,
						  .end = end_opposite(conn->end),
						  .attempt = conn->attempt,
						  .pause_number = ++conn->move.own_number });
	else
		ask_library(conn, conn->move.timer.due);
}

/* The wait after a failed move must not keep a connection on a path that it reached after all. */
static void forget_failed_move(struct connection *conn)
{
	struct move *move = &conn->move;

	if (!address_is_set(&move->returned_to) ||
	    address_equal(&move->returned_to, &conn->binding.local))
		return;
	move->returned_to = (struct address){ { 0 } };
	move->not_before = 0;
}

void moves_review(struct connection *conn, const struct conn_event *event UNUSED)
{
	const struct path *home;

	if (!conn->peer) /* a plain connection never moves */
		return;
	if (conn->move.step == MOVE_RECONNECTING)
		finish(conn);
	forget_failed_move(conn);
	if (!conn->move.urgent && client_is_answering(conn->client) && urgent_reason(conn).reason) {
		conn->move.urgent = true;
		conn->move.urgent_since = system_now();
		ask_peer(conn); /* an earlier PAUSE may have gone by the path that failed */
		return;
	}
	if (is_asking(conn) || !may_change_path(conn))
		return;
	home = home_path(conn);
	if ((home && home != conn->path) || conn->path->avoided || atomics_are_held(conn))
		list_append(&conn->peer->displaced, &conn->move.node);
	else
		list_remove(&conn->move.node);
}

/* Each PAUSE holds the peer's sends back, and too many on one socket are all answered late. */
static void ask_again_later(struct connection *conn)
{
	struct move *move = &conn->move;
	usec_t delay = backoff(MOVE_RETRY_FIRST, MOVE_RETRY_DELAY, move->tries++);
	usec_t to_give_up = move->urgent_since + conn->params.give_up_ms * MSEC - system_now();

	move->step = MOVE_BACKING_OFF;
	timer_start(&move->timer, to_give_up > 0 ? MIN(delay, to_give_up) : delay);
}

/* Whether its QPs may be working while no path could make new ones. */
static bool cannot_be_replaced(const struct connection *conn)
{
	if (!conn->path || conn->state == CONN_STALLED)
		return false;
	list_each(path, &conn->peer->paths, struct path, node)
		if (path->state == PATH_UP &&
		    (path == conn->path || choice_may_move(&conn->params, &conn->binding)))
			return false;
	return true;
}

static void ask_for_reconnect(struct connection *conn)
{
	if (cannot_be_replaced(conn))
		ask_again_later(conn);
	else
		ask_peer(conn);
}

void moves_request(struct connection *conn, enum move_request request)
{
	if (request <= conn->move.request)
		return;
	conn->move.request = request;
	exchange_sync(conn); /* its acknowledgement shows that the peer's daemon runs */
	if (!is_asking(conn))
		ask_for_reconnect(conn);
}

void moves_withdraw_request(struct connection *conn, enum move_request request)
{
	if (conn->move.request == request)
		conn->move.request = REQUEST_NONE;
}

/* QUIET takes the socket that PAUSE came by, because this end may not know of the fault yet. */
static void answer_peer(struct connection *conn, bool risks_receive)
{
	struct move *move = &conn->move;

	if (system_now() >= move->answer_until)
		return;
	move->answer_until = 0;
	peer_send_between(conn->peer, &move->asked_at, &move->asked_from,
			  &(struct peer_message){ .type = PEER_QUIET,
						  .end = end_opposite(conn->end),
						  .attempt = conn->attempt,
						  .pause_number = move->peer_number,
						  .risks_receive = risks_receive });
}

void moves_take_pause(struct connection *conn, const struct conn_event *event)
{
	if (event->from_peer->attempt != conn->attempt || !client_is_answering(conn->client))
		return;
	conn->move.answer_until = system_now() + PAUSE_TIMEOUT;
	conn->move.peer_number = event->from_peer->pause_number;
	conn->move.asked_at = event->sock->local;
	conn->move.asked_from = event->sock->remote;
	if (!pause_library(conn) || replaces_hung_qp(conn))
		answer_peer(conn, false);
}

/* If this daemon was held up, the pause that an answer speaks of may be over already. */
static bool awaits_answer(const struct connection *conn, enum move_step step)
{
	return conn->move.step == step && system_now() <= conn->move.timer.due;
}

/* Returns false if the move is urgent or requested, and so goes ahead. */
static bool put_off_planned_move(struct connection *conn)
{
	struct move *move = &conn->move;
	usec_t answer_until = move->answer_until;

	if (move->request || urgent_reason(conn).reason || !planned_reason(conn))
		return false;
	if (system_now() > move->not_before + MOVE_RETRY_DELAY) /* a new move, not a retry */
		move->times_put_off = 0;
	move->not_before =
		system_now() + backoff(MOVE_RETRY_DELAY, FAILED_MOVE_DELAY, move->times_put_off++);
	move->returned_to = conn->binding.local;
	finish(conn);
	move->answer_until = answer_until; /* the peer may be asking for a move of its own */
	moves_review(conn, NULL);
	return true;
}

void moves_take_peer_quiet(struct connection *conn, const struct conn_event *event)
{
	const struct peer_message *quiet = event->from_peer;

	/* An older daemon sends no number. */
	if (quiet->attempt != conn->attempt || !awaits_answer(conn, MOVE_ASKING_PEER) ||
	    (quiet->pause_number && quiet->pause_number != conn->move.own_number))
		return;
	if (!quiet->risks_receive || !put_off_planned_move(conn))
		ask_library(conn, conn->move.timer.due + PAUSE_EXTENSION);
}

void moves_take_library_quiet(struct connection *conn, const struct conn_event *event)
{
	const struct broker_message *quiet = event->from_library;

	if (quiet->attempt != conn->attempt)
		return;
	answer_peer(conn, quiet->risks_receive);
	if (!awaits_answer(conn, MOVE_ASKING_LIBRARY))
		return;
	if (!quiet->risks_receive || !put_off_planned_move(conn))
		end_generation(conn);
}

static bool peer_is_still_paused(const struct connection *conn)
{
	return conn->move.step == MOVE_ASKING_LIBRARY &&
	       system_now() <= conn->move.timer.due + PAUSE_LATENESS;
}

/*
 * An operator's reconnect goes ahead without QUIET, but not without the peer's daemon. One for a
 * hung QP needs the peer's QUIET too: sends are also stuck if that application is stopped.
 */
static void continue_reconnect(struct connection *conn)
{
	if (!is_asking(conn))
		ask_for_reconnect(conn);
	else if (conn->sync.token || (replaces_hung_qp(conn) && !peer_is_still_paused(conn)))
		ask_again_later(conn);
	else if (conn->move.step == MOVE_ASKING_PEER)
		ask_library(conn, system_now() + PAUSE_EXTENSION);
	else
		end_generation(conn);
}

/* The time that our own link has been down counts towards the application's limit. */
static bool is_past_give_up(const struct connection *conn, const struct fault *urgent)
{
	return urgent->reason == REASON_LINK_DOWN && !urgent->remote && conn->params.give_up_ms &&
	       system_now() - conn->move.urgent_since >= conn->params.give_up_ms * MSEC;
}

void moves_on_timer(void *owner)
{
	struct connection *conn = owner;
	struct move *move = &conn->move;
	struct fault urgent = move->urgent ? urgent_reason(conn) : FAULT(REASON_NONE);

	if (is_past_give_up(conn, &urgent)) {
		end_generation(conn);
		timer_kick(&conn->deadline);
	} else if (move->request) {
		continue_reconnect(conn);
	} else if (urgent.reason && is_asking(conn)) {
		ask_again_later(conn);
	} else if (urgent.reason) {
		ask_peer(conn);
	} else {
		if (is_asking(conn) && !move->urgent)
			move->not_before =
				system_now() +
				(atomics_are_held(conn) ? HELD_MOVE_RETRY_DELAY : MOVE_RETRY_DELAY);
		finish(conn);
		if (connection_is(conn, HAS_QP))
			moves_review(conn, NULL);
	}
}

/* The new path works, yet this connection gets no QP there: its library may not have the device. */
struct path *moves_path_to_return_to(struct connection *conn)
{
	enum reason reason = conn->last_error.reason;
	struct path *left =
		path_find(conn->peer, &conn->binding.local, &conn->binding.remote, true);

	if ((reason != REASON_MOVED_BACK && reason != REASON_DRAINED && reason != REASON_LOSSY) ||
	    conn->failures <= MOVE_ATTEMPTS || conn->failures % 2 || !left ||
	    left->state != PATH_UP)
		return NULL;
	/* If the new path was down meanwhile, the failures need not repeat. Its hold-down applies.
	 */
	if (conn->path && conn->path->changed <= conn->changed) {
		conn->move.not_before = system_now() + FAILED_MOVE_DELAY;
		conn->move.returned_to = left->local;
	}
	return left;
}

void moves_start_planned(struct peer *peer)
{
	unsigned int room = MOVES_AT_ONCE;

	list_each(conn, &peer->moving, struct connection, move.node)
		room--;
	list_each(conn, &peer->displaced, struct connection, move.node) {
		struct path *home;

		if (!room)
			break;
		home = home_path(conn);
		if (home)
			home->last_used = system_now();
		assert(timer_running(&conn->move.timer) == (conn->move.step != MOVE_NONE));
		if (!connection_is(conn, HAS_QP) || conn->move.step != MOVE_NONE ||
		    system_now() < conn->move.not_before || !client_is_answering(conn->client) ||
		    !planned_reason(conn))
			continue;
		room--;
		conn->move.paced = true;
		list_append(&peer->moving, &conn->move.node);
		ask_peer(conn);
	}
}
