/* Runs the rules on one host's facts, or on two. It reads nothing else, and prints nothing. */
#pragma once

#include "lib/diagnosis/rules.h"

/* It points into the facts, and into itself. */
struct diagnosis {
	struct patient hosts[2];
	size_t host_count;
	struct findings findings;
	struct pairing pairings[ENDS_MAX]; /* the best for each port, to recommend */
	size_t pairing_count;
};

/* `second` may be NULL. */
void diagnose(struct diagnosis *diagnosis, const struct facts *first, const struct facts *second);
/* No error and no warning. */
bool diagnosis_is_fine(const struct diagnosis *diagnosis);
