/*
 * Tests whether a device reports a QP's rq_psn correctly after the QP has entered the error state.
 *
 * Managed mode reads rq_psn there to learn exactly which WRITEs and atomics the QP had executed.
 * Not every driver keeps it valid, so each device is tested: a loopback pair of QPs exchanges a
 * known number of packets, and the responder's rq_psn must have advanced by that number.
 */
#pragma once

#include "lib/base/util.h"
#include "lib/verbs/qp.h"

enum verdict {
	VERDICT_NONE, /* the test could not be run */
	VERDICT_EXACT,
	VERDICT_INEXACT,
};

/*
 * Connects two QPs to each other through `self`, the port's own address. It blocks for up to
 * 100 ms, in calls of `pause`.
 */
enum verdict selftest_rq_psn(const struct scratch_pd *pd, const struct ah_attr *self,
			     void (*pause)(usec_t duration));
