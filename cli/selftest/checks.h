/*
 * The checks of rdmactl devices --test. Each asks one thing that verbs leaves open, on loopback QPs
 * of this process. Nothing is sent to another host, and rdmad is not involved.
 */
#pragma once

#include "lib/verbs/selftest.h"

enum answer {
	ANSWER_UNKNOWN, /* the check could not be made */
	ANSWER_YES,
	ANSWER_NO,
};

enum check {
	CHECK_PSN_WRITES,
	CHECK_PSN_READ,
	CHECK_PSN_ATOMIC,
	CHECK_PSN_REFUSED_SEND,
	CHECK_PSN_UNDER_LOAD,
	CHECK_IN_ORDER,
	CHECK_MARKERS,
	CHECK_UNFINISHED_FLUSHED,
	CHECK_FINISHED_KEPT,
	CHECK_ERROR_NAMED,
	CHECK_LATE_POST_FLUSHED,
	CHECK_TIMEOUT_REPORTED,
	CHECK_EMPTY_WRITE,
	CHECK_RECEIVE_KEY,
	CHECK_COUNT,
};

#define LOADED_CUTS 4

struct check_results {
	enum answer answers[CHECK_COUNT];
	enum verdict verdict; /* of the daemon's own test */
	unsigned int cuts_mid_stream;
	bool ece;
	usec_t timeout;		   /* until a send to a dead QP failed; 0 if it did not */
	const char *timeout_event; /* NULL if that raised none */
};

/* Returns a negative errno if a loopback pair cannot be connected, or -ETIMEDOUT if it is silent.
 */
int checks_run(const struct loopback_port *port, struct check_results *results);
