/*
 * Keeps the clues that logs hold, and selects those that concern the first error.
 *
 * A log often describes more than what failed: all of a host's devices, an earlier crash, or a run
 * that worked. Each clue is therefore kept with its context. The first error is known only at the
 * end, since a later file may hold an earlier error, so the selection is made then.
 *
 * Memory is bounded by three lists: for the file being read, for the file with the first error, and
 * for all other files together. A list has one entry for each clue, value, device and run.
 */
#pragma once

#include "cli/explain/findings.h"

#define SIGHTINGS_MAX 128

struct sighting {
	enum clue clue;
	int64_t mtu; /* 0 except in CLUE_MTU. */
	struct context context;
};

struct sightings {
	struct sighting list[SIGHTINGS_MAX];
	size_t count;
};

/* Start with all zeros. */
struct clues {
	struct sightings current, own, others;
};

/* Whether the clue happens at some moment, so that its time and host matter. */
bool clue_is_event(enum clue clue);

/* In these functions, `error` is the context of the first error so far, or NULL. */
void clues_add(struct clues *clues, const struct sighting *sighting, const struct context *error);
/* Forgets the runs that are next to neither the new run nor the error's. */
void clues_start_run(struct clues *clues, struct run run, const struct context *error);
void clues_finish_file(struct clues *clues, const char *file, const struct context *error);
void clues_select(const struct clues *clues, const struct context *error,
		  struct location selected[CLUE_COUNT]);
