/*
 * The daemon's metrics. Counters are updated from the core's notices, and gauges are read from the
 * core on each request.
 *
 * Only the series of adopted.h name a process and its user, and a viewer gets only those that it
 * may see. A NULL viewer is anyone at all, and gets them without those names.
 * docs/operations.md lists them, and a released name never changes.
 */
#pragma once

#include <json.h>

#include "daemon/control/report.h"
#include "daemon/control/view.h"
#include "daemon/daemon.h"

void metrics_count(struct daemon *daemon, const struct notice *notice);
/* Counts a corrected ending. Its first count stays, because a counter must not fall. */
void metrics_count_correction(struct daemon *daemon, const struct view *view,
			      enum ending_outcome before);
/* [{"name", "type", "help", "samples": [{"name", "labels": {}, "value"}]}] */
json_object *metrics_gather(struct daemon *daemon, const struct viewer *viewer);
/* Returns the metrics in Prometheus's text format, or NULL if memory runs out. Free the text. */
char *metrics_text(struct daemon *daemon, const struct viewer *viewer);
