/* Comparing addresses, and converting them to and from text and socket addresses. */
#include "lib/protocol/address.h"

#include <arpa/inet.h>
#include <string.h>

static const struct address ipv4_mapped = { { [10] = 0xff, [11] = 0xff } };
#define IPV4_OFFSET 12

bool address_equal(const struct address *a, const struct address *b)
{
	return !memcmp(a->bytes, b->bytes, sizeof(a->bytes));
}

bool address_is_set(const struct address *address)
{
	return !address_equal(address, &(struct address){ { 0 } });
}

bool address_is_ipv4(const struct address *address)
{
	return !memcmp(address->bytes, ipv4_mapped.bytes, IPV4_OFFSET);
}

bool address_is_loopback(const struct address *address)
{
	if (address_is_ipv4(address))
		return address->bytes[IPV4_OFFSET] == 127;
	return address_equal(address, &(struct address){ { [15] = 1 } });
}

bool address_is_link_local(const struct address *address)
{
	return address->bytes[0] == 0xfe && (address->bytes[1] & 0xc0) == 0x80;
}

bool address_in_subnet(const struct address *address, const struct address *subnet,
		       unsigned int prefix)
{
	unsigned int bits = prefix + (address_is_ipv4(subnet) ? 8 * IPV4_OFFSET : 0);

	if (bits > 128 || address_is_ipv4(address) != address_is_ipv4(subnet) ||
	    memcmp(address->bytes, subnet->bytes, bits / 8) != 0)
		return false;
	return bits % 8 == 0 ||
	       (address->bytes[bits / 8] ^ subnet->bytes[bits / 8]) >> (8 - bits % 8) == 0;
}

struct address address_subnet(const struct address *address, unsigned int prefix)
{
	struct address subnet = *address;

	for (unsigned int bit = prefix + (address_is_ipv4(address) ? 8 * IPV4_OFFSET : 0);
	     bit < 128; bit++)
		subnet.bytes[bit / 8] &= ~(0x80 >> bit % 8);
	return subnet;
}

bool address_parse(struct address *address, const char *text)
{
	struct address parsed = ipv4_mapped;
	char inner[INET6_ADDRSTRLEN];
	size_t length = strlen(text);

	if (length > 2 && length - 2 < sizeof(inner) && text[0] == '[' && text[length - 1] == ']') {
		memcpy(inner, text + 1, length - 2);
		inner[length - 2] = '\0';
		text = inner;
	}
	if (inet_pton(AF_INET, text, parsed.bytes + IPV4_OFFSET) != 1 &&
	    inet_pton(AF_INET6, text, parsed.bytes) != 1)
		return false;
	*address = parsed;
	return true;
}

struct address_text address_format(const struct address *address)
{
	struct address_text out = { "" };

	if (address_is_ipv4(address))
		inet_ntop(AF_INET, address->bytes + IPV4_OFFSET, out.text, sizeof(out.text));
	else
		inet_ntop(AF_INET6, address->bytes, out.text, sizeof(out.text));
	return out;
}

bool address_from_socket(struct address *address, const struct sockaddr *socket)
{
	if (socket->sa_family == AF_INET) {
		*address = ipv4_mapped;
		memcpy(address->bytes + IPV4_OFFSET,
		       &((const struct sockaddr_in *)socket)->sin_addr, 4);
	} else if (socket->sa_family == AF_INET6) {
		memcpy(address->bytes, &((const struct sockaddr_in6 *)socket)->sin6_addr, 16);
	} else {
		return false;
	}
	return true;
}

uint16_t address_socket_port(const struct sockaddr *socket)
{
	/* The port has the same offset in sockaddr_in and sockaddr_in6. */
	return ntohs(((const struct sockaddr_in *)socket)->sin_port);
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
			    struct sockaddr_storage *socket)
{
	struct sockaddr_in *v4 = (struct sockaddr_in *)socket;
	struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)socket;

	memset(socket, 0, sizeof(*socket));
	if (address_is_ipv4(address)) {
		v4->sin_family = AF_INET;
		v4->sin_port = htons(port);
		memcpy(&v4->sin_addr, address->bytes + IPV4_OFFSET, 4);
		return sizeof(*v4);
	}
	v6->sin6_family = AF_INET6;
	v6->sin6_port = htons(port);
	memcpy(&v6->sin6_addr, address->bytes, 16);
	return sizeof(*v6);
}

socklen_t address_wildcard(int family, uint16_t port, struct sockaddr_storage *socket)
{
	return address_to_socket(family == AF_INET ? &ipv4_mapped : &(struct address){ { 0 } },
				 port, socket);
}
