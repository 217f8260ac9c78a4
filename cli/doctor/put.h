/* Building the verdict's JSON. Without memory, rdmactl ends. */
#pragma once

#include <json.h>
#include <stdbool.h>

/* Into an array if `key` is NULL. Returns the value. */
json_object *put(json_object *into, const char *key, json_object *value);
/* No text, or empty text, is null. So is a number that is not known. */
void put_text(json_object *into, const char *key, const char *text);
void put_known(json_object *into, const char *key, bool known, uint64_t number);
