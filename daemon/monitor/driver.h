/* The drivers' own counts of retries and of what provokes them. */
#pragma once

#include <json.h>

#include "daemon/core/core.h"

void driver_add_counters(json_object *families, const struct inventory *inventory);
