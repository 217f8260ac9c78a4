/*
 * An IP address in the form of a RoCE GID: 16 bytes, with IPv4 mapped into IPv6. All zeroes means
 * no address. The same 16 bytes are sent on the wire.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>

struct address {
	uint8_t bytes[16];
};

struct address_text {
	char text[INET6_ADDRSTRLEN];
};

bool address_is_set(const struct address *address);
bool address_is_ipv4(const struct address *address);
bool address_is_loopback(const struct address *address);
bool address_is_link_local(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);
/* The prefix counts bits of the address's own family: 24 for a usual IPv4 subnet. */
bool address_in_subnet(const struct address *address, const struct address *subnet,
		       unsigned int prefix);
/* The address with all the bits after the prefix cleared. */
struct address address_subnet(const struct address *address, unsigned int prefix);

/* Numeric forms only; IPv6 may stand in brackets. */
bool address_parse(struct address *address, const char *text);
struct address_text address_format(const struct address *address);

bool address_from_socket(struct address *address, const struct sockaddr *socket);
/* Returns the port of an IPv4 or IPv6 socket address. */
uint16_t address_socket_port(const struct sockaddr *socket);
socklen_t address_to_socket(const struct address *address, uint16_t port,
			    struct sockaddr_storage *socket);
socklen_t address_wildcard(int family, uint16_t port, struct sockaddr_storage *socket);
