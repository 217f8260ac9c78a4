/* Fuzzes the decoder for a CM request's private data, which anyone on the fabric can send. */
#include <string.h>

#include "lib/protocol/peer.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	uint8_t again[CM_TOKEN_SIZE];
	uint64_t token;

	ENSURE(cm_token_decode(&token, NULL, size) < 0); /* the CM can give a size and no data */
	if (cm_token_decode(&token, bytes, size) < 0)
		return 0;
	cm_token_encode(token, again);
	ENSURE(size >= sizeof(again) && !memcmp(bytes, again, sizeof(again)));
	return 0;
}

void fuzz_seeds(void)
{
	uint8_t padded[56] = { 0 };

	cm_token_encode(0x0123456789abcdef, padded);
	seed_add(padded, sizeof(padded));
}
