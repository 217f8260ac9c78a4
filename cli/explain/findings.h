/* What the logs showed: their distinct errors in order, the count of flushes, and clues. */
#pragma once

#include "cli/explain/matcher.h"

#define ERRORS_MAX 8
#define DEVICE_MAX 32
#define EXCERPT_REACH LOOK_BEHIND

struct place {
	const char *file;
	uint64_t line; /* 0 for nowhere. */
};

struct log_error {
	enum role kind;
	struct capture capture;
	struct place place;
	enum driver driver;
	char device[DEVICE_MAX];
	char excerpt[2 * EXCERPT_REACH + 1]; /* Clean text, which is not yet safe to print. */
	uint64_t count; /* Of errors with the same codes. The rest describes the first. */
};

struct findings {
	struct log_error errors[ERRORS_MAX];
	size_t error_count;
	uint64_t unlisted_errors; /* Those that found errors[] full. */
	uint64_t flushes;
	struct place first_flush;
	uint64_t lines;
	/* Where each was last seen before the first error, or else first seen after it. */
	struct place clues[CLUE_COUNT];
	unsigned int drivers; /* A bit for each enum driver that the logs name. */
};
