/* Reads ports and GIDs, and matches each IP address to its port. See port_scan.h. */
#include "daemon/io/rdma/port_scan.h"

#include <errno.h>
#include <fnmatch.h>
#include <linux/ethtool.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/core/common/rails.h"
#include "lib/verbs/device_id.h"

#define GIDS_FIRST 256
#define GIDS_MAX 65536
#define GUID_SIZE 8
/* Where the broadcast address of an IPoIB interface has its P_Key. */
#define IPOIB_PKEY_OFFSET 8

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

static bool is_link(const struct ifaddrs *entry)
{
	return entry->ifa_addr && entry->ifa_addr->sa_family == AF_PACKET;
}

/* An IPv4 address may have a label, such as "eth0:1". No interface's own name has a colon. */
static int compare_names(const void *a, const void *b)
{
	const char *first = ((const struct address_owner *)a)->entry->ifa_name;
	const char *second = ((const struct address_owner *)b)->entry->ifa_name;
	size_t length = strcspn(first, ":"), other_length = strcspn(second, ":");

	return length == other_length ? memcmp(first, second, length)
				      : (length < other_length ? -1 : 1);
}

/* Lists each address with its interface's link-layer entry. `most` bounds the interfaces. */
static int list_addresses(struct address_list *list, size_t most)
{
	struct address_owner *links = calloc(most, sizeof(*links));
	size_t count = 0;

	if (!links)
		return -ENOMEM;
	for (const struct ifaddrs *entry = list->interfaces; entry; entry = entry->ifa_next)
		if (is_link(entry))
			links[count++] = (struct address_owner){
				.entry = entry,
				.hardware = (const struct sockaddr_ll *)entry->ifa_addr,
				.broadcast = (const struct sockaddr_ll *)entry->ifa_broadaddr
			};
	qsort(links, count, sizeof(*links), compare_names);
	for (const struct ifaddrs *entry = list->interfaces; entry; entry = entry->ifa_next) {
		struct address_owner owner = { .entry = entry };
		const struct address_owner *link;

		if (!ip_of(entry, &list->subnets[list->count]))
			continue;
		link = bsearch(&owner, links, count, sizeof(*links), compare_names);
		owner.hardware = link ? link->hardware : NULL;
		owner.broadcast = link ? link->broadcast : NULL;
		list->owners[list->count++] = owner;
	}
	free(links);
	return 0;
}

/* An IPoIB address overruns the declared size of sll_addr. getifaddrs() allocates enough. */
static const uint8_t *bytes_of(const struct sockaddr_ll *link)
{
	return (const uint8_t *)link + offsetof(struct sockaddr_ll, sll_addr);
}

static uint16_t pkey_of(const struct sockaddr_ll *broadcast)
{
	if (!broadcast || broadcast->sll_halen != IPOIB_ADDRESS_SIZE)
		return 0;
	return bytes_of(broadcast)[IPOIB_PKEY_OFFSET] << 8 |
	       bytes_of(broadcast)[IPOIB_PKEY_OFFSET + 1];
}

/* Whether the GID belongs to that interface. */
static bool gid_is_of(const struct ibv_gid_entry *gid, const struct sockaddr_ll *hardware)
{
	if (gid->gid_type != IBV_GID_TYPE_IB)
		return (int)gid->ndev_ifindex == hardware->sll_ifindex;
	return hardware->sll_hatype == ARPHRD_INFINIBAND &&
	       hardware->sll_halen == IPOIB_ADDRESS_SIZE &&
	       !memcmp(bytes_of(hardware) + IPOIB_ADDRESS_SIZE - GUID_SIZE,
		       gid->gid.raw + sizeof(gid->gid.raw) - GUID_SIZE, GUID_SIZE);
}

static bool gid_serves(const struct ibv_gid_entry *gid, const struct sockaddr_ll *hardware,
		       const struct address *address)
{
	return gid_is_of(gid, hardware) &&
	       (gid->gid_type == IBV_GID_TYPE_IB ||
		!memcmp(gid->gid.raw, address->bytes, sizeof(address->bytes)));
}

/* A device's table of GIDs. */
struct gids {
	struct ibv_gid_entry *entry;
	size_t count;
};

/* Marks the ports that may have an address, in `used`, and the addresses that may have a port. */
static void find_candidates(struct port_scan *scan, const struct gids *gids, bool *used)
{
	for (unsigned int n = 0; n < scan->inventory.subnet_count; n++) {
		struct address_owner *owner = &scan->list->owners[n];

		/* The kernel lists an interface's addresses together. */
		if (n && owner->hardware == owner[-1].hardware) {
			owner->on_device = owner[-1].on_device;
			continue;
		}
		owner->on_device = false;
		for (size_t i = 0; owner->hardware && i < gids->count; i++)
			if (gid_is_of(&gids->entry[i], owner->hardware))
				owner->on_device = used[(uint8_t)gids->entry[i].port_num] = true;
	}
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

/* In Mb/s, or 0. mlx5 gives a bond the speed of one member, even of one that is down. */
static uint32_t interface_speed(const char *interface)
{
	struct ethtool_cmd command = { .cmd = ETHTOOL_GSET };
	struct ifreq request = { .ifr_data = (void *)&command };
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), error;
	uint32_t speed;

	if (fd < 0)
		return 0;
	TEXT_COPY(request.ifr_name, interface);
	error = ioctl(fd, SIOCETHTOOL, &request);
	close(fd);
	/* ethtool_cmd_speed() overflows an int when the speed is unknown. */
	speed = (uint32_t)command.speed_hi << 16 | command.speed;
	return error || speed == (uint32_t)SPEED_UNKNOWN ? 0 : speed;
}

/* Adds a rail for each address that the port serves. */
static void match_port(struct port_scan *scan, struct port *port, const struct gids *gids)
{
	bool asks_speed = port->up && !port->infiniband;
	bool excluded = !port_scan_uses_port(scan->config, port->device, port->number);

	for (unsigned int n = 0; n < scan->inventory.subnet_count; n++) {
		const struct sockaddr_ll *hardware = scan->list->owners[n].hardware;
		const struct ifaddrs *entry = scan->list->owners[n].entry;
		struct subnet subnet = scan->inventory.subnets[n];
		const struct ibv_gid_entry *best = NULL;
		struct rail rail;

		/* Link-local addresses do not route, and mean nothing without their interface. */
		if (!scan->list->owners[n].on_device || address_is_link_local(&subnet.address))
			continue;
		for (const struct ibv_gid_entry *gid = gids->entry; gid < gids->entry + gids->count;
		     gid++)
			if (gid->port_num == port->number &&
			    gid_serves(gid, hardware, &subnet.address) &&
			    (!best || gid->gid_type > best->gid_type)) /* RoCE v2 over v1 */
				best = gid;
		if (!best)
			continue;
		/* ibv_ah_attr has only 8 bits for the GID index. */
		if (best->gid_index > UINT8_MAX) {
			scan->high_gids += !excluded;
			continue;
		}
		if (asks_speed) {
			uint32_t speed = interface_speed(entry->ifa_name);

			port->speed = speed ? speed : port->speed;
			asks_speed = false;
		}
		rail = (struct rail){
			.port = port->number,
			.address = subnet.address,
			.prefix = subnet.prefix,
			.mtu = port->mtu,
			.speed = port->speed,
			.infiniband = port->infiniband,
			.up = port->up && (entry->ifa_flags & IFF_UP) &&
			      (entry->ifa_flags & IFF_RUNNING),
			.stamp = stamp_make(port->device_id, best->gid_index),
			.gid_index = best->gid_index,
			.lid = port->lid,
			.lmc = port->lmc,
			.pkey = pkey_of(scan->list->owners[n].broadcast),
		};
		memcpy(rail.gid.bytes, best->gid.raw, sizeof(rail.gid.bytes));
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

/* In Mb/s. A port that is down reports a made-up speed. */
static uint32_t speed_of(const struct ibv_port_attr *attr)
{
	/* Both fields have one bit set. The speeds are SDR, DDR, QDR, FDR10, FDR, EDR, HDR, NDR. */
	static const uint32_t lane_speeds[] = { 2500,  5000,  10000, 10000,
						14000, 25000, 50000, 100000 };
	static const uint32_t lanes[] = { 1, 4, 8, 12, 2, 0, 0, 0 };

	if (attr->state != IBV_PORT_ACTIVE || !attr->active_speed || !attr->active_width)
		return 0;
	return lane_speeds[__builtin_ctz(attr->active_speed)] *
	       lanes[__builtin_ctz(attr->active_width)];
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
		.speed = speed_of(&attr),
		.lid = attr.lid,
		.lmc = attr.lmc,
		.infiniband = attr.link_layer != IBV_LINK_LAYER_ETHERNET,
		.iwarp = context->device->transport_type == IBV_TRANSPORT_IWARP,
		.up = attr.state == IBV_PORT_ACTIVE,
	};
	TEXT_COPY(port->device, name);
	return -error;
}

bool port_scan_matches(const char *pattern, const char *device, unsigned int port)
{
	char with_port[DEVICE_NAME_SIZE + 12];

	snprintf(with_port, sizeof(with_port), "%s:%u", device, port);
	return !fnmatch(pattern, strchr(pattern, ':') ? with_port : device, 0);
}

static bool matches(const struct patterns *patterns, const char *device, unsigned int port)
{
	for (uint32_t i = 0; i < patterns->count; i++)
		if (port_scan_matches(patterns->pattern[i], device, port))
			return true;
	return false;
}

bool port_scan_uses_port(const struct config *config, const char *device, unsigned int port)
{
	return (!config->use.count || matches(&config->use, device, port)) &&
	       !matches(&config->exclude, device, port);
}

/*
 * Returns false if the port must be queried, as when it has just lost its GIDs with its link. Ports
 * keep their places while no device goes.
 */
static bool recall_port(const struct port_scan *scan, struct ibv_context *context, const char *name,
			uint8_t number, struct port *port)
{
	unsigned int place = scan->inventory.port_count;
	const struct port *old = scan->earlier && place < scan->earlier->port_count
					 ? &scan->earlier->ports[place]
					 : NULL;

	if (!old || old->has_address || old->number != number || strcmp(old->device, name) != 0 ||
	    old->device_id != device_id_of(context->device))
		return false;
	*port = *old;
	return true;
}

int port_scan_add_device(struct port_scan *scan, struct ibv_context *context, const char *name,
			 uint8_t port_count)
{
	struct inventory *inventory = &scan->inventory;
	struct port *ports = reallocarray(inventory->ports, inventory->port_count + port_count + 1,
					  sizeof(*ports));
	bool used[UINT8_MAX + 1] = { false };
	struct gids gids = { 0 };
	ssize_t gid_count;
	int error;

	if (!ports)
		return -ENOMEM;
	inventory->ports = ports;
	gid_count = read_gids(context, &gids.entry);
	error = gid_count < 0 ? gid_count : 0;
	gids.count = MAX(gid_count, 0);
	find_candidates(scan, &gids, used);
	for (unsigned int n = 1; !error && n <= port_count; n++) {
		struct port *port = &ports[inventory->port_count];

		if (used[n] || !recall_port(scan, context, name, n, port))
			error = read_port(context, name, n, port);
		port->has_address = used[n];
		inventory->port_count += !error;
		if (!error && used[n] && !port->iwarp)
			match_port(scan, port, &gids);
	}
	free(gids.entry);
	/* A device that cannot answer has no rails. Only the daemon's own shortages are errors. */
	return error == -ENOMEM || error == -EMFILE || error == -ENFILE ? error : 0;
}

static int read_addresses(struct address_list *list)
{
	size_t most = 1;

	if (getifaddrs(&list->interfaces))
		return -errno;
	for (const struct ifaddrs *entry = list->interfaces; entry; entry = entry->ifa_next)
		most++;
	list->subnets = calloc(most, sizeof(*list->subnets));
	list->owners = calloc(most, sizeof(*list->owners));
	return list->subnets && list->owners ? list_addresses(list, most) : -ENOMEM;
}

int port_scan_begin(const struct config *config, struct address_list *known, struct port_scan **out)
{
	struct port_scan *scan = calloc(1, sizeof(*scan));
	struct inventory *inventory;
	int error;

	*out = scan;
	if (!scan)
		return -ENOMEM;
	scan->config = config;
	scan->list = known ? known : calloc(1, sizeof(*scan->list));
	if (!scan->list)
		return -ENOMEM;
	scan->list->users++;
	error = known ? 0 : read_addresses(scan->list);
	if (error)
		return error;
	inventory = &scan->inventory;
	inventory->subnets = scan->list->subnets;
	inventory->subnet_count = scan->list->count;
	inventory->addresses = calloc(scan->list->count + 1, sizeof(*inventory->addresses));
	return inventory->addresses ? 0 : -ENOMEM;
}

static void address_list_put(struct address_list *list)
{
	if (!list || --list->users)
		return;
	if (list->interfaces)
		freeifaddrs(list->interfaces);
	free(list->subnets);
	free(list->owners);
	free(list);
}

void port_scan_free(struct port_scan *scan)
{
	if (!scan)
		return;
	address_list_put(scan->list);
	free(scan->inventory.ports);
	free(scan->inventory.addresses);
	free(scan);
}
