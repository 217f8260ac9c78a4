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

/* An IPoIB hardware address is a QP number, then the port's GID, which ends in its GUID. */
#define IPOIB_ADDRESS_SIZE 20

/* The interface that has an address. `hardware` is NULL if the kernel does not describe it. */
struct address_owner {
	const struct ifaddrs *entry;
	const struct sockaddr_ll *hardware, *broadcast;
	bool on_device; /* the device that is being added has a GID of this interface */
};

/* The host's IP addresses. Scans share them until they change. */
struct address_list {
	unsigned int users, count;
	struct ifaddrs *interfaces;
	struct subnet *subnets;
	struct address_owner *owners; /* for each subnet */
};

struct port_scan {
	const struct config *config;
	struct inventory inventory;
	/*
	 * The caller may set this. A port with no address is then copied from it, because a query
	 * goes to the firmware, and an adapter in switchdev mode has a port for each VF.
	 */
	const struct inventory *earlier;
	unsigned int high_gids; /* addresses left out because a QP cannot name their GID index */
	struct address_list *list;
};

/* Reads the IP addresses, unless it is given some. Free the scan even if this fails. */
int port_scan_begin(const struct config *config, struct address_list *known,
		    struct port_scan **scan);
/* Adds the device's ports, and a rail for each address that they serve. */
int port_scan_add_device(struct port_scan *scan, struct ibv_context *context, const char *name,
			 uint8_t port_count);
void port_scan_free(struct port_scan *scan);
/* Whether a pattern of the configuration, such as mlx5_* or mlx5_0:2, matches that port. */
bool port_scan_matches(const char *pattern, const char *device, unsigned int port);
/* Whether the configuration lets connections use that port. */
bool port_scan_uses_port(const struct config *config, const char *device, unsigned int port);
