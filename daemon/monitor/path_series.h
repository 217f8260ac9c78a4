/*
 * The metrics that have a series for each path. A host of a large cluster has more paths than may
 * have series, so those that an alert could concern come first: a path that is down, has a reduced
 * MTU, or has had an outage lately. rdmad_paths counts them all.
 */
#pragma once

#include <json.h>

#include "daemon/core/common/state.h"

void path_series_add(json_object *all, const struct core *core);
