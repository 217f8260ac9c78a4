/*
 * The agent is the library's own thread, one for each client. It owns the socket to the daemon,
 * handles the daemon's messages, and runs the periodic work in watch.c. Connections therefore
 * recover even while the application is busy. When the socket is lost, the agent keeps trying to
 * connect again.
 *
 * The agent holds the client's lock except while it sleeps or moves a QP to RTS. The simulation
 * replaces agent.c with a version that has no thread and no socket.
 */
#pragma once

#include "lib/client/client.h"

/*
 * Sets client->agent. If no daemon is running, it fails when `needs_daemon` is set, and otherwise
 * keeps trying in the background.
 */
int agent_start(struct rdmac *client, bool needs_daemon);
/* Joins the thread, waits a limited time for unsent messages to leave, and frees the agent. */
void agent_stop(struct agent *agent);
/*
 * Queues a message, and never blocks. The caller holds the client's lock. If the queue is full, the
 * agent closes the socket and registers everything with the daemon again.
 */
void agent_send(struct agent *agent, const struct broker_message *message);
/* Sends any batched messages now. The caller holds the client's lock, and is about to wait. */
void agent_flush(struct agent *agent);
/* Whether the device is still in sysfs. Removing a device may raise no event, so this is polled. */
bool agent_sees_device(struct ibv_context *context);
/* Makes the agent run its loop once more. It may be called with any lock, or with none. */
void agent_wake(struct agent *agent);
