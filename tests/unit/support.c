#include "tests/unit/support.h"

static uint64_t dice;

void dice_seed(uint64_t seed)
{
	dice = seed;
}

/* The upper half of a 64-bit linear congruential generator. */
unsigned int roll(unsigned int bound)
{
	dice = dice * 6364136223846793005U + 1442695040888963407U;
	return (dice >> 32) % bound;
}

void roll_bytes(void *buffer, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)buffer)[i] = roll(256);
}

struct address ip(const char *text)
{
	struct address address = { { 0 } };

	if (!address_parse(&address, text))
		fail_msg("%s is not an address", text);
	return address;
}
