/* Runs the rules on one host's facts, or on two. It reads nothing else, and prints nothing. */
#pragma once

#include "lib/doctor/rules/rules.h"

/* A pair of ends that was probed, and the first error that concerns it. */
struct probed {
	struct pairing pairing;
	bool faulty;
	struct finding fault;
};

/* It points into the facts, the examination, and itself. */
struct diagnosis {
	struct host_view hosts[2];
	size_t host_count;
	const struct probe_run *run;
	struct findings findings;
	struct pairing pairings[ENDPOINTS_MAX]; /* the best for each port, to recommend */
	size_t pairing_count;
	struct probed probed[PAIRS_MAX];
	size_t probed_count;
};

/* `second` and `examination` may be NULL. An examination was made from the first host. */
void diagnose(struct diagnosis *diagnosis, const struct facts *first, const struct facts *second,
	      const struct probe_run *run);
/* No error and no warning. */
bool diagnosis_is_fine(const struct diagnosis *diagnosis);
/* The first error of a pair that was probed, or NULL. */
const struct finding *diagnosis_first_fault(const struct diagnosis *diagnosis);
