/*
 * Remembers which host has which address. NCCL names its own host but gives only the address of a
 * peer, and the peer's log says elsewhere what its address is.
 */
#pragma once

#include "cli/explain/origin.h"

#define ADDRESSES_MAX 8192

/* A hash table that is never more than half full. Start with all zeros. */
struct addresses {
	struct address {
		uint32_t ipv4;
		char host[HOST_MAX];
	} slots[2 * ADDRESSES_MAX];
	size_t count;
};

/* Returns an empty entry to fill in, or NULL if the address is known or the table is full. */
struct address *addresses_add(struct addresses *addresses, uint32_t ipv4);

/* Replaces an IPv4 address with the name of its host, if that is known. */
void addresses_resolve(struct addresses *addresses, char host[HOST_MAX]);
