/*
 * The entry point of the rules. diagnose() takes the facts of one or two hosts, and optionally the
 * results of probes between them, and produces findings. It does no I/O, so the same code serves
 * live hosts, saved reports and tests.
 */
#pragma once

#include "lib/doctor/rules/rules.h"

/* A pair of endpoints that was probed, and the first error that concerns it. */
struct probed {
	struct pairing pairing;
	bool faulty;
	struct finding fault;
};

/* This holds pointers into the facts, the probe run and itself, so it must not be copied. */
struct diagnosis {
	struct host_view hosts[2];
	size_t host_count;
	const struct probe_run *run;
	struct findings findings;
	struct pairing pairings[ENDPOINTS_MAX]; /* the best working pair of each port */
	size_t pairing_count;
	struct probed probed[PAIRS_MAX];
	size_t probed_count;
};

/* `second` and `run` may be NULL. The first host is the one that started the probe run. */
void diagnose(struct diagnosis *diagnosis, const struct facts *first, const struct facts *second,
	      const struct probe_run *run);
/* Whether there is no error and no warning. */
bool diagnosis_is_fine(const struct diagnosis *diagnosis);
/* Returns the first error of any pair that was probed, or NULL. */
const struct finding *diagnosis_first_fault(const struct diagnosis *diagnosis);
