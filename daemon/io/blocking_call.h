/*
 * Runs a call that may block, such as a name lookup, on a thread of its own, so that the main loop
 * never waits for it. When the call returns, the thread passes it to the main loop through a pipe.
 *
 * A call cannot be interrupted. If one is still running when the daemon stops, it ends with the
 * process, and its owner must leave its memory allocated. Callers limit how many calls they start.
 */
#pragma once

#include <pthread.h>

#include "daemon/daemon.h"

struct blocking_call {
	void (*run)(struct blocking_call *call);  /* on the thread */
	void (*done)(struct blocking_call *call); /* then in the main loop; it may free the call */
	pthread_t thread;
	int pipe;
};

/* Set `run` and `done` first. If this fails, neither is called. */
int blocking_call_start(struct daemon *daemon, struct blocking_call *call);
