/* Looks up the addresses of many hosts at once. */
#pragma once

#include "lib/base/host_list.h"
#include "lib/protocol/address.h"

#define HOST_ADDRESSES_MAX 4

struct host_addresses {
	struct address all[HOST_ADDRESSES_MAX];
	size_t count;
	size_t current;	     /* the one to dial */
	const char *problem; /* if there is none */
};

/* Returns an entry for each host, which the caller frees. It exits if memory runs out. */
struct host_addresses *host_addresses_look_up(const struct host_list *list);
