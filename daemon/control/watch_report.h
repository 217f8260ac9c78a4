/* Describes the standing watch, for rdmactl peers and for the metrics. */
#pragma once

#include "daemon/core/common/state.h"
#include "lib/json/builder.h"

/* Adds the key `watched`, which docs/control.md describes. */
void watch_report(json_object *object, const struct core *core);
/* Every host has its own series, even past the limit on the series of paths. */
void watch_add_metrics(json_object *families, const struct core *core);
