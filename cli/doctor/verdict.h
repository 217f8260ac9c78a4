/* A diagnosis as JSON, and that JSON as text, so that the two cannot disagree. */
#pragma once

#include <json.h>

#include "lib/doctor/rules/diagnosis.h"

/* Without memory, rdmactl ends. */
json_object *verdict_new(const struct diagnosis *diagnosis);
void verdict_print(json_object *verdict);
