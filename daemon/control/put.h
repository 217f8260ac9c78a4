/* Short ways to build json-c objects. Without memory, a member is left out. */
#pragma once

#include <json.h>
#include <time.h>

#include "lib/protocol/types.h"

/* Each takes over the value. NULL is JSON's null. */
void put(json_object *object, const char *key, json_object *value);
void append(json_object *array, json_object *value);
/* Adds an empty array, and returns it. */
json_object *put_array(json_object *object, const char *key);

/* Empty text, a zero id and an unset address become null. */
void put_text(json_object *object, const char *key, const char *text);
void put_id(json_object *object, const char *key, const struct id *id);
void put_address(json_object *object, const char *key, const struct address *address);
void put_number(json_object *object, const char *key, int64_t number);
void put_number_if(json_object *object, const char *key, bool known, int64_t number);
void put_bool(json_object *object, const char *key, bool value);
void put_time(json_object *object, const char *key, const struct timespec *time);
void put_fault(json_object *object, const char *key, const struct fault *fault);

/* Keeps only its text, which takes far less memory. It can then be sent, but not read. */
void append_rendered(json_object *array, json_object *value);
/* One line's text, which lasts as long as the value. NULL without memory. */
const char *put_render(json_object *value, size_t *length);

/* Whether nothing has been left out for lack of memory since put_begin(). */
void put_begin(void);
bool put_is_whole(void);
