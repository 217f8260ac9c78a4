/*
 * Checks that libibverbs can open each device, and reads each port's active MTU, which sysfs does
 * not show.
 */
#include <infiniband/verbs.h>
#include <string.h>

#include "lib/doctor/facts/sources.h"

/* Opening a device takes many firmware commands, and a host can have a hundred idle functions. */
#define IDLE_PORTS_MAX 16

static void query(struct fact_port *port, struct ibv_device *device)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_port_attr attr = { 0 };

	port->verbs =
		context && !ibv_query_port(context, port->number, &attr) ? VERBS_WORK : VERBS_FAIL;
	if (attr.active_mtu >= IBV_MTU_256 && attr.active_mtu <= IBV_MTU_4096)
		port->active_mtu = 256U << (attr.active_mtu - IBV_MTU_256);
	if (context)
		ibv_close_device(context);
}

void gather_verbs(struct facts *facts)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	size_t idle = 0;

	for (struct fact_port *port = facts->ports; port < facts->ports + facts->port_count;
	     port++) {
		if (port->node_access != NODE_USABLE ||
		    (!facts_port_is_addressed(port) && ++idle > IDLE_PORTS_MAX))
			continue;
		port->verbs = devices ? VERBS_NO_PROVIDER : VERBS_FAIL;
		for (size_t i = 0; devices && devices[i]; i++)
			if (!strcmp(ibv_get_device_name(devices[i]), port->device))
				query(port, devices[i]);
	}
	if (devices)
		ibv_free_device_list(devices);
}
