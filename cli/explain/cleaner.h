/* Undoes what happens to a log on its way here: colours, quoting, escaping and odd spacing. */
#pragma once

#include "cli/explain/lanes.h"
#include "cli/explain/text.h"

#define CLEANER_BLOCK 16384

struct cleaner {
	struct sink next;
	char last; /* The latest clean byte. It is held back, since a break replaces a space. */
	bool has_last;
	size_t held;
	/* Both are read or written a whole vector at a time, up to one past the end. */
	char in[CLEANER_BLOCK + 2 * LANES];
	char out[CLEANER_BLOCK + 2 * LANES];
};

void cleaner_start(struct cleaner *cleaner, struct sink next);
void cleaner_write(struct cleaner *cleaner, const char *bytes, size_t size);
void cleaner_finish(struct cleaner *cleaner);
