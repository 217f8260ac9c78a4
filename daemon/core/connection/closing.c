/*
 * The end of a connection. A closed connection is kept until both its library and its peer know of
 * the close. The peer is told by a CLOSE that is repeated until it is acknowledged, or expires.
 */
#include "daemon/core/common/io.h"
#include "daemon/core/connection/handlers.h"
#include "daemon/core/path/cause.h"
#include "lib/base/system.h"

/* A planned move ends within this time, and so does the delivery of a peer's CLOSE. */
#define BRIEF_RECOVERY (1 * SECOND)

static void release_if_all_know(struct connection *conn)
{
	if (conn->client || conn->sync.token)
		return;
	io_state_file_erase(conn->core, &conn->slot);
	timer_stop(&conn->sync.timer);
	timer_start(&conn->deadline, connection_is_dialler(conn) ? 0 : conn->ops->closed_life);
}

static void leave_client(struct connection *conn)
{
	conn->client = NULL;
	list_remove(&conn->client_node);
}

void closing_start_telling_peer(struct connection *conn)
{
	timer_start(&conn->deadline, CLOSE_EXPIRY);
	conn->sync.token = core_token(conn->core);
	exchange_sync(conn);
}

/* Returns the failure that an application has left the connection in, if there is one. */
static struct fault unhealed_failure(const struct connection *conn, const struct fault *ending)
{
	bool planned = fault_is_planned(&conn->last_error);
	struct fault failure = planned ? conn->attempt_error : conn->last_error;
	bool has_left = ending->reason == REASON_CLOSED || ending->reason == REASON_ABORTED ||
			ending->reason == REASON_EXITED;

	if (!has_left || !connection_is(conn, IN(CONN_RECOVERING) | IN(CONN_VERIFYING)) ||
	    conn->params.persistent || fault_is_planned(&failure))
		return FAULT(REASON_NONE);
	/* A peer that leaves can make our QP fail just before its CLOSE arrives. */
	if ((planned || ending->remote) && system_now() - conn->changed < BRIEF_RECOVERY)
		return FAULT(REASON_NONE);
	return failure;
}

static void close_and_tell(struct connection *conn, struct fault ending, bool library, bool peer)
{
	conn->unhealed = unhealed_failure(conn, &ending);
	connection_stop(conn);
	connection_enter(conn, CONN_CLOSED);
	conn->ending = ending;
	conn->changed = system_now();
	if (ending.reason != REASON_REJECTED)
		conn->data.size = 0;
	if (conn->slot != NO_SLOT)
		connection_save(conn);
	connection_notice(conn, NOTICE_CONNECTION_CLOSED, ending);
	if (library) {
		connection_tell_library(conn,
					(struct broker_message){ .type = BROKER_CLOSED,
								 .fault = ending,
								 .data = conn->data,
								 .rx_state = conn->peer_rx_state });
		leave_client(conn);
	}
	if (peer && conn->peer && !conn->peer->rebooted)
		closing_start_telling_peer(conn);
	release_if_all_know(conn);
}

/* The library of an unclaimed connection is told when it registers again. */
void closing_close(struct connection *conn, struct fault ending, bool tell_peer)
{
	if (conn->state != CONN_CLOSED)
		close_and_tell(conn, ending, conn->state != CONN_UNCLAIMED, tell_peer);
}

void closing_close_and_answer(struct connection *conn, struct fault ending, bool tell_peer)
{
	close_and_tell(conn, ending, true, tell_peer);
}

void closing_by_library(struct connection *conn, const struct conn_event *event)
{
	const struct broker_message *close = event->from_library;

	conn->data = close->data;
	conn->rx_state = close->rx_state;
	closing_close_and_answer(conn, close->fault.reason ? close->fault : FAULT(REASON_ABORTED),
				 true);
}

void closing_reject(struct connection *conn, const struct conn_event *event)
{
	conn->data = event->from_library->data;
	if (conn->ops->reject && event->from_library->fault.reason == REASON_REJECTED)
		conn->ops->reject(conn);
	closing_by_library(conn, event);
}

void closing_by_peer(struct connection *conn, const struct conn_event *event)
{
	conn->data = event->from_peer->data;
	conn->peer_rx_state = event->from_peer->rx_state;
	closing_close(conn, fault_mirror(event->from_peer->fault), false);
}

void closing_for_reboot(struct connection *conn, const struct conn_event *event UNUSED)
{
	closing_close(conn, FAULT_REMOTE(REASON_REBOOTED), false);
}

/* A first connect fails with what kept it from being ready. */
void closing_give_up(struct connection *conn, const struct conn_event *event UNUSED)
{
	bool first = !conn->generation || conn->params.persistent;
	struct fault fault = first ? connection_obstacle(conn) : FAULT(REASON_GAVE_UP);

	conn->data.size = 0;
	closing_close(conn, path_explain(conn->path, fault), true);
}

void closing_without_library(struct connection *conn, const struct conn_event *event)
{
	leave_client(conn);
	closing_close(conn, event->fault, true);
}

void closing_forget_library(struct connection *conn, const struct conn_event *event UNUSED)
{
	leave_client(conn);
	release_if_all_know(conn);
}

void closing_forget_peer(struct connection *conn, const struct conn_event *event UNUSED)
{
	conn->sync.token = 0;
	release_if_all_know(conn);
}

void closing_stop_telling_peer(struct connection *conn, const struct conn_event *event)
{
	if (conn->sync.token)
		closing_forget_peer(conn, event);
}

void closing_expire(struct connection *conn, const struct conn_event *event)
{
	if (conn->sync.token)
		closing_forget_peer(conn, event);
	else
		connection_free(conn);
}
