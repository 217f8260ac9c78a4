/* Finds every known format in a stream of clean text, in constant memory. */
#pragma once

#include "cli/explain/formats.h"

struct match {
	const struct format *format;
	struct capture capture;
	struct span text;   /* What matched. Valid during the callback, like all spans here. */
	struct span around; /* All that may be read: up to LOOK_BEHIND before, LOOK_AHEAD after. */
	uint64_t offset;    /* Of text.begin, in the clean text. */
	uint64_t line;	    /* In the file, from 1. */
	uint64_t message;   /* Grows at every break, soft ones too. */
};

typedef void match_fn(void *context, const struct match *match);

struct matcher;

/* Returns 0, -ENOMEM, or -EINVAL if a row of the table of formats is malformed. */
int matcher_new(struct matcher **out, match_fn *callback, void *context);
void matcher_free(struct matcher *matcher);

void matcher_write(struct matcher *matcher, const char *text, size_t size);
/* Ends one stream, and gets ready for another. Returns its number of lines. */
uint64_t matcher_finish(struct matcher *matcher);

/* The part of the match's line that lies within reach bytes of its start. */
struct span match_line(const struct match *match, ptrdiff_t reach);
