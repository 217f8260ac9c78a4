/*
 * Keeping atomics together although connections are spread over rails.
 *
 * Most adapters' atomics are atomic only within one adapter, so all connections that use them must
 * take the same rail. Nobody knows in advance which do. A managed connection is therefore spread
 * like any other, and both libraries are told to hold atomics back. A library reports its first
 * atomic, and the dialler then moves the connection to the common rail for good.
 *
 * Each end tells the other its atomics_use in ACCEPTED and in every STATE, so a restarted daemon
 * learns it again.
 */
#include "daemon/core/connection/handlers.h"

static void update(struct connection *conn, enum atomics_use *known, enum atomics_use reported,
		   bool is_current)
{
	if (reported == ATOMICS_HELD && !(is_current && connection_is(conn, HAS_QP)))
		reported = ATOMICS_USED;
	/* A report may come late, and a restarted daemon may speak before its library has. */
	if (reported == *known || (*known >= ATOMICS_USED && reported < *known))
		return;
	*known = reported;
	if (reported == ATOMICS_HELD)
		conn->atomics_held_until = system_now() + ATOMICS_HOLD_LIMIT;
	connection_handle(conn, EVENT_REVIEW, NULL);
	if (reported == ATOMICS_HELD)
		timer_kick(&conn->peer->moves);
}

void atomics_take_report(struct connection *conn, const struct conn_event *event)
{
	if (!conn->peer || connection_is_adopted(conn))
		return;
	update(conn, &conn->atomics, ATOMICS_HELD, event->from_library->attempt == conn->attempt);
	exchange_sync(conn);
}

void atomics_learn_from_state(struct connection *conn, const struct peer_message *state)
{
	/* Until it has accepted, the peer does not know its application's options. */
	if (conn->state != CONN_REQUESTING)
		update(conn, &conn->peer_atomics, state->atomics,
		       state->attempt >= conn->last_ended);
}

bool atomics_stop_spreading(struct connection *conn)
{
	if (conn->atomics != ATOMICS_UNUSED || !conn->params.moves)
		return false;
	conn->atomics = ATOMICS_USED;
	return true;
}

bool atomics_are_held(const struct connection *conn)
{
	return (conn->atomics == ATOMICS_HELD || conn->peer_atomics == ATOMICS_HELD) &&
	       system_now() < conn->atomics_held_until;
}

bool atomics_must_be_held(const struct connection *conn)
{
	return connection_is_dialler(conn) && conn->atomics != ATOMICS_UNSEEN &&
	       conn->peer_atomics != ATOMICS_UNSEEN &&
	       choice_may_split_atomics(conn->path, connection_request(conn));
}
