/*
 * Finds every known format in a stream of clean text, in constant memory.
 *
 * The text slides through a window and is not split into lines, so a line may have any length, and
 * a message may be wrapped or joined to another. At the start of each word, the prefilter names the
 * formats that could match, and their patterns are run. A match sees the same surrounding text
 * wherever the window is.
 */
#pragma once

#include "cli/explain/formats.h"

struct match {
	const struct format *format;
	struct capture capture;
	struct span text;   /* What matched. Both spans are valid only during the callback. */
	struct span around; /* Up to LOOK_BEHIND bytes before text.begin, and LOOK_AHEAD after. */
	uint64_t offset;    /* The offset of text.begin in the clean text. */
	uint64_t line;	    /* The line number in the file, from 1. */
	uint64_t message;   /* The number of breaks before it, including soft ones. */
};

typedef void match_fn(void *context, const struct match *match);

struct matcher;

/* Returns 0, -ENOMEM, or -EINVAL if a row of the table of formats is malformed. */
int matcher_new(struct matcher **out, match_fn *callback, void *context);
void matcher_free(struct matcher *matcher);

void matcher_write(struct matcher *matcher, const char *text, size_t size);
/* Ends one stream, and gets ready for another. Returns its number of lines. */
uint64_t matcher_finish(struct matcher *matcher);

/* Returns the part of the match's line that is within `distance` bytes of the match's start. */
struct span match_line(const struct match *match, ptrdiff_t distance);
