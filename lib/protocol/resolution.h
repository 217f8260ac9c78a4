/* What a host name resolves to. The daemon and the library both look names up in this way. */
#pragma once

#include <stdint.h>

#include "lib/protocol/address.h"

#define RESOLUTION_ADDRESSES_MAX 8

/* Every field is sent on the wire. */
struct resolution {
	uint8_t count;
	/* With no address: the name does not exist. Otherwise the name service gave no answer. */
	bool unknown;
	struct address addresses[RESOLUTION_ADDRESSES_MAX];
};

/* Asks every name service that this process has. It can block for as long as they take. */
struct resolution resolution_look_up(const char *name);
