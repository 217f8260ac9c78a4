/*
 * The metrics that name the process, the peer, the first error and the cause of adopted QPs.
 *
 * Each family has a limited number of series. They are kept in a JSON object, whose keys are the
 * values of the labels, one to a line.
 */
#pragma once

#include "daemon/control/report.h"
#include "daemon/control/view.h"

/* Counts the notice in `failures` if it says that a failed QP has healed, or never will. */
void adopted_count(json_object *failures, const struct notice *notice);
/* Counts a closed connection whose ending has since proved fatal. */
void adopted_count_correction(json_object *failures, const struct view *view);
void adopted_add_families(json_object *all, const struct core *core, json_object *failures,
			  const struct viewer *viewer);
