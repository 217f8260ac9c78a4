/*
 * Says which patterns are worth running at the start of a word, so that most words cost no call
 * into PCRE2. Running every pattern at every word is far too slow.
 *
 * The prefilter is a cache, in the form of a trie over the first bytes of the text. When it meets
 * a new prefix, it asks PCRE2 which patterns could still match. It knows nothing else about them.
 */
#pragma once

#include "cli/explain/formats.h"
#include "cli/explain/pattern.h"

/* When this many prefixes are cached, the cache is emptied. */
#define PREFIXES_MAX 4096

/* Indexes into the array of patterns, in rising order. */
struct candidates {
	size_t count;
	uint8_t patterns[FORMATS_MAX];
};

struct prefilter {
	const struct pattern *patterns;
	size_t used;
	/* For each prefix and each next byte, the longer prefix. 0 means that it is not known yet.
	 */
	uint16_t next[PREFIXES_MAX][128];
	struct candidates candidates[PREFIXES_MAX];
};

/* The prefilter must be all zeros. The patterns must be anchored, and must outlive it. */
void prefilter_init(struct prefilter *prefilter, const struct pattern *patterns, size_t count);

/* Returns the patterns that may match at the start of the text. It is valid until the next call. */
const struct candidates *prefilter_find(struct prefilter *prefilter, struct span text);
