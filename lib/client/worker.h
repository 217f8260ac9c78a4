/*
 * The library's second thread, which runs keys_work(). Registering memory can take seconds, and the
 * agent must go on answering meanwhile. Most clients never need it, so it starts on first use. The
 * simulation links a worker of its own.
 */
#pragma once

#include "lib/client/client.h"

/* With the client's lock. It fails if the thread cannot be started. */
int worker_wake(struct rdmac *client);
/* Without the lock. It waits for the step in progress. */
void worker_stop(struct rdmac *client);
