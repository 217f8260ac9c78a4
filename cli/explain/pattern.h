/*
 * The pattern language of the table of formats. A match starts and ends at the edge of a word.
 *
 *   text      itself, in any case; see match_words() for blanks and underscores
 *   ~         up to SEPARATOR_MAX blanks and marks such as : = , ( and quotes, or none
 *   *         up to GAP_MAX bytes within the line, as few as possible
 *   <a|b|>    one of these, tried in order; they do not nest
 *   {field}   a value, from the table in fields.c
 */
#pragma once

#include "cli/explain/fields.h"

#define PATTERN_STEPS_MAX 48
#define SEPARATOR_MAX 6
#define GAP_MAX 320

struct step {
	enum {
		STEP_END,
		STEP_TEXT,
		STEP_SEPARATORS,
		STEP_GAP,
		STEP_FIELD,
		STEP_FORK,
		STEP_JUMP
	} type;
	/* A text's length, a field's index, or how many steps ahead a fork or a jump leads. */
	unsigned int size;
	const char *text;
};

struct pattern {
	struct step steps[PATTERN_STEPS_MAX];
};

/* Returns 0, or -EINVAL for a malformed or overlong pattern. The source must outlive it. */
int pattern_compile(struct pattern *pattern, const char *source);

/* Matches at the start of the text, from a lead's step. Returns the match's end, or NULL. */
const char *pattern_match(const struct step *start, struct span text, struct capture *capture);

typedef int lead_fn(void *context, const struct step *start, const char *lead, size_t length);

/* Calls back with each text that a match can start with, until that returns an error. */
int pattern_each_lead(const struct pattern *pattern, lead_fn *callback, void *context);
