/*
 * The part of a key table that peers READ. It has an entry for each slot: our key and then the real
 * rkey, big-endian, or 0. An entry is one 64-bit word, so a READ never sees half of an update.
 *
 * An MR cannot grow, so the entries are in segments, which are registered as they are needed and
 * then stay. Segment 0 has the narrow slots, and each later one doubles the total. A peer is told
 * the address and the rkey of segment 0. Just before that address lies the directory, which has
 * those of every segment.
 *
 * Version 0.1 has no directory, and its entries start on a page boundary. That is how a peer tells
 * the versions apart, whichever daemons are between them.
 */
#pragma once

#include <infiniband/verbs.h>

#include "lib/client/managed/key_format.h"

#define KEY_SEGMENTS 8
#define PAGE_SIZE_MIN 4096

/* Big-endian. Each word is written once, and a READ may see only one of them. */
struct directory_entry {
	uint64_t address;
	uint64_t rkey; /* with DIRECTORY_HAS_RKEY */
};

#define DIRECTORY_HAS_RKEY ((uint64_t)1 << 32)
#define DIRECTORY_SIZE (KEY_SEGMENTS * sizeof(struct directory_entry))

struct published_keys {
	struct ibv_mr *segments[KEY_SEGMENTS];
};

static inline unsigned int segment_of(uint32_t slot)
{
	return slot < NARROW_SLOTS ? 0 : 32 - __builtin_clz(slot / NARROW_SLOTS);
}

static inline uint32_t segment_first_slot(unsigned int segment)
{
	return segment ? NARROW_SLOTS << (segment - 1) : 0;
}

static inline bool address_has_directory(uint64_t address)
{
	return address % PAGE_SIZE_MIN == DIRECTORY_SIZE;
}

/* Registers an empty segment. It needs no lock. */
int key_segment_register(struct ibv_pd *pd, unsigned int segment, struct ibv_mr **mr);
/* Takes over the MR. Segment 0 must come first. */
void published_keys_add(struct published_keys *keys, unsigned int segment, struct ibv_mr *mr);
/* The segment's first entry. */
uint64_t *published_keys_entries(const struct published_keys *keys, unsigned int segment);
/* The key's segment must have been added. */
void published_keys_set(struct published_keys *keys, uint32_t key, uint32_t rkey);
void published_keys_clear(struct published_keys *keys, uint32_t key);
void published_keys_free(struct published_keys *keys);
