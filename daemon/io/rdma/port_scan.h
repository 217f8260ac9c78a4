/* One reading of this host's ports, GIDs and addresses, with each address matched to its port. */
#pragma once

#include <ifaddrs.h>
#include <infiniband/verbs.h>

#include "daemon/config/config.h"
#include "daemon/core/core.h"

/* The interface that has an address. `hardware` is NULL if the kernel does not describe it. */
struct address_owner {
	const struct ifaddrs *entry;
	const struct sockaddr_ll *hardware;
};

struct port_scan {
	const struct config *config;
	struct inventory inventory;
	unsigned int high_gids; /* addresses left out because a QP cannot name their GID index */
	struct ifaddrs *interfaces;
	struct address_owner *owners; /* for each of the inventory's subnets */
};

/* Whatever it stores is to be freed, even on failure. */
int port_scan_begin(const struct config *config, struct port_scan **port_scan);
int port_scan_device(struct port_scan *port_scan, struct ibv_context *context, const char *name,
		     uint8_t port_count);
void port_scan_free(struct port_scan *port_scan);
/* Whether the configuration lets connections use that port. */
bool port_scan_uses_port(const struct config *config, const char *device, unsigned int port);
