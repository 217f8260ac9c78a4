/*
 * A sparse array from a key's slot to the key and its real value. It allocates a leaf for each run
 * of slots in which one is used. Leaves never move, and stay until the index is freed.
 */
#pragma once

#include <stddef.h>

#include "lib/client/managed/key_format.h"

#define KEYS_PER_LEAF 128
/* For the fast path: a call, even in a rare branch, would make every post save registers. */
#define INLINED static inline __attribute__((always_inline))

struct key_pair {
	uint32_t key, real;
};

/* For an empty slot: a key that is never given out, and belongs in another slot. */
#define KEY_NONE(slot, real) ((struct key_pair){ ((slot) + 1) % NARROW_SLOTS, real })

/* A zeroed one is empty. */
struct key_index {
	struct key_pair **leaves;
	uint32_t leaf_count;
};

/* NULL unless the slot has that key. The index must have a pointer for the slot's leaf. */
INLINED const struct key_pair *key_leaves_find(struct key_pair *const *leaves, uint32_t slot,
					       uint32_t key)
{
	const struct key_pair *pair =
		__atomic_load_n(&leaves[slot / KEYS_PER_LEAF], __ATOMIC_ACQUIRE);

	if (!pair)
		return NULL;
	pair += key % KEYS_PER_LEAF; /* the same as the slot's, and it saves a register */
	return __atomic_load_n(&pair->key, __ATOMIC_RELAXED) == key ? pair : NULL;
}

INLINED const struct key_pair *key_index_find(const struct key_index *index, uint32_t slot,
					      uint32_t key)
{
	return slot / KEYS_PER_LEAF < index->leaf_count ? key_leaves_find(index->leaves, slot, key)
							: NULL;
}

/* For one of our own keys, in an index that key_index_share() has prepared. */
INLINED const struct key_pair *key_index_find_own(const struct key_index *index, uint32_t key)
{
	return key_leaves_find(index->leaves, key_slot(key), key);
}

/*
 * Gives an empty index a pointer for every leaf, so that those never move either. Other threads
 * may then read it without a lock.
 */
int key_index_share(struct key_index *index);
/* Makes sure that the slot has a leaf. The empty slots of a new one get `empty_real`. */
int key_index_reserve(struct key_index *index, uint32_t slot, uint32_t empty_real);
/* The slot must have been reserved. */
void key_index_set(struct key_index *index, uint32_t slot, struct key_pair pair);
/* Leaves it empty. */
void key_index_free(struct key_index *index);
