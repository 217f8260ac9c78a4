/* Asks RDMA netlink for the port's interface, and sysfs for its bond. See port_interface.h. */
#include "daemon/io/rdma/port_interface.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/doctor/facts/netlink_dump.h"

/* A bridge or a VRF is a master too, but only a bond gives its members this folder. */
static uint32_t bond_of(const char *interface)
{
	char path[PATH_MAX], index[16];

	snprintf(path, sizeof(path), "/sys/class/net/%s/bonding_slave", interface);
	if (access(path, F_OK))
		return 0;
	snprintf(path, sizeof(path), "/sys/class/net/%s/master/ifindex", interface);
	return system_read_text(path, index, sizeof(index)) ? 0 : strtoul(index, NULL, 10);
}

struct port_interface port_interface_find(const struct port *port)
{
	char name[IFNAMSIZ];

	if (!port->device_id || rdma_port_interface(port->device_id - 1, port->number, name))
		return (struct port_interface){ 0 };
	return (struct port_interface){ .elsewhere = !name[0],
					.bond = name[0] ? bond_of(name) : 0 };
}
