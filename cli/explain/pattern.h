/*
 * Expands the patterns of the table of formats into regular expressions, and runs them with PCRE2.
 *
 * A pattern is a short template that looks like the message it matches:
 *
 *   text      matches itself, in any case; a space or an underscore also matches any blank
 *   ~         matches up to 6 blanks and separators such as : = , ( and quotes, or none
 *   *         matches up to 320 bytes within the line, as few as possible
 *   <a|b|>    matches one of the alternatives, which are tried in order
 *   {field}   matches a value and stores it; the fields are listed in fields.c
 *
 * The expansion adds what every expression would otherwise have to repeat: a match starts and ends
 * at a word boundary, and a terminal may have wrapped the line between any two characters of a
 * text.
 *
 * These functions share PCRE2's match data, so only one thread may use them.
 */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "cli/explain/fields.h"

#define PATTERN_FIELDS_MAX 5

struct pattern {
	pcre2_code *code;
	const struct field *fields[PATTERN_FIELDS_MAX]; /* One for each capture group, in order. */
	size_t field_count;
};

/*
 * An anchored pattern matches only at the start of a text. Returns 0, -ENOMEM, or -EINVAL if the
 * source is malformed.
 */
int pattern_compile(struct pattern *pattern, const char *source, bool anchored);

/* Returns the end of the match and fills in the capture, or returns NULL. */
const char *pattern_match(const struct pattern *pattern, struct span text, struct capture *capture);

/* Returns where the first match is, without reading its fields. Both ends are NULL if none is. */
struct span pattern_find(const struct pattern *pattern, struct span text);

/* Returns false if an anchored pattern can match no text that begins with the prefix. */
bool pattern_accepts_prefix(const struct pattern *pattern, struct span prefix);
