/*
 * A connection whose path is silent keeps its QP, because RC's own retries may outlast the outage.
 * It is only marked as stalled. The library may see the QP fail before the daemon does, so it is
 * told the path's fault beforehand, and can report that as the cause.
 */
#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/connection/handlers.h"
#include "lib/base/system.h"

static void tell_library(struct connection *conn, struct fault fault)
{
	connection_tell_library(conn,
				(struct broker_message){ .type = BROKER_STALL,
							 .attempt = conn->attempt,
							 .stalled = conn->state == CONN_STALLED,
							 .fault = fault });
}

void stall_begin(struct connection *conn, const struct conn_event *event)
{
	if (!conn->path->silence.reason)
		return;
	connection_enter(conn, CONN_STALLED);
	/* Only a local fault makes the daemon tell the peer that the generation has ended. */
	conn->stall_fault =
		conn->path->silence.remote ? FAULT(REASON_PATH_SILENT) : conn->path->silence;
	connection_notice(conn, NOTICE_CONNECTION_STALLED, conn->path->fault);
	stall_renew(conn, event);
}

void stall_renew(struct connection *conn, const struct conn_event *event UNUSED)
{
	conn->stall_fault = fault_attribute(conn->stall_fault, &conn->path->fault);
	tell_library(conn, conn->path->fault);
}

void stall_end(struct connection *conn, const struct conn_event *event)
{
	connection_enter(conn, CONN_READY);
	conn->stall_ended = system_now();
	connection_notice(conn, NOTICE_CONNECTION_RESUMED, FAULT(REASON_NONE));
	stall_clear_in_library(conn, event);
}

/* Also for a ready connection: its library may have heard of a stall before a restart. */
void stall_clear_in_library(struct connection *conn, const struct conn_event *event UNUSED)
{
	tell_library(conn, FAULT(REASON_NONE));
	if (conn->binding.mtu > conn->path->mtu)
		connection_handle(conn, EVENT_REVIEW, NULL);
}

/*
 * On Linux 6.1, a Soft-RoCE QP hangs if it finds no route for a send while an earlier one has no
 * ACK. It gives no completion and no event, and stays in RTS. The only sign is a send that was
 * outstanding during a stall, and neither completes nor runs out of retries now that the path
 * works.
 */
static bool seems_hung(const struct connection *conn)
{
	usec_t oldest_seen = conn->stats_at - conn->stats.oldest_ms * MSEC;

	return conn->stats.hung && conn->state == CONN_READY && conn->stall_ended > conn->changed &&
	       oldest_seen <= conn->stall_ended + SEND_AGE_ERROR;
}

/*
 * A QP that retransmits for ever shows the same sign. A managed one does that only after RNR NAKs,
 * and loses nothing if it is replaced then. An adopted one can do it for an atomic, with a retry
 * count of 7, and its replacement would also end the other QPs of an SRQ.
 */
static bool may_be_retransmitting(const struct connection *conn)
{
	const struct rail *rail = rails_find(&conn->core->inventory.rails, &conn->binding.local);

	return !rail ||
	       io_port_retransmits(conn->core, rail,
				   RETRANSMISSION_GAP + conn->stats.ack_timeout_ms * MSEC * 2);
}

void stall_replace_hung_qp(struct connection *conn)
{
	if (seems_hung(conn) && !conn->client->frozen &&
	    !(connection_is_adopted(conn) && may_be_retransmitting(conn)))
		moves_request(conn, REQUEST_FOR_HUNG_QP);
	else
		moves_withdraw_request(conn, REQUEST_FOR_HUNG_QP);
}
