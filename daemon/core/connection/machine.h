/*
 * The state machine of a connection. Whatever happens to a connection is an event, and goes through
 * connection_handle(). Only connection_enter() changes the state.
 */
#pragma once

#include "daemon/core/connection/connection.h"

enum conn_event_type {
	/* From its library. */
	EVENT_LIBRARY_DESCRIBES, /* a connect, an accept, or a registration after a restart */
	EVENT_LIBRARY_ADOPTS,	 /* it announces a program's own QP */
	EVENT_LIBRARY_PROGRESS,	 /* a step of an attempt is done */
	EVENT_LIBRARY_FAULT,	 /* an error completion, an asynchronous event or a failed verb */
	EVENT_LIBRARY_QUIET,
	EVENT_LIBRARY_TRAFFIC, /* IDLE or BUSY */
	EVENT_LIBRARY_ATOMICS,
	EVENT_LIBRARY_KEY,
	EVENT_LIBRARY_STATS,
	EVENT_LIBRARY_CLOSES,
	EVENT_LIBRARY_SOCKET_LOST, /* the process lives, and is expected to register again */
	EVENT_LIBRARY_GONE,	   /* the library no longer holds the connection */

	/* From the peer's daemon, named after its messages. */
	EVENT_PEER_OPEN,
	EVENT_PEER_ACCEPTED,
	EVENT_PEER_REFUSED,
	EVENT_PEER_OFFER,
	EVENT_PEER_HANDSHAKE, /* ANSWER, GO, PROVEN or COMMIT */
	EVENT_PEER_STATE,
	EVENT_PEER_STATE_ACK,
	EVENT_PEER_PAUSE,
	EVENT_PEER_QUIET,
	EVENT_PEER_KEY,
	EVENT_PEER_MATCH,
	EVENT_PEER_MATCHED,
	EVENT_PEER_UNMATCHED,
	EVENT_PEER_CLOSE,
	EVENT_PEER_CLOSE_ACK,
	EVENT_PEER_REBOOTED,

	/* From its path, and from this host. */
	EVENT_PATH_UP,
	EVENT_PATH_DOWN,
	EVENT_PATH_CAUSE, /* more is known about why the path is down */
	EVENT_TURN,	  /* the path has room for its request or its handshake */
	EVENT_REVIEW,	  /* another path may be better now, or its library answers again */
	EVENT_RAILS_CHANGED,
	EVENT_RECONNECT, /* from an operator, or a library */

	/* From the connection's own work. */
	EVENT_FAILED,	 /* an attempt is over, and so is the generation that it made */
	EVENT_CM_FAILED, /* the same for the CM id of a plain connection */
	EVENT_RETRY,
	EVENT_DEADLINE,
	EVENT_COUNT,
};

/* Each type of event sets only the members that it needs. */
struct conn_event {
	const struct broker_message *from_library;
	const struct peer_message *from_peer;
	struct peer_socket *sock;
	uint32_t attempt;
	struct fault fault;
	bool proven; /* the fault's cause was found by a diagnosis */
};

/*
 * Returns false if the connection's state ignores the event. `event` is NULL for a type that needs
 * no member. EVENT_LIBRARY_SOCKET_LOST and EVENT_DEADLINE may free the connection.
 */
bool connection_handle(struct connection *conn, enum conn_event_type type,
		       const struct conn_event *event);
void connection_enter(struct connection *conn, enum conn_state state);
/* Enters CONN_RECOVERING if it has had QPs, and otherwise CONN_CONNECTING. */
void connection_await_qp(struct connection *conn);

/* EVENT_FAILED, unless that attempt is already known to be over. */
void connection_fail(struct connection *conn, uint32_t attempt, struct fault fault);
/* EVENT_RECONNECT. Returns -ENOTCONN unless it has a QP. */
int connection_reconnect(struct connection *conn);
