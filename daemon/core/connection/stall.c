/*
 * A connection whose path is silent keeps its QP, because RC's own retries may outlast the outage.
 * It is only marked as stalled. The library may see the QP fail before the daemon does, so it is
 * told the path's fault beforehand, and can report that as the cause.
 */
#include "daemon/core/common/io.h"
#include "daemon/core/connection/handlers.h"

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
	connection_notice(conn, NOTICE_CONNECTION_STALLED, conn->path->fault);
	stall_renew(conn, event);
}

void stall_renew(struct connection *conn, const struct conn_event *event UNUSED)
{
	tell_library(conn, conn->path->fault);
}

void stall_end(struct connection *conn, const struct conn_event *event)
{
	connection_enter(conn, CONN_READY);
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
