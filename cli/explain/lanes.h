/*
 * Tests on 16 bytes at once, for the two loops that see every byte of a log. These are the
 * compiler's generic vectors, so they work on any processor.
 */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define LANES 16

typedef uint8_t lanes __attribute__((vector_size(LANES)));
/* What comparing lanes gives: all ones or all zeros in each. */
typedef int8_t lane_flags __attribute__((vector_size(LANES)));

static inline lanes lanes_load(const char *at)
{
	lanes bytes;

	memcpy(&bytes, at, sizeof(bytes));
	return bytes;
}

/* Bit n of the result is lane n. */
static inline uint32_t lanes_to_bits(lane_flags flags)
{
	const uint64_t one_bit_each = 0x8040201008040201, sum_bytes = 0x0101010101010101;
	uint64_t halves[2];

	memcpy(halves, &flags, sizeof(halves));
	return (le64toh(halves[0]) & one_bit_each) * sum_bytes >> 56 |
	       (le64toh(halves[1]) & one_bit_each) * sum_bytes >> 56 << 8;
}
