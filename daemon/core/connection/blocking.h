/*
 * A connection is blocked if its QP and its path work, but an application holds it up.
 *
 * There are two signs of that. The library may report that its sends are stuck. Or a process may be
 * frozen: its library no longer answers NUDGE, as after SIGSTOP. The second covers raw connections
 * too, and a client that only waits for a reply. Each daemon tells the other in STATE whether its
 * own application is frozen.
 *
 * This is shown to operators. The only decision that depends on it is stall_replace_hung_qp().
 */
#pragma once

#include "daemon/core/connection/connection.h"

/* Asks the library at intervals whether it runs, for as long as it has connections. */
void blocking_watch_client(struct client *client);
void blocking_on_nudge_timer(void *client);
/* Call it for each message from the library. */
void blocking_hear_client(struct client *client);

/* In any other state, that state says more. */
static inline bool connection_is_blocked(const struct connection *conn)
{
	return conn->blocked.reason &&
	       (conn->state == CONN_READY ||
		(conn->state == CONN_UNMATCHED && !conn->last_error.reason));
}
