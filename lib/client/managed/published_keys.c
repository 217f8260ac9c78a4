/* Implements published_keys.h. */
#include "lib/client/managed/published_keys.h"

#include <endian.h>

#include "lib/base/util.h"
#include "lib/verbs/qp.h"

_Static_assert(NARROW_SLOTS << (KEY_SEGMENTS - 1) >= KEY_SLOTS, "each slot has a segment");

static size_t entries_offset(unsigned int segment)
{
	return segment ? 0 : DIRECTORY_SIZE;
}

int key_segment_register(struct ibv_pd *pd, unsigned int segment, struct ibv_mr **mr)
{
	uint32_t first = segment_first_slot(segment);
	size_t slots = MIN(MAX(first, NARROW_SLOTS), KEY_SLOTS - first);

	return pages_register(pd, entries_offset(segment) + slots * sizeof(uint64_t),
			      IBV_ACCESS_REMOTE_READ, mr);
}

uint64_t *published_keys_entries(const struct published_keys *keys, unsigned int segment)
{
	return (uint64_t *)((char *)keys->segments[segment]->addr + entries_offset(segment));
}

#define PUBLISH(word, value) __atomic_store_n(word, htobe64(value), __ATOMIC_RELEASE)

void published_keys_add(struct published_keys *keys, unsigned int segment, struct ibv_mr *mr)
{
	struct directory_entry *directory;

	keys->segments[segment] = mr;
	directory = keys->segments[0]->addr;
	PUBLISH(&directory[segment].address, (uintptr_t)published_keys_entries(keys, segment));
	PUBLISH(&directory[segment].rkey, DIRECTORY_HAS_RKEY | mr->rkey);
}

static uint64_t *entry_of(const struct published_keys *keys, uint32_t key)
{
	unsigned int segment = segment_of(key_slot(key));

	return published_keys_entries(keys, segment) +
	       (key_slot(key) - segment_first_slot(segment));
}

void published_keys_set(struct published_keys *keys, uint32_t key, uint32_t rkey)
{
	PUBLISH(entry_of(keys, key), (uint64_t)key << 32 | rkey);
}

void published_keys_clear(struct published_keys *keys, uint32_t key)
{
	PUBLISH(entry_of(keys, key), 0);
}

void published_keys_free(struct published_keys *keys)
{
	for (unsigned int segment = 0; segment < KEY_SEGMENTS; segment++)
		if (keys->segments[segment])
			pages_free(keys->segments[segment]);
}
