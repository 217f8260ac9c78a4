/*
 * Defines what the scanner finds in logs: the distinct errors in order, the number of flushed
 * completions, and the clues. Its size is fixed, however long the logs are.
 */
#pragma once

#include "cli/explain/matcher.h"

#define ERRORS_MAX 8
#define DEVICE_MAX 32
#define EXCERPT_RADIUS LOOK_BEHIND

struct location {
	const char *file;
	uint64_t line; /* From 1. It is 0 if there is no location. */
};

struct log_error {
	enum role kind;
	struct capture capture;
	struct location location;
	enum driver driver;
	char device[DEVICE_MAX];
	char excerpt[2 * EXCERPT_RADIUS + 1]; /* Clean text, which is not yet safe to print. */
	uint64_t count; /* How many errors had these codes. The rest describes the first. */
};

struct findings {
	struct log_error errors[ERRORS_MAX];
	size_t error_count;
	uint64_t unlisted_errors; /* How many did not fit in errors[]. */
	uint64_t flushes;
	struct location first_flush;
	uint64_t lines;
	/* Where each clue was last seen before the first error, or else first seen after it. */
	struct location clues[CLUE_COUNT];
	unsigned int drivers; /* A bit for each enum driver that the logs name. */
};
