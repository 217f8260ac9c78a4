/*
 * The metrics that name the process, the peer, the first error and the cause of adopted QPs.
 *
 * Each family has a limited number of series. They are kept in a JSON object, whose keys are the
 * values of the labels, one to a line.
 */
#pragma once

#include "daemon/control/report.h"
#include "daemon/control/view.h"

/* `nameless` is counted separately: a sum over `named` would fall when a series is dropped. */
struct adopted_failures {
	json_object *named, *nameless;
};

/* Returns false if memory runs out. Clear it even then. */
bool adopted_failures_init(struct adopted_failures *failures);
void adopted_failures_clear(struct adopted_failures *failures);
/* Counts the notice in `failures` if it says that a failed QP has healed, or never will. */
void adopted_count(struct adopted_failures *failures, const struct notice *notice);
/* Counts a closed connection whose ending has since proved fatal. */
void adopted_count_correction(struct adopted_failures *failures, const struct view *view);
/* With no viewer, all users' QPs are counted together, and `uid` and `process` are empty. */
void adopted_add_families(json_object *all, const struct core *core,
			  const struct adopted_failures *failures, const struct viewer *viewer);
