/* Reads ports, GIDs and P_Keys from sysfs, which works even when the device cannot be opened. */
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/doctor/facts/files.h"
#include "lib/doctor/facts/sources.h"

#define TABLE_SIZE_MAX 4096
/*
 * The scan of a GID table stops after this many empty entries in a row, because Soft-RoCE's table
 * has 1,024 files. The kernel fills a table from the front. A container sees gaps where other
 * namespaces have entries, but none is longer than mlx5's whole table.
 */
#define EMPTY_GIDS_MAX 256
#define PKEY_BASE 0x7fff

static enum fact_node try_node(int top, const char *name)
{
	int folder = folder_open(top, "dev/infiniband");
	int fd = folder < 0 ? -1 : openat(folder, name, O_RDWR | O_CLOEXEC | O_NONBLOCK);
	int error = errno;

	folder_close(folder);
	if (fd >= 0) {
		close(fd);
		return NODE_USABLE;
	}
	if (error == ENOENT)
		return NODE_MISSING;
	return error == EACCES ? NODE_DENIED : NODE_FORBIDDEN;
}

static void read_nodes(struct facts *facts, int top)
{
	int class = folder_open(top, "sys/class/infiniband_verbs");
	struct listing nodes = folder_list(class, ".");

	for (size_t i = 0; i < nodes.count; i++) {
		const char *node = nodes.entries[i]->d_name;
		struct line device = file_line(class, "%s/ibdev", node);

		for (struct fact_port *port = facts->ports; port < facts->ports + facts->port_count;
		     port++)
			if (!strcmp(port->device, device.text)) {
				TEXT_COPY(port->node, node);
				port->node_access = try_node(top, node);
			}
	}
	listing_free(&nodes);
	folder_close(class);
	/* Check sysfs first, because opening a static device node would load its module. */
	facts->cm_access = faccessat(top, "sys/class/misc/rdma_cm", F_OK, 0)
				   ? NODE_NO_MODULE
				   : try_node(top, "rdma_cm");
}

static void read_gids(struct facts *facts, struct fact_port *port, int folder)
{
	for (unsigned int index = 0, empty = 0; index < TABLE_SIZE_MAX && empty < EMPTY_GIDS_MAX;
	     index++) {
		struct fact_gid gid = { .index = index };

		/* An unused InfiniBand entry still has the subnet prefix. */
		if (!address_parse(&gid.address, file_line(folder, "gids/%u", index).text) ||
		    !address_is_set(&gid.address) ||
		    (port->transport == TRANSPORT_INFINIBAND &&
		     !memcmp(gid.address.bytes + 8, (uint8_t[8]){ 0 }, 8))) {
			empty++;
			continue;
		}
		if (port->gid_count == FACTS_GIDS_MAX) {
			facts_note_gap(facts, PART_DEVICES, "%s has more than %d GIDs",
				       port->device, FACTS_GIDS_MAX);
			return;
		}
		empty = 0;
		gid.v2 = !strcmp(file_line(folder, "gid_attrs/types/%u", index).text, "RoCE v2");
		TEXT_COPY(gid.interface, file_line(folder, "gid_attrs/ndevs/%u", index).text);
		port->gids[port->gid_count++] = gid;
	}
}

static void read_pkeys(struct facts *facts, struct fact_port *port, int folder)
{
	uint64_t key;

	for (unsigned int index = 0;
	     index < TABLE_SIZE_MAX && line_number(file_line(folder, "pkeys/%u", index), &key);
	     index++) {
		if (!(key & PKEY_BASE))
			continue;
		if (port->pkey_count == FACTS_PKEYS_MAX) {
			facts_note_gap(facts, PART_DEVICES, "%s has more than %d P_Keys",
				       port->device, FACTS_PKEYS_MAX);
			return;
		}
		port->pkeys[port->pkey_count++] = (struct fact_pkey){ index, (uint16_t)key };
	}
}

/*
 * Finds a RoCE port's netdev: Soft-RoCE's parent, else that of GID 0, else that of the PCI
 * function.
 */
static void find_interface(struct fact_port *port, int device)
{
	struct listing siblings;

	TEXT_COPY(port->interface, file_line(device, "parent").text);
	if (port->interface[0])
		TEXT_COPY(port->driver, "rxe");
	else if (port->gid_count && port->gids[0].index == 0)
		TEXT_COPY(port->interface, port->gids[0].interface);
	if (port->interface[0])
		return;
	siblings = folder_list(device, "device/net");
	for (size_t i = 0; !port->interface[0] && i < siblings.count; i++) {
		const char *name = siblings.entries[i]->d_name;

		if (siblings.count == 1 ||
		    line_number_or_zero(file_line(device, "device/net/%s/dev_port", name)) + 1 ==
			    port->number)
			TEXT_COPY(port->interface, name);
	}
	text_make_printable(port->interface);
	listing_free(&siblings);
}

static enum fact_state state_of(uint64_t number)
{
	switch (number) {
	case IBV_PORT_INIT:
		return STATE_INIT;
	case IBV_PORT_ARMED:
		return STATE_ARMED;
	case IBV_PORT_ACTIVE:
	case IBV_PORT_ACTIVE_DEFER:
		return STATE_ACTIVE;
	default:
		return STATE_DOWN;
	}
}

/* Converts text such as "2.5 Gb/sec (1X SDR)" to Mb/s, or "16.0 GT/s PCIe" to MT/s. */
static uint32_t rate_of(struct line line)
{
	char *end;
	unsigned long whole = strtoul(line.text, &end, 10);

	return whole * 1000 + (strncmp(end, ".5", 2) ? 0 : 500);
}

static void read_port(struct facts *facts, struct fact_port *port, int device)
{
	int folder = folder_open(device, "ports/%u", port->number);
	struct line physical = file_line(folder, "phys_state");
	const char *space = strchr(physical.text, ' ');

	port->node_access = NODE_NO_MODULE;
	TEXT_COPY(port->driver, file_link(device, "device/driver").text);
	TEXT_COPY(port->physical_state, space ? space + 1 : "unknown");
	port->state = state_of(line_number_or_zero(file_line(folder, "state")));
	port->rate_mbps = rate_of(file_line(folder, "rate"));
	TEXT_COPY(port->firmware, file_line(device, "fw_ver").text);
	text_make_printable(port->firmware);
	/* A virtual function's speed is "Unknown", and its width means nothing. */
	port->pcie_mts = rate_of(file_line(device, "device/current_link_speed"));
	if (port->pcie_mts)
		port->pcie_lanes =
			line_number_or_zero(file_line(device, "device/current_link_width"));
	if (line_number_or_zero(file_line(device, "node_type")) != IBV_NODE_CA) {
		port->transport = TRANSPORT_OTHER;
	} else if (!strcmp(file_line(folder, "link_layer").text, "Ethernet")) {
		port->transport = TRANSPORT_ROCE;
		read_gids(facts, port, folder);
		find_interface(port, device);
	} else {
		port->transport = TRANSPORT_INFINIBAND;
		port->sm_lid = line_number_or_zero(file_line(folder, "sm_lid"));
		read_gids(facts, port, folder);
		read_pkeys(facts, port, folder);
	}
	folder_close(folder);
}

/*
 * An mlx5 device in switchdev mode has a port for each function's representor, up to 255. They have
 * no GID table, and cannot do RDMA.
 */
static bool is_representor(int device, uint32_t number)
{
	char path[32];

	snprintf(path, sizeof(path), "ports/%u/gids/0", number);
	return number > 1 && faccessat(device, path, F_OK, 0);
}

/* When the list is full, a port that has an address replaces the last one that has none. */
static void keep_port(struct facts *facts, const struct fact_port *port)
{
	size_t place = facts->port_count;

	if (facts->port_count == FACTS_PORTS_MAX) {
		facts_note_gap(facts, PART_DEVICES, "there are more than %d ports",
			       FACTS_PORTS_MAX);
		while (place && facts_port_is_addressed(&facts->ports[place - 1]))
			place--;
		if (!place || !facts_port_is_addressed(port))
			return;
		memmove(&facts->ports[place - 1], &facts->ports[place],
			(facts->port_count-- - place) * sizeof(*port));
	}
	facts->ports[facts->port_count++] = *port;
}

static void read_device(struct facts *facts, int top, const char *name)
{
	int device = folder_open(top, "sys/class/infiniband/%s", name);
	struct listing numbers = folder_list(device, "ports");

	for (size_t i = 0; i < numbers.count; i++) {
		struct fact_port port = { .number = strtoul(numbers.entries[i]->d_name, NULL, 10) };

		if (is_representor(device, port.number))
			continue;
		TEXT_COPY(port.device, name);
		text_make_printable(port.device);
		read_port(facts, &port, device);
		keep_port(facts, &port);
	}
	listing_free(&numbers);
	folder_close(device);
}

void gather_devices(struct facts *facts, const char *root)
{
	int top = folder_open(AT_FDCWD, "%s/", root);
	struct listing devices = folder_list(top, "sys/class/infiniband");

	for (size_t i = 0; i < devices.count; i++)
		read_device(facts, top, devices.entries[i]->d_name);
	listing_free(&devices);
	read_nodes(facts, top);
	folder_close(top);
}
