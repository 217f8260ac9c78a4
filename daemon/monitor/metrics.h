/*
 * The daemon's metrics. Counters are updated from the core's notices, and gauges are read from the
 * core on each request.
 *
 * No label names a connection, a process or a user, so any user may read all metrics.
 * docs/operations.md lists them, and a released name never changes.
 */
#pragma once

#include <json.h>

#include "daemon/daemon.h"

void metrics_count(struct daemon *daemon, const struct notice *notice);
/* [{"name", "type", "help", "samples": [{"name", "labels": {}, "value"}]}] */
json_object *metrics_gather(struct daemon *daemon);
/* Returns the metrics in Prometheus's text format, or NULL if memory runs out. Free the text. */
char *metrics_text(struct daemon *daemon);
