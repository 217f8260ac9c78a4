/*
 * One scan of this host's RDMA ports, GID tables and IP addresses, which yields the core's
 * inventory.
 *
 * An IP address becomes a rail if a port has a GID for it. On RoCE, that GID equals the address and
 * belongs to the same interface. On InfiniBand, the IPoIB interface's hardware address ends in the
 * port's GUID.
 */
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

/* Reads the IP addresses. Free the scan even if this fails. */
int port_scan_begin(const struct config *config, struct port_scan **scan);
/* Adds the device's ports, and a rail for each address that they serve. */
int port_scan_add_device(struct port_scan *scan, struct ibv_context *context, const char *name,
			 uint8_t port_count);
void port_scan_free(struct port_scan *scan);
/* Whether the configuration lets connections use that port. */
bool port_scan_uses_port(const struct config *config, const char *device, unsigned int port);
