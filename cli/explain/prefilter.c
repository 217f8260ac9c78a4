/* Implements the trie of prefixes. Its nodes are indexes into the arrays of struct prefilter. */
#include "cli/explain/prefilter.h"

#include <string.h>

/* A prefix grows beyond the first length only while it has several candidates. */
#define PREFIX_LENGTH 6
#define PREFIX_LENGTH_MAX 16

enum {
	NODE_ROOT,     /* The empty prefix. */
	NODE_NO_MATCH, /* Stands for every prefix that has no candidates. */
	NODE_FIRST_FREE,
};

void prefilter_init(struct prefilter *prefilter, const struct pattern *patterns, size_t count)
{
	prefilter->patterns = patterns;
	prefilter->used = NODE_FIRST_FREE;
	prefilter->candidates[NODE_ROOT].count = count;
	for (size_t i = 0; i < count; i++)
		prefilter->candidates[NODE_ROOT].patterns[i] = i;
}

static size_t add_node(struct prefilter *prefilter, size_t parent, struct span prefix)
{
	const struct candidates *before = &prefilter->candidates[parent];
	struct candidates *after = &prefilter->candidates[prefilter->used];

	after->count = 0;
	for (size_t i = 0; i < before->count; i++)
		if (pattern_accepts_prefix(&prefilter->patterns[before->patterns[i]], prefix))
			after->patterns[after->count++] = before->patterns[i];
	return after->count ? prefilter->used++ : NODE_NO_MATCH;
}

const struct candidates *prefilter_find(struct prefilter *prefilter, struct span text)
{
	const char *end = text.begin + MIN(text.end - text.begin, PREFIX_LENGTH_MAX);
	size_t node = NODE_ROOT;

	if (prefilter->used + PREFIX_LENGTH_MAX > PREFIXES_MAX) {
		memset(prefilter->next, 0, sizeof(prefilter->next));
		prefilter->used = NODE_FIRST_FREE;
	}
	for (const char *at = text.begin; at < end && node != NODE_NO_MATCH && !(*at & 0x80);
	     at++) {
		uint16_t *next = &prefilter->next[node][(unsigned char)to_lower(*at)];

		if (!*next)
			*next = add_node(prefilter, node, (struct span){ text.begin, at + 1 });
		node = *next;
		if (at - text.begin >= PREFIX_LENGTH && prefilter->candidates[node].count == 1)
			break;
	}
	return &prefilter->candidates[node];
}
