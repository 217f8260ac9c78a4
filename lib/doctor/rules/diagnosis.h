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
	bool separate; /* it crosses rails, and failed although both ports work */
	struct finding fault;
};

/* Whether RDMA passes from one rail to another. Of several pairs' values, the highest holds. */
enum crossing {
	CROSSING_UNKNOWN,
	CROSSING_PASSES,
	CROSSING_FAILS,
};

/* This holds pointers into the facts, the probe run and itself, so it must not be copied. */
struct diagnosis {
	struct host_view hosts[2];
	size_t host_count;
	const struct probe_run *run;
	struct findings findings;
	struct pairing pairings[ENDPOINTS_MAX]; /* the best working pair of each port */
	size_t pairing_count;
	/* Those that programs should use together: equal pairs, with the most bandwidth in all. */
	bool is_rail[ENDPOINTS_MAX];
	enum crossing crossing; /* between those */
	struct rail_layout layout;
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
