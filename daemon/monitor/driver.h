/* Exports as metrics the drivers' hardware counters of retries and their causes. */
#pragma once

#include <json.h>

#include "daemon/core/core.h"

void driver_add_counters(json_object *families, const struct inventory *inventory);
