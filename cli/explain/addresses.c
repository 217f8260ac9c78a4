/* Implements the table of addresses, with linear probing. 0.0.0.0 marks a free slot. */
#include "cli/explain/addresses.h"

#include <arpa/inet.h>

static struct address *slot_of(struct addresses *addresses, uint32_t ipv4)
{
	size_t i = (ipv4 * 2654435761U >> 16) % ARRAY_SIZE(addresses->slots);

	while (addresses->slots[i].ipv4 && addresses->slots[i].ipv4 != ipv4)
		i = (i + 1) % ARRAY_SIZE(addresses->slots);
	return &addresses->slots[i];
}

struct address *addresses_add(struct addresses *addresses, uint32_t ipv4)
{
	struct address *slot = slot_of(addresses, ipv4);

	if (!ipv4 || slot->ipv4 || addresses->count == ADDRESSES_MAX)
		return NULL;
	addresses->count++;
	slot->ipv4 = ipv4;
	return slot;
}

void addresses_resolve(struct addresses *addresses, char host[HOST_MAX])
{
	const struct address *slot;
	struct in_addr parsed;

	if (inet_pton(AF_INET, host, &parsed) != 1)
		return;
	slot = slot_of(addresses, ntohl(parsed.s_addr));
	if (slot->host[0])
		text_copy(host, HOST_MAX, slot->host);
}
