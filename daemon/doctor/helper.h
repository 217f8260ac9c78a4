/*
 * Examinations block, open devices and parse what peers send, so each runs in a short-lived copy of
 * this program. Whatever becomes of it, the daemon's loop and its connections are not touched.
 */
#pragma once

#include <event2/buffer.h>

#include "daemon/daemon.h"

#define HELPER_NAME "rdmad-doctor"
#define HELPER_LIFE_S 15
#define HELPER_ARGS_MAX 10

enum job {
	JOB_ASK,	    /* HOST: prints the control socket's reply */
	JOB_ANSWER,	    /* on the socket that is its standard input */
	JOB_AUTO_DIAGNOSIS, /* LOCAL REMOTE HOST...: prints a cause's id and its evidence, or
			       nothing */
	JOB_COUNT,
};

extern const char *const job_names[JOB_COUNT];

struct helper;

struct helper_request {
	enum job job;
	const char *args[HELPER_ARGS_MAX + 1];
	int input;     /* for JOB_ANSWER; it stays the caller's */
	bool reserved; /* it may take the last place */
	/* Optional. The output is empty if the helper failed. The helper is freed on return. */
	void (*done)(void *owner, struct evbuffer *output);
	void *owner;
};

/* Returns 0, -EBUSY at the limit, or another negative errno. `out` may be NULL. */
int helper_start(struct daemon *daemon, const struct helper_request *request, struct helper **out);
/* Ends it without calling back. Accepts NULL. */
void helper_cancel(struct helper *helper);

/* jobs.c: the helper's main(). */
int helper_main(int argc, char **argv);
