/* The probes' results: one JSON object for each direction of each pair, and that as two tables. */
#pragma once

#include "lib/doctor/rules/diagnosis.h"

void matrix_put(json_object *list, const struct diagnosis *diagnosis);
void matrix_print(json_object *list);
