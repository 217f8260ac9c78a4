/* Reads ports and GIDs, and matches each IP address to its port. See port_scan.h. */
#include "daemon/io/rdma/port_scan.h"

#include <errno.h>
#include <fnmatch.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/common/rails.h"
#include "lib/verbs/device_id.h"

#define GIDS_FIRST 256
#define GIDS_MAX 65536
/* An IPoIB hardware address is a QP number, then the port's GID, which ends in its GUID. */
#define IPOIB_ADDRESS_SIZE 20
#define GUID_SIZE 8

static bool ip_of(const struct ifaddrs *entry, struct subnet *subnet)
{
	struct address mask;

	if (!entry->ifa_addr || !entry->ifa_netmask ||
	    !address_from_socket(&subnet->address, entry->ifa_addr) ||
	    !address_from_socket(&mask, entry->ifa_netmask))
		return false;
	subnet->prefix = 0;
	for (size_t i = address_is_ipv4(&subnet->address) ? 12 : 0; i < sizeof(mask.bytes); i++)
		subnet->prefix += __builtin_popcount(mask.bytes[i]);
	return true;
}

/* Finds the interface's link-layer entry. An IPv4 address may have a label, such as "eth0:1". */
static const struct sockaddr_ll *hardware_of(const struct port_scan *scan, const char *label)
{
	size_t length = strcspn(label, ":");

	for (const struct ifaddrs *entry = scan->interfaces; entry; entry = entry->ifa_next)
		if (entry->ifa_addr && entry->ifa_addr->sa_family == AF_PACKET &&
		    strlen(entry->ifa_name) == length && !strncmp(entry->ifa_name, label, length))
			return (const struct sockaddr_ll *)entry->ifa_addr;
	return NULL;
}

static bool gid_serves(const struct ibv_gid_entry *gid, const struct sockaddr_ll *hardware,
		       const struct address *address)
{
	/*
	 * An IPoIB address overruns the declared size of sll_addr. getifaddrs() allocates enough.
	 */
	const uint8_t *bytes = (const uint8_t *)hardware + offsetof(struct sockaddr_ll, sll_addr);

	if (gid->gid_type != IBV_GID_TYPE_IB)
		return (int)gid->ndev_ifindex == hardware->sll_ifindex &&
		       !memcmp(gid->gid.raw, address->bytes, sizeof(address->bytes));
	return hardware->sll_hatype == ARPHRD_INFINIBAND &&
	       hardware->sll_halen == IPOIB_ADDRESS_SIZE &&
	       !memcmp(bytes + IPOIB_ADDRESS_SIZE - GUID_SIZE,
		       gid->gid.raw + sizeof(gid->gid.raw) - GUID_SIZE, GUID_SIZE);
}

/* Two devices on one interface share its addresses. The first that is not excluded keeps them. */
static void add_address(struct inventory *inventory, const struct rail *rail, bool excluded)
{
	struct host_address *entry = inventory_find(inventory, &rail->address);

	if (!entry)
		entry = &inventory->addresses[inventory->address_count++];
	else if (excluded || !entry->excluded)
		return;
	*entry = (struct host_address){ .rail = *rail, .excluded = excluded };
}

/* Adds a rail for each address that the port serves. `gids` is the whole device's table. */
static void match_port(struct port_scan *scan, const struct port *port,
		       const struct ibv_gid_entry *gids, size_t gid_count)
{
	bool excluded = !port_scan_uses_port(scan->config, port->device, port->number);

	for (unsigned int n = 0; n < scan->inventory.subnet_count; n++) {
		const struct sockaddr_ll *hardware = scan->owners[n].hardware;
		const struct ifaddrs *entry = scan->owners[n].entry;
		struct subnet subnet = scan->inventory.subnets[n];
		const struct ibv_gid_entry *best = NULL;
		struct rail rail;

		/* Link-local addresses do not route, and mean nothing without their interface. */
		if (address_is_link_local(&subnet.address))
			continue;
		for (size_t i = 0; hardware && i < gid_count; i++)
			if (gids[i].port_num == port->number &&
			    gid_serves(&gids[i], hardware, &subnet.address) &&
			    (!best || gids[i].gid_type > best->gid_type)) /* RoCE v2 over v1 */
				best = &gids[i];
		if (!best)
			continue;
		/* ibv_ah_attr has only 8 bits for the GID index. */
		if (best->gid_index > UINT8_MAX) {
			scan->high_gids += !excluded;
			continue;
		}
		rail = (struct rail){
			.port = port->number,
			.address = subnet.address,
			.prefix = subnet.prefix,
			.mtu = port->mtu,
			.infiniband = port->infiniband,
			.up = port->up && (entry->ifa_flags & IFF_UP) &&
			      (entry->ifa_flags & IFF_RUNNING),
			.stamp = stamp_make(port->device_id, best->gid_index),
			.gid_index = best->gid_index,
		};
		TEXT_COPY(rail.device, port->device);
		TEXT_COPY(rail.interface, entry->ifa_name);
		add_address(&scan->inventory, &rail, excluded);
	}
}

static ssize_t read_gids(struct ibv_context *context, struct ibv_gid_entry **gids)
{
	ssize_t count = -EINVAL;

	/* The kernel returns EINVAL if the table does not fit. */
	for (size_t room = GIDS_FIRST; count == -EINVAL && room <= GIDS_MAX; room *= 2) {
		free(*gids);
		*gids = calloc(room, sizeof(**gids));
		count = *gids ? ibv_query_gid_table(context, *gids, room, 0) : -ENOMEM;
	}
	return count;
}

static int read_port(struct ibv_context *context, const char *name, uint8_t number,
		     struct port *port)
{
	struct ibv_port_attr attr = { 0 };
	int error = ibv_query_port(context, number, &attr);

	*port = (struct port){
		.device_id = device_id_of(context->device),
		.number = number,
		.state = attr.state,
		.mtu = MTU_MIN << (MIN(MAX(attr.active_mtu, IBV_MTU_256), IBV_MTU_4096) - 1),
		.infiniband = attr.link_layer != IBV_LINK_LAYER_ETHERNET,
		.iwarp = context->device->transport_type == IBV_TRANSPORT_IWARP,
		.up = attr.state == IBV_PORT_ACTIVE,
	};
	TEXT_COPY(port->device, name);
	return -error;
}

static bool matches(const struct patterns *patterns, const char *device, unsigned int port)
{
	char with_port[DEVICE_NAME_SIZE + 12];

	snprintf(with_port, sizeof(with_port), "%s:%u", device, port);
	for (uint32_t i = 0; i < patterns->count; i++) {
		const char *pattern = patterns->pattern[i];

		if (!fnmatch(pattern, strchr(pattern, ':') ? with_port : device, 0))
			return true;
	}
	return false;
}

bool port_scan_uses_port(const struct config *config, const char *device, unsigned int port)
{
	return (!config->use.count || matches(&config->use, device, port)) &&
	       !matches(&config->exclude, device, port);
}

int port_scan_add_device(struct port_scan *scan, struct ibv_context *context, const char *name,
			 uint8_t port_count)
{
	struct inventory *inventory = &scan->inventory;
	struct port *ports = reallocarray(inventory->ports, inventory->port_count + port_count + 1,
					  sizeof(*ports));
	struct ibv_gid_entry *gids = NULL;
	ssize_t gid_count;
	int error;

	if (!ports)
		return -ENOMEM;
	inventory->ports = ports;
	gid_count = read_gids(context, &gids);
	error = gid_count < 0 ? gid_count : 0;
	for (unsigned int n = 1; !error && n <= port_count; n++) {
		struct port *port = &ports[inventory->port_count];

		error = read_port(context, name, n, port);
		inventory->port_count += !error;
		if (!error && !port->iwarp)
			match_port(scan, port, gids, gid_count);
	}
	free(gids);
	/* A device that cannot answer has no rails. Only the daemon's own shortages are errors. */
	return error == -ENOMEM || error == -EMFILE || error == -ENFILE ? error : 0;
}

int port_scan_begin(const struct config *config, struct port_scan **out)
{
	struct port_scan *scan = calloc(1, sizeof(*scan));
	struct inventory *inventory;
	size_t most = 1;

	*out = scan;
	if (!scan)
		return -ENOMEM;
	scan->config = config;
	if (getifaddrs(&scan->interfaces))
		return -errno;
	for (const struct ifaddrs *entry = scan->interfaces; entry; entry = entry->ifa_next)
		most++;
	inventory = &scan->inventory;
	inventory->subnets = calloc(most, sizeof(*inventory->subnets));
	inventory->addresses = calloc(most, sizeof(*inventory->addresses));
	scan->owners = calloc(most, sizeof(*scan->owners));
	if (!inventory->subnets || !inventory->addresses || !scan->owners)
		return -ENOMEM;
	for (const struct ifaddrs *entry = scan->interfaces; entry; entry = entry->ifa_next)
		if (ip_of(entry, &inventory->subnets[inventory->subnet_count]))
			scan->owners[inventory->subnet_count++] =
				(struct address_owner){ entry, hardware_of(scan, entry->ifa_name) };
	return 0;
}

void port_scan_free(struct port_scan *scan)
{
	if (!scan)
		return;
	if (scan->interfaces)
		freeifaddrs(scan->interfaces);
	free(scan->owners);
	free(scan->inventory.ports);
	free(scan->inventory.addresses);
	free(scan->inventory.subnets);
	free(scan);
}
