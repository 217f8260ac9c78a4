/*
 * Orders the causes that could give the first error, by how well they fit the rest of the log.
 *
 * Two tables decide. In the first, the error's codes select the candidate causes and their starting
 * scores. In the second, each clue raises or lowers some candidates, but never adds one. The scores
 * only give an order and are not probabilities. They are a judgement, guided by how often each
 * cause was the answer in public reports.
 */
#pragma once

#include "cli/explain/findings.h"
#include "lib/doctor/rules/cause_help.h"

#define EVIDENCE_MAX 4

struct evidence {
	const char *text;
	struct location location;
};

struct ranked_cause {
	enum cause id;
	int score;
	struct evidence evidence[EVIDENCE_MAX];
	size_t evidence_count;
};

struct ranking {
	struct ranked_cause causes[CAUSE_COUNT]; /* The most likely first. */
	size_t count;
};

void rank_causes(const struct findings *findings, struct ranking *ranking);
