/* Whether a device's rq_psn, read in ERR, says exactly what its QP had received. */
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
