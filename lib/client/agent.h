/*
 * The library's thread, and its socket to the daemon. It reconnects when the daemon restarts, and
 * runs watch_run(). The simulation links an agent of its own.
 */
#pragma once

#include "lib/client/client.h"

/* Sets client->agent. Without `needs_daemon` it waits for one in the background. */
int agent_start(struct rdmac *client, bool needs_daemon);
void agent_stop(struct agent *agent);
/* With the client's lock held. It never blocks: what cannot be queued costs the socket instead. */
void agent_send(struct agent *agent, const struct broker_message *message);
/* The same. A crowd's messages wait a moment for company, but not once a caller waits for one. */
void agent_flush(struct agent *agent);
/* Removing a device may raise no event, and waits for every process to let go of it. */
bool agent_sees_device(struct ibv_context *context);
/* With any lock, or none. */
void agent_wake(struct agent *agent);
