/*
 * Helper processes for doctor. A probe run blocks, opens devices and parses what a peer sends, so
 * the daemon runs each in a short-lived copy of itself and collects its standard output. A helper
 * that hangs or crashes cannot affect the daemon's event loop or its connections.
 *
 * A helper's standard input is its connection to the other host, through a relay (relay.h).
 */
#pragma once

#include <event2/buffer.h>

#include "daemon/daemon.h"

#define HELPER_NAME "rdmad-doctor"
#define HELPER_LIFE_S 15
#define HELPER_ARGS_MAX 10

enum job {
	JOB_ASK,	    /* SETTINGS HOST; prints the reply for the control socket */
	JOB_ANSWER,	    /* serves a peer's run */
	JOB_AUTO_DIAGNOSIS, /* SETTINGS LOCAL REMOTE HOST...; may print a cause and evidence */
	JOB_ORDER,	    /* SETTINGS ORIGIN [HOST]; prints a report (orders.h) */
	JOB_COUNT,
};

extern const char *const job_names[JOB_COUNT];

struct helper;
struct tcp_stream;

struct helper_request {
	enum job job;
	const char *args[HELPER_ARGS_MAX + 1];
	bool reserved; /* it may use the last free slot for its job */
	/* Optional. The output is empty if the helper failed. The helper is freed on return. */
	void (*done)(void *owner, struct evbuffer *output);
	void *owner;
};

/* Returns 0, -EBUSY at the limit, or another negative errno. `out` may be NULL. */
int helper_start(struct daemon *daemon, const struct helper_request *request, struct helper **out);
/* Takes the stream on which a peer's doctor has asked for a run, and serves or refuses that. */
void helper_answer(struct daemon *daemon, struct tcp_stream *stream);
/* Kills the helper without calling `done`. Accepts NULL. */
void helper_cancel(struct helper *helper);

/* jobs.c: the helper's main(). */
int helper_main(int argc, char **argv);
