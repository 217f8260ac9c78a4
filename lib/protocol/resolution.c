/* Implements resolution_look_up() with getaddrinfo(). */
#include "lib/protocol/resolution.h"

#include <netdb.h>
#include <stddef.h>

struct resolution resolution_look_up(const char *name)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found = NULL;
	int error = getaddrinfo(name, NULL, &hints, &found);
	struct resolution result = { 0 };

	for (struct addrinfo *next = found; next && result.count < RESOLUTION_ADDRESSES_MAX;
	     next = next->ai_next)
		result.count += address_from_socket(&result.addresses[result.count], next->ai_addr);
	if (found)
		freeaddrinfo(found);
	result.unknown =
		!result.count && error != EAI_AGAIN && error != EAI_SYSTEM && error != EAI_MEMORY;
	return result;
}
