/*
 * Turns UTF-8 into clean text (see text.h) and passes it to the matcher. This undoes what happens
 * to a log before it reaches explain: colour codes, quoting with '>', escaping and odd spacing.
 *
 * Input is gathered into blocks. The last bytes of a block wait for the next one, so an escape
 * sequence is always seen whole and needs no state.
 */
#pragma once

#include "cli/explain/matcher.h"

#define ESC '\x1b'
#define CLEANER_BLOCK 16384

struct cleaner {
	struct matcher *matcher;
	char last; /* The latest clean byte. It is held back, since a break replaces a space. */
	bool has_last;
	size_t held;
	char in[CLEANER_BLOCK + 1];
};

void cleaner_start(struct cleaner *cleaner, struct matcher *matcher);
/* The only ASCII control characters in the text must be '\n', '\r' and ESC. */
void cleaner_write(struct cleaner *cleaner, const char *text, size_t size);
void cleaner_finish(struct cleaner *cleaner);
