/* The CM's listening ports: the daemon's own, and those of plain listeners. cm.h has the design. */
#include <errno.h>
#include <stdlib.h>

#include "daemon/core/common/rails.h"
#include "daemon/io/rdma/cm.h"
#include "daemon/log/log.h"

#define LISTEN_BACKLOG 1024

/* The daemon's port on the address of one rail. */
struct rail_port {
	struct list node;
	struct cm_port port;
	uint64_t stamp;
};

static int bind_family(struct cm_port *port, struct cm_channel *channel, int family,
		       struct rdma_cm_id **listener)
{
	bool wildcard = !address_is_set(&port->address);
	struct sockaddr_storage address;
	struct rdma_cm_id *id;
	int on = 1, error = 0;

	if (wildcard)
		address_wildcard(family, port->number, &address);
	else
		address_to_socket(&port->address, port->number, &address);
	if (*listener || address.ss_family != family)
		return 0;
	if (rdma_create_id(channel->events, &id, port->owner, RDMA_PS_TCP))
		return cm_result(-1);
	if (rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &on, sizeof(on)) ||
	    rdma_bind_addr(id, (struct sockaddr *)&address) || rdma_listen(id, LISTEN_BACKLOG)) {
		error = cm_result(-1);
		rdma_destroy_id(id);
	} else {
		*listener = id;
	}
	/* A wildcard address always exists, so there EADDRNOTAVAIL means that the port is taken. */
	if (error == -EADDRNOTAVAIL && wildcard)
		return -EADDRINUSE;
	return error == -EAFNOSUPPORT ? 0 : error;
}

static int bind_port(struct cm_port *port, struct cm_channel *channel)
{
	int error = bind_family(port, channel, AF_INET, &port->ipv4);

	return error ? error : bind_family(port, channel, AF_INET6, &port->ipv6);
}

static void init_port(struct cm_port *port, struct cm_channel *channel, uint16_t number,
		      void *owner)
{
	*port = (struct cm_port){ .owner = owner, .number = number };
	list_init(&port->node);
	list_append(&channel->unbound_ports, &port->node);
}

int cm_port_open(struct cm_port *port, struct cm_channel *channel, uint16_t number, void *owner)
{
	init_port(port, channel, number, owner);
	if (!channel->events)
		return 0;
	list_remove(&port->node);
	return bind_port(port, channel);
}

void cm_port_close(struct cm_port *port)
{
	if (port->ipv4)
		rdma_destroy_id(port->ipv4);
	if (port->ipv6)
		rdma_destroy_id(port->ipv6);
	port->ipv4 = port->ipv6 = NULL;
	list_remove(&port->node);
}

void cm_ports_bind(struct cm_channel *channel)
{
	if (!channel->readable)
		return;
	list_each(port, &channel->unbound_ports, struct cm_port, node) {
		int error = bind_port(port, channel);

		if (!error)
			list_remove(&port->node);
		else if (error != port->error)
			log_error(error, "cannot listen on RDMA CM port %u", port->number);
		port->error = error;
	}
}

static void free_rail_port(struct rail_port *rail_port)
{
	cm_port_close(&rail_port->port);
	list_remove(&rail_port->node);
	free(rail_port);
}

/* If memory is short, the next scan tries again. */
static void require_rail_port(struct cm *cm, const struct rail *rail)
{
	struct rail_port *added;

	list_each(rail_port, &cm->rail_ports, struct rail_port, node)
		if (address_equal(&rail_port->port.address, &rail->address))
			return;
	added = malloc(sizeof(*added));
	if (!added)
		return;
	init_port(&added->port, &cm->handshakes, DAEMON_PORT, NULL);
	added->port.address = rail->address;
	added->stamp = rail->stamp;
	list_init(&added->node);
	list_append(&cm->rail_ports, &added->node);
}

/*
 * A wildcard listener also listens on iWARP devices, and siw then binds the TCP port of the same
 * number, which the daemon holds. That fails the listener on every device. So a host with iWARP
 * gets a listener on each rail. Other hosts keep the wildcard, because a listener on an address
 * holds its GID entry, and the address would get another index if it were added again.
 */
void cm_daemon_port_follow_rails(struct cm *cm, const struct inventory *inventory)
{
	const struct rails *rails = &inventory->rails;

	for (unsigned int i = 0; i < inventory->port_count; i++)
		cm->has_seen_iwarp |= inventory->ports[i].iwarp;
	if (!cm->has_seen_iwarp)
		return;
	cm_port_close(&cm->daemon_port);
	list_each(rail_port, &cm->rail_ports, struct rail_port, node) {
		const struct rail *rail = rails_find(rails, &rail_port->port.address);

		if (!rail || rail->stamp != rail_port->stamp)
			free_rail_port(rail_port);
	}
	for (unsigned int i = 0; i < rails->count; i++)
		if (rails->rail[i].up)
			require_rail_port(cm, &rails->rail[i]);
}

void cm_daemon_port_close(struct cm *cm)
{
	cm_port_close(&cm->daemon_port);
	list_each(rail_port, &cm->rail_ports, struct rail_port, node)
		free_rail_port(rail_port);
}
