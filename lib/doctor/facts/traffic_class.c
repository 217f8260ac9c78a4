/*
 * Finds each RoCE port's default_roce_tos. configfs shows it only after root has made a directory
 * for the device, but the CM puts it into every route that it resolves, for any user. A route from
 * one of the port's addresses to the wildcard address is a loopback: it needs no routing table and
 * no neighbour, and sends nothing.
 */
#include <string.h>

#include "lib/base/system.h"
#include "lib/doctor/facts/cm_route.h"
#include "lib/doctor/facts/sources.h"

/* The kernel answers at once. These limits are for a host that is overloaded. */
#define ANSWER_TIME (500 * MSEC)
#define ALL_PORTS_TIME (1 * SECOND)

static void ask_cm(struct rdma_event_channel *channel, struct fact_port *port,
		   const struct address *address)
{
	struct sockaddr_storage from, to;
	struct rdma_cm_id *id;

	if (rdma_create_id(channel, &id, NULL, RDMA_PS_TCP))
		return;
	address_to_socket(address, 0, &from);
	address_wildcard(from.ss_family, 0, &to);
	/* If two ports have the address, the CM chooses one of them. */
	if (!cm_resolve_route(id, &from, &to, ANSWER_TIME) && id->route.num_paths &&
	    id->port_num == port->number &&
	    !strcmp(ibv_get_device_name(id->verbs->device), port->device))
		port->traffic_class =
			(struct optional_number){ true, id->route.path_rec->traffic_class };
	rdma_destroy_id(id);
}

void gather_traffic_classes(struct facts *facts)
{
	struct rdma_event_channel *channel =
		facts->cm_access == NODE_USABLE ? rdma_create_event_channel() : NULL;
	usec_t deadline = system_now() + ALL_PORTS_TIME;

	if (!channel)
		return;
	for (struct fact_port *port = facts->ports; port < facts->ports + facts->port_count;
	     port++) {
		if (port->transport != TRANSPORT_ROCE || port->state != STATE_ACTIVE ||
		    port->verbs != VERBS_WORK)
			continue;
		for (size_t i = 0;
		     i < port->gid_count && !port->traffic_class.known && system_now() < deadline;
		     i++)
			if (!address_is_link_local(&port->gids[i].address))
				ask_cm(channel, port, &port->gids[i].address);
	}
	rdma_destroy_event_channel(channel);
}
