/*
 * The format of the keys that rdmac_reg_mr() returns. A key names a slot of its domain, and counts
 * the uses of that slot, so no key is returned twice. The top bit chooses the widths:
 *
 *	narrow	0, 17 bits of count, 14 bits of slot	slots 0 to 16,383
 *	wide	1, 11 bits of count, 20 bits of slot	the slots from 16,384 on
 *
 * A slot whose count is used up is retired. Counts start at 1, so no key is below NARROW_SLOTS.
 *
 * Version 0.1 has only the narrow slots, and takes the low 14 bits of any key for its slot. So it
 * can use our narrow keys, and a domain gives out a wide one only when no narrow slot is free. In
 * a key from that version, the top bit is part of the count. Peers depend on all of this.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KEY_WIDE (1U << 31)
#define NARROW_SLOTS (1U << 14)
#define WIDE_SLOTS (1U << 20)
#define KEY_SLOTS (NARROW_SLOTS + WIDE_SLOTS)

static inline bool key_is_wide(uint32_t key)
{
	return key & KEY_WIDE;
}

static inline uint32_t key_slot(uint32_t key)
{
	if (__builtin_expect_with_probability(key_is_wide(key), false, 0.999))
		return NARROW_SLOTS + key % WIDE_SLOTS;
	return key % NARROW_SLOTS;
}

static inline uint32_t key_first(uint32_t slot)
{
	return slot < NARROW_SLOTS ? NARROW_SLOTS + slot
				   : KEY_WIDE + WIDE_SLOTS + (slot - NARROW_SLOTS);
}

/* The next key of the same slot, or 0 if there is none. */
static inline uint32_t key_next(uint32_t key)
{
	uint32_t next = key + (key_is_wide(key) ? WIDE_SLOTS : NARROW_SLOTS);

	return key_is_wide(next) == key_is_wide(key) ? next : 0;
}
