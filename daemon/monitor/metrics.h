/* The metrics, as one JSON model. docs/operations.md lists them; a released name never changes. */
#pragma once

#include <json.h>

#include "daemon/daemon.h"

void metrics_count(struct daemon *daemon, const struct notice *notice);
/* [{"name", "type", "help", "samples": [{"name", "labels": {}, "value"}]}] */
json_object *metrics_gather(struct daemon *daemon);
/* The same in Prometheus's text format, to be freed. NULL without memory. */
char *metrics_text(struct daemon *daemon);
