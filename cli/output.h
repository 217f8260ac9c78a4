/*
 * Error messages, colour, and accessors for JSON replies. A command renders its text from the same
 * JSON that --json prints, so the two always agree. The accessors accept NULL for an object.
 */
#pragma once

#include "cli/command.h"
#include "lib/base/util.h"
#include "lib/json/builder.h"

/* The colour of a text: none, green, yellow or red. */
enum tone {
	TONE_PLAIN,
	TONE_GOOD,
	TONE_UNSURE,
	TONE_BAD,
};

/* A short printable text that is returned by value. Longer text is truncated. */
struct words {
	char text[320];
};

/* Prints "rdmactl: ..." on standard error, and returns `status`. */
int complain(int status, const char *format, ...) PRINTF_LIKE(2, 3);
struct words words_of(const char *format, ...) PRINTF_LIKE(1, 2);
/* Ends rdmactl with "out of memory" unless `allocated`. */
void require_memory(bool allocated);
void print_json(json_object *object, bool one_line);

bool colour_wanted(void);
/* Returns the terminal's escape sequence, or NULL for TONE_PLAIN. */
const char *tone_escape(enum tone tone);
/* Returns the tone of a state, such as "ready", or of the last word of an event's type. */
enum tone tone_of(const char *state);
void print_toned(enum tone tone, const char *format, ...) PRINTF_LIKE(2, 3);

json_object *get(json_object *object, const char *key);
/* Returns the member as printable text, or "-" for null. */
struct words get_text(json_object *object, const char *key);
/* Like get_text(), but neither truncates nor cleans: only for messages that rdmad wrote itself. */
const char *get_long_text(json_object *object, const char *key);
bool get_is(json_object *object, const char *key, const char *text);
/* Returns the length of an array, or 0 for any other value. */
size_t count_of(json_object *array);
/* Declares `item`, and loops over the array that is the object's member `key`, if there is one. */
#define get_each(item, object, key)                                                                \
	for (json_object * (item), *item##_all = get(object, key); item##_all; item##_all = NULL)  \
		for (size_t item##_at = 0;                                                         \
		     item##_at < count_of(item##_all) &&                                           \
		     ((item) = json_object_array_get_idx(item##_all, item##_at));                  \
		     item##_at++)
/* Formats a member that counts `unit`s as, for example, "350 ms" or "2 h". Null gives "-". */
struct words get_duration(json_object *object, const char *key, usec_t unit);
/* Formats a member that counts bytes as, for example, "512 B" or "1.5 GiB". Null gives "-". */
struct words get_size(json_object *object, const char *key);
/* Formats a member that is a time as the local time of day, after the date unless that is today. */
struct words get_time(json_object *object, const char *key);
/* A connection's latest error that was not a planned move, or NULL. */
json_object *get_last_failure(json_object *conn);
/* Gives the status, as in "RETRY_EXC_ERR (12)", or else the reason, and then any known cause. */
struct words error_in_short(json_object *error);
/* Prints an event's local time and its type. */
void print_event_head(json_object *event);
