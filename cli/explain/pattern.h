/*
 * The pattern language of the table of formats. A match starts and ends at the edge of a word.
 *
 *   text      itself, in any case; see match_words() for blanks and underscores
 *   ~         up to SEPARATOR_MAX blanks and marks such as : = , ( and quotes, or none
 *   *         up to GAP_MAX bytes within the line, as few as possible
 *   <a|b|>    one of these, tried in order; they hold text and ~ only
 *   {field}   a value, from the table in fields.c
 */
#pragma once

#include "cli/explain/fields.h"

#define PATTERN_MAX 256
#define SEPARATOR_MAX 6
#define GAP_MAX 320

struct pattern {
	char code[PATTERN_MAX];
};

/* Returns 0, or -EINVAL for a malformed or overlong pattern. */
int pattern_compile(struct pattern *pattern, const char *source);

/* Matches at the start of the text. Returns the end of the match, or NULL. */
const char *pattern_match(const struct pattern *pattern, struct span text, struct capture *capture);

/* Calls back with each text that a match can start with, until that returns an error. */
int pattern_each_lead(const struct pattern *pattern,
		      int (*callback)(void *context, const char *lead, size_t length),
		      void *context);
