/*
 * Looks up the host that a connection dials. Its library resolves a name, so that the name means
 * what it means to the application. For a library of release 0.1.0 the daemon does.
 */
#pragma once

#include "daemon/core/connection/connection.h"

/* As peer_lookup_join(), for the connection's waiter, whose callbacks are set. */
int host_lookup_join(struct connection *conn);
void host_lookup_take_answer(struct client *client, const struct broker_message *resolved);
