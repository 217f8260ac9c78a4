/* Implements key_index.h. */
#include "lib/client/managed/key_index.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int key_index_share(struct key_index *index)
{
	index->leaves = calloc(KEY_SLOTS / KEYS_PER_LEAF, sizeof(struct key_pair *));
	if (!index->leaves)
		return -ENOMEM;
	index->leaf_count = KEY_SLOTS / KEYS_PER_LEAF;
	return 0;
}

static int extend(struct key_index *index, uint32_t leaf_count)
{
	struct key_pair **leaves =
		reallocarray(index->leaves, leaf_count, sizeof(struct key_pair *));

	if (!leaves)
		return -ENOMEM;
	memset(leaves + index->leaf_count, 0,
	       (leaf_count - index->leaf_count) * sizeof(struct key_pair *));
	*index = (struct key_index){ leaves, leaf_count };
	return 0;
}

int key_index_reserve(struct key_index *index, uint32_t slot, uint32_t empty_real)
{
	uint32_t number = slot / KEYS_PER_LEAF;
	struct key_pair *leaf;

	if (number >= index->leaf_count && extend(index, number + 1))
		return -ENOMEM;
	if (index->leaves[number])
		return 0;
	leaf = malloc(KEYS_PER_LEAF * sizeof(*leaf));
	if (!leaf)
		return -ENOMEM;
	for (uint32_t i = 0; i < KEYS_PER_LEAF; i++)
		leaf[i] = KEY_NONE(number * KEYS_PER_LEAF + i, empty_real);
	__atomic_store_n(&index->leaves[number], leaf, __ATOMIC_RELEASE);
	return 0;
}

void key_index_set(struct key_index *index, uint32_t slot, struct key_pair pair)
{
	struct key_pair *entry = &index->leaves[slot / KEYS_PER_LEAF][slot % KEYS_PER_LEAF];

	entry->real = pair.real;
	__atomic_store_n(&entry->key, pair.key, __ATOMIC_RELAXED);
}

void key_index_free(struct key_index *index)
{
	for (uint32_t number = 0; number < index->leaf_count; number++)
		free(index->leaves[number]);
	free(index->leaves);
	*index = (struct key_index){ 0 };
}
