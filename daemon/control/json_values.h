/* Adds the daemon's own types to a JSON document, in the forms that docs/control.md describes. */
#pragma once

#include <time.h>

#include "lib/json/builder.h"
#include "lib/protocol/types.h"

/* A zero id, an unset address and a fault without a reason become null. */
void json_add_id(json_object *object, const char *key, const struct id *id);
void json_add_address(json_object *object, const char *key, const struct address *address);
void json_add_fault(json_object *object, const char *key, const struct fault *fault);
void json_add_time(json_object *object, const char *key, const struct timespec *time);

/*
 * Appends the text of `value` and frees `value`. The text takes far less memory than the objects.
 * The element can be rendered afterwards, but not read.
 */
void json_add_rendered(json_object *array, json_object *value);
