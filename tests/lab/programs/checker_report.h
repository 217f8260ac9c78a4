/* The options and the output that lab-checker and lab-verbs-checker share. */
#pragma once

#include "tests/checker/checker.h"

#define REPORT_MS 100
#define PLAN_DEFAULT                                                                               \
	{                                                                                          \
		.largest = CHECKER_LARGEST, .atomics_percent = 6                                   \
	}

/* One connection's. It is all zeroes while there is no connection. */
struct report {
	struct checker *checker;
	int64_t last_message_ms;
	long last_message_round; /* of progress reports */
	bool violation_reported;
};

/* Returns whether it was paced, no-atomics, or single-packets, which implies no-atomics. */
bool plan_take_option(struct checker_plan *plan, const char *option);

/* Gives the completion to the checker, and prints a violation or a stall. */
void report_take(struct report *report, const struct ibv_wc *wc);
/* Prints at most once in REPORT_MS. */
void report_progress(const struct report *reports, int count);
/* Concludes the checker. The id must be the same at both ends. */
void report_totals(struct report *report, const char *id, const char *reason);
