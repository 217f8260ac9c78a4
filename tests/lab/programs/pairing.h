/*
 * Makes one managed connection for a lab program, with memory at each end that the peer can access.
 */
#pragma once

#include <rdmaclient.h>
#include <stdbool.h>

struct window {
	uint64_t address, key;
};

struct pairing {
	struct rdmac *client;
	struct rdmac_group *group; /* NULL unless it was asked for */
	struct rdmac_conn *conn;
	struct window own, peer;
};

/* The depth of the send queue. */
extern int pairing_depth;

/* With "--listen" as the host, it waits for the other end. It dies if it fails. */
struct pairing pair_up(const char *host, int port, void *memory, size_t size, bool in_group);
