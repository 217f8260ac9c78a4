/* Implements peer_keys.h. */
#include "lib/client/managed/peer_keys.h"

#include <endian.h>
#include <errno.h>

/* Soft-RoCE can cut a READ of several packets short, and one packet uses one PSN. */
#define BLOCK_SIZE_MAX (MTU_MIN / sizeof(uint64_t))
#define DIRECTORY_WORDS (DIRECTORY_SIZE / sizeof(uint64_t))

_Static_assert(DIRECTORY_SIZE <= MTU_MIN, "the directory is one packet");
_Static_assert(KEYS_PER_LEAF % BLOCK_SIZE_MAX == 0, "a block lies in one leaf");

void peer_keys_reset(struct peer_keys *keys, const struct qp_info *remote)
{
	key_index_free(&keys->index);
	*keys = (struct peer_keys){
		.slot_mask = address_has_directory(remote->keys) ? UINT32_MAX : ~KEY_WIDE,
		.segments[0] = { remote->keys, remote->keys_rkey },
	};
}

void peer_keys_begin_plan(struct peer_keys *keys)
{
	keys->reads_directory = false;
	keys->block_size = 1;
	keys->block_count = 0;
}

static bool segment_is_known(const struct peer_keys *keys, uint32_t slot)
{
	return !segment_of(slot) || keys->segments[segment_of(slot)].address;
}

static uint32_t words_for_blocks(const struct peer_keys *keys)
{
	return KEYS_PER_LOOKUP - (keys->reads_directory ? DIRECTORY_WORDS : 0);
}

static bool contains(const uint32_t *slots, uint32_t count, uint32_t slot)
{
	for (uint32_t i = 0; i < count; i++)
		if (slots[i] == slot)
			return true;
	return false;
}

bool peer_keys_want(struct peer_keys *keys, uint32_t key)
{
	uint32_t slot = peer_key_slot(keys, key);

	if (!segment_is_known(keys, slot)) {
		keys->reads_directory |= keys->block_count + DIRECTORY_WORDS <= KEYS_PER_LOOKUP;
		return keys->reads_directory;
	}
	if (contains(keys->first_slots, keys->block_count, slot))
		return true;
	if (keys->block_count == words_for_blocks(keys))
		return false;
	keys->first_slots[keys->block_count++] = slot;
	return true;
}

/* Returns false, and changes nothing, if blocks of that size would not fit in the buffer. */
static bool widen_blocks(struct peer_keys *keys, uint32_t size)
{
	uint32_t slots[KEYS_PER_LOOKUP], count = 0;

	for (uint32_t i = 0; i < keys->block_count; i++) {
		slots[count] = keys->first_slots[i] / size * size;
		count += !contains(slots, count, slots[count]);
	}
	if (count * size > words_for_blocks(keys))
		return false;
	for (uint32_t i = 0; i < count; i++)
		keys->first_slots[i] = slots[i];
	keys->block_size = size;
	keys->block_count = count;
	return true;
}

int peer_keys_end_plan(struct peer_keys *keys, struct key_read reads[KEYS_PER_LOOKUP])
{
	uint32_t size = BLOCK_SIZE_MAX;
	int count = 0;

	while (size > 1 && !widen_blocks(keys, size))
		size /= 2;
	if (keys->reads_directory)
		reads[count++] = (struct key_read){ keys->segments[0].address - DIRECTORY_SIZE,
						    keys->segments[0].rkey, DIRECTORY_SIZE };
	for (uint32_t i = 0; i < keys->block_count; i++) {
		uint32_t slot = keys->first_slots[i];
		const struct key_segment *segment = &keys->segments[segment_of(slot)];
		uint64_t offset = (slot - segment_first_slot(segment_of(slot))) * sizeof(uint64_t);

		if (key_index_reserve(&keys->index, slot, 0))
			return -ENOMEM;
		reads[count++] = (struct key_read){ segment->address + offset, segment->rkey,
						    keys->block_size * sizeof(uint64_t) };
	}
	return count;
}

static void learn_directory(struct peer_keys *keys, const struct directory_entry *directory)
{
	for (unsigned int segment = 1; segment < KEY_SEGMENTS; segment++) {
		uint64_t rkey = be64toh(directory[segment].rkey);

		if (rkey & DIRECTORY_HAS_RKEY)
			keys->segments[segment] =
				(struct key_segment){ be64toh(directory[segment].address), rkey };
	}
}

static void learn_block(struct peer_keys *keys, uint32_t first_slot, const uint64_t *words)
{
	for (uint32_t i = 0; i < keys->block_size; i++) {
		uint64_t entry = be64toh(words[i]);
		uint32_t slot = first_slot + i;

		/* The device may give a deregistered region's real key to other memory. */
		key_index_set(&keys->index, slot,
			      entry ? (struct key_pair){ entry >> 32, entry } : KEY_NONE(slot, 0));
	}
}

int peer_keys_learn(struct peer_keys *keys, const uint64_t *words, uint32_t first_key,
		    uint32_t bad_rkey)
{
	uint32_t slot = peer_key_slot(keys, first_key);
	bool was_read = segment_is_known(keys, slot);

	if (keys->reads_directory) {
		learn_directory(keys, (const struct directory_entry *)words);
		words += DIRECTORY_WORDS;
	}
	for (uint32_t i = 0; i < keys->block_count; i++, words += keys->block_size)
		learn_block(keys, keys->first_slots[i], words);
	/* A key whose segment has only now become known needs another lookup. */
	if (peer_keys_find(keys, first_key) || (!was_read && segment_is_known(keys, slot)))
		return 0;
	if (key_index_reserve(&keys->index, slot, 0))
		return -ENOMEM;
	key_index_set(&keys->index, slot, (struct key_pair){ first_key, bad_rkey });
	return 0;
}
