/*
 * Defines what the scanner finds in logs: the distinct errors in order, the first failures of each
 * rank, the number of flushed completions, and the clues. Its size is fixed, however long the logs
 * are.
 */
#pragma once

#include "cli/explain/matcher.h"
#include "cli/explain/origin.h"

#define ERRORS_MAX 8
#define SUSPECTS_MAX 8
#define FAILURES_MAX 256
#define EXCERPT_RADIUS LOOK_BEHIND
#define EXCERPT_SIZE (2 * EXCERPT_RADIUS + 1)

struct location {
	const char *file;
	uint64_t line; /* From 1. It is 0 if there is no location. */
};

/* One run of a benchmark, in a file that may hold several. */
struct run {
	uint64_t number; /* From 1 in each file. It is 0 outside a run. */
	bool has_results;
};

/* Where and when an error or a clue was logged, and what it concerns. */
struct context {
	struct location location;
	struct origin origin;
	char device[DEVICE_MAX];
	struct run run;
};

struct log_error {
	enum role kind;
	struct capture capture;
	struct context context;
	enum driver driver;
	bool is_warning;	    /* See struct format. */
	char excerpt[EXCERPT_SIZE]; /* Clean text, which is not yet safe to print. */
	uint64_t count; /* How many errors had these codes. The rest describes the first. */
};

/* A line that looks like an RDMA failure, but is in no known format. */
struct suspect {
	struct location location;
	char excerpt[EXCERPT_SIZE];
};

/* The earliest error of each file, host, device and peer, in order of time. */
struct failures {
	struct context list[FAILURES_MAX];
	size_t count;
};

struct findings {
	struct log_error errors[ERRORS_MAX];
	size_t error_count;
	uint64_t unlisted_errors; /* How many did not fit in errors[]. */
	struct failures failures;
	struct suspect suspects[SUSPECTS_MAX]; /* The first ones that differ in more than digits. */
	size_t suspect_count;
	uint64_t suspect_lines;
	uint64_t flushes;
	struct location first_flush;
	uint64_t files, lines;
	struct location clues[CLUE_COUNT]; /* Only those that concern the first error. */
	unsigned int drivers;		   /* A bit for each enum driver that the logs name. */
};
