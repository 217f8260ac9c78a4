/*
 * The rkeys that a generation has fetched from its peer's key table, and the plan of the next
 * lookup. A lookup is a chain of READs that serves many waiting sends in one round trip. Each READ
 * fetches an aligned block of slots, because keys that are given out together are often used
 * together. The blocks are as large as the buffer allows: the more scattered the keys, the smaller.
 *
 * This file does no I/O. library_keys.c posts the READs.
 */
#pragma once

#include "lib/client/managed/key_index.h"
#include "lib/client/managed/published_keys.h"
#include "lib/protocol/types.h"

/* The words of a generation's rkey buffer, and so the most keys that one lookup fetches. */
#define KEYS_PER_LOOKUP 64

/* Only segment 0 and the directory are known from the start. */
struct key_segment {
	uint64_t address; /* 0 if it is not known */
	uint32_t rkey;
};

struct peer_keys {
	struct key_index index;
	uint32_t slot_mask; /* it takes KEY_WIDE out of a key of version 0.1 */
	struct key_segment segments[KEY_SEGMENTS];

	/* The latest lookup. In the buffer, any directory comes before the blocks. */
	bool reads_directory;
	uint32_t block_size, block_count, first_slots[KEYS_PER_LOOKUP];
};

struct key_read {
	uint64_t address;
	uint32_t rkey, size;
};

static inline uint32_t peer_key_slot(const struct peer_keys *keys, uint32_t key)
{
	return key_slot(key & keys->slot_mask);
}

INLINED const struct key_pair *peer_keys_find(const struct peer_keys *keys, uint32_t key)
{
	return key_index_find(&keys->index, peer_key_slot(keys, key), key);
}

static inline bool peer_has_only_narrow_slots(const struct peer_keys *keys)
{
	return keys->slot_mask == ~KEY_WIDE;
}

/* Forgets every key, and takes the table of a new generation's peer. */
void peer_keys_reset(struct peer_keys *keys, const struct qp_info *remote);

/* A lookup is planned by one call of the first, and a call of the second for each unknown key. */
void peer_keys_begin_plan(struct peer_keys *keys);
/* Returns false if the lookup has no room for the key, which the first always has. */
bool peer_keys_want(struct peer_keys *keys, uint32_t key);
/*
 * Stores the READs, and returns how many, or -ENOMEM. That is at most one for each wanted key.
 * Each is one packet, and they fill the buffer in order.
 */
int peer_keys_end_plan(struct peer_keys *keys, struct key_read reads[KEYS_PER_LOOKUP]);
/*
 * Takes the buffer's contents. If they show that the peer does not have the first wanted key, it
 * gets `bad_rkey`. Returns 0 or -ENOMEM.
 */
int peer_keys_learn(struct peer_keys *keys, const uint64_t *words, uint32_t first_key,
		    uint32_t bad_rkey);
