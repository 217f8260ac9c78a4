/*
 * The worker is the library's second thread. It runs keys_work(), which registers managed memory on
 * a new device and deregisters it from a removed one. That can take seconds, during which the agent
 * must go on answering the daemon. Most clients never need the worker, so it starts on first use.
 * The simulation replaces worker.c.
 */
#pragma once

#include "lib/client/client.h"

/* Starts or wakes the thread. The caller holds the client's lock. */
int worker_wake(struct rdmac *client);
/* Waits for the step in progress, and joins the thread. The caller holds no lock. */
void worker_stop(struct rdmac *client);
