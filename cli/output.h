/* Messages, colour, and reading the daemon's JSON. Text is always rendered from that JSON. */
#pragma once

#include "cli/command.h"
#include "lib/base/util.h"
#include "lib/json/builder.h"

enum tone {
	TONE_PLAIN,
	TONE_GOOD,
	TONE_UNSURE,
	TONE_BAD,
};

struct words {
	char text[320];
};

/* "rdmactl: ..." on standard error. Returns `status`. */
int complain(int status, const char *format, ...) PRINTF_LIKE(2, 3);
struct words words_of(const char *format, ...) PRINTF_LIKE(1, 2);
/* Ends rdmactl with "out of memory" unless `allocated`. */
void require_memory(bool allocated);
void print_json(json_object *object, bool one_line);

bool colour_wanted(void);
/* The escape sequence, or NULL for the plain tone. */
const char *tone_escape(enum tone tone);
/* Of a state, such as "ready", or of an event's type, by its last word. */
enum tone tone_of(const char *state);
void print_toned(enum tone tone, const char *format, ...) PRINTF_LIKE(2, 3);

json_object *get(json_object *object, const char *key);
/* The value as printable text, or "-" for null. */
struct words get_text(json_object *object, const char *key);
/* For a sentence of our own making, which is printable already and may be long. */
const char *get_long_text(json_object *object, const char *key);
bool get_is(json_object *object, const char *key, const char *text);
/* 0 for anything that is not an array. */
size_t count_of(json_object *array);
/* Declares `item`, and loops over the array that is the object's member `key`, if there is one. */
#define get_each(item, object, key)                                                                \
	for (json_object * item, *item##_all = get(object, key); item##_all; item##_all = NULL)    \
		for (size_t item##_at = 0;                                                         \
		     item##_at < count_of(item##_all) &&                                           \
		     (item = json_object_array_get_idx(item##_all, item##_at));                    \
		     item##_at++)
/* A time in that unit, in the form "350 ms" or "2 h", or "-". */
struct words get_duration(json_object *object, const char *key, usec_t unit);
/* "RETRY_EXC_ERR (12)", or else the reason's id, and then the cause if it is known. */
struct words error_in_short(json_object *error);
/* An event's local time and its type. */
void print_event_head(json_object *event);
