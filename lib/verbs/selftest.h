/*
 * Tests whether a device reports a QP's rq_psn correctly after the QP has entered the error state.
 *
 * Managed mode reads rq_psn there to learn exactly which WRITEs and atomics the QP had executed.
 * Not every driver keeps it valid, so each device is tested: a loopback pair of QPs exchanges a
 * known number of packets, and the responder's rq_psn must have advanced by that number.
 */
#pragma once

#include "lib/verbs/loopback.h"

enum verdict {
	VERDICT_NONE, /* the test could not be run */
	VERDICT_EXACT,
	VERDICT_INEXACT,
};

/* The kinds of request that come before the cut. */
enum {
	SELFTEST_WRITES = 1,
	SELFTEST_READ = 2,
	SELFTEST_ATOMIC = 4,	   /* left out if the device has none */
	SELFTEST_REFUSED_SEND = 8, /* it finds no receive, and must not be counted */
	SELFTEST_ALL = 15,
};

/* One cut in the middle of a stream of WRITEs. */
struct loaded_cut {
	enum verdict verdict; /* whether rq_psn agrees with what the memory shows */
	bool mid_stream;      /* some packets had been placed, and not all */
	bool in_order;	      /* no packet was placed ahead of an earlier one */
};

/*
 * The daemon's test: every kind of request on one pair. `self` is the port's own address. It blocks
 * for up to 100 ms, in calls of `pause`.
 */
enum verdict selftest_rq_psn(const struct scratch_pd *pd, const struct ah_attr *self,
			     void (*pause)(usec_t duration));
enum verdict selftest_rq_psn_after(const struct loopback_port *port, unsigned int kinds);
/* This can keep a software device busy for seconds, so the daemon does not run it. */
struct loaded_cut selftest_cut_under_load(const struct loopback_port *port);
