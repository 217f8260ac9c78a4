/* Implements the unit tests' helpers of support.h. */
#include "tests/unit/support.h"

static uint64_t random_state;

void random_seed(uint64_t seed)
{
	random_state = seed;
}

/* The upper half of a 64-bit linear congruential generator. */
unsigned int random_below(unsigned int bound)
{
	random_state = random_state * 6364136223846793005U + 1442695040888963407U;
	return (random_state >> 32) % bound;
}

void random_bytes(void *buffer, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)buffer)[i] = random_below(256);
}

struct address ip(const char *text)
{
	struct address address = { { 0 } };

	if (!address_parse(&address, text))
		fail_msg("%s is not an address", text);
	return address;
}
