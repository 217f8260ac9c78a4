/* Matches addresses to GIDs. A GID counts only if this namespace has its interface and address. */
#include "lib/doctor/rules/host_view.h"

#include <stdio.h>
#include <string.h>

/* What the kernel allows for the headers of a RoCE packet. */
#define ROCE_HEADERS 96

bool port_is_open_to_us(const struct fact_port *port)
{
	return port->transport != TRANSPORT_OTHER && port->node_access == NODE_USABLE &&
	       (port->verbs == VERBS_WORK || port->verbs == VERBS_UNTRIED);
}

struct port_name port_name(const struct fact_port *port)
{
	struct port_name name;

	snprintf(name.text, sizeof(name.text), port->interface[0] ? "%s/%u (%s)" : "%s/%u",
		 port->device, port->number, port->interface);
	return name;
}

const struct fact_gid *end_gid(const struct endpoint *end)
{
	return end->v2 ? end->v2 : end->v1;
}

/* A VLAN can have a smaller MTU than the port's own interface. */
static uint32_t mtu_of(const struct fact_port *port, const struct fact_interface *interface)
{
	uint32_t mtu = port->active_mtu ? port->active_mtu : 4096;

	if (port->transport == TRANSPORT_INFINIBAND ||
	    (port->active_mtu && !strcmp(port->interface, interface->name)))
		return port->active_mtu;
	while (mtu > 256 && mtu + ROCE_HEADERS > interface->mtu)
		mtu /= 2;
	return mtu;
}

static size_t count_ends(const struct host_view *host_view, const struct fact_port *port)
{
	size_t count = 0;

	for (size_t i = 0; i < host_view->end_count; i++)
		count += host_view->ends[i].port == port;
	return count;
}

/* Drops the last endpoint of the port that has the most, if that is more than its share. */
static void make_room(struct host_view *host_view, const struct fact_port *port)
{
	size_t most = count_ends(host_view, port) + 2, victim = ENDS_MAX;

	for (size_t i = 0; i < ENDS_MAX; i++) {
		size_t count = count_ends(host_view, host_view->ends[i].port);

		if (count >= most) {
			most = count;
			victim = i;
		}
	}
	if (victim < ENDS_MAX)
		memmove(&host_view->ends[victim], &host_view->ends[victim + 1],
			(--host_view->end_count - victim) * sizeof(*host_view->ends));
}

static void add_end(struct host_view *host_view, struct endpoint end)
{
	if (host_view->end_count == ENDS_MAX) {
		host_view->too_many_ends = true;
		make_room(host_view, end.port);
	}
	if (host_view->end_count < ENDS_MAX)
		host_view->ends[host_view->end_count++] = end;
}

static void match(struct host_view *host_view, const struct fact_port *port,
		  const struct fact_interface *interface, const struct fact_address *address)
{
	struct endpoint end = { .port = port, .interface = interface, .address = address };

	if (port->state != STATE_ACTIVE || !port_is_open_to_us(port))
		return;
	if (port->transport == TRANSPORT_INFINIBAND && facts_port_serves(port, interface))
		end.v1 = &port->gids[0];
	for (size_t i = 0; port->transport == TRANSPORT_ROCE && i < port->gid_count; i++) {
		const struct fact_gid *gid = &port->gids[i];

		if (address_equal(&gid->address, &address->address) &&
		    !strcmp(gid->interface, interface->name))
			*(gid->v2 ? &end.v2 : &end.v1) = gid;
	}
	end.mtu = mtu_of(port, interface);
	if (end_gid(&end))
		add_end(host_view, end);
}

static void match_family(struct host_view *host_view, bool ipv4)
{
	const struct facts *facts = host_view->facts;

	for (size_t i = 0; i < facts->address_count; i++) {
		const struct fact_address *address = &facts->addresses[i];
		const struct fact_interface *interface = facts_interface(facts, address->interface);

		if (!interface || !interface->up || address_is_ipv4(&address->address) != ipv4)
			continue;
		for (size_t p = 0; p < facts->port_count; p++)
			match(host_view, &facts->ports[p], interface, address);
	}
}

void host_view_init(struct host_view *host_view, const struct facts *facts)
{
	*host_view = (struct host_view){ .facts = facts };
	TEXT_COPY(host_view->label, facts->host[0] ? facts->host : "unnamed");
	match_family(host_view, true);
	match_family(host_view, false);
	for (const struct fact_port *port = facts->ports; port < facts->ports + facts->port_count;
	     port++)
		if (port->transport == TRANSPORT_INFINIBAND && port->state == STATE_ACTIVE &&
		    port->gid_count && port_is_open_to_us(port) &&
		    !host_view_uses_port(host_view, port))
			add_end(host_view, (struct endpoint){ .port = port,
							      .v1 = port->gids,
							      .mtu = port->active_mtu });
}

const struct endpoint *host_view_end_at(const struct host_view *host_view,
					const struct address *address)
{
	for (const struct endpoint *end = host_view->ends;
	     end < host_view->ends + host_view->end_count; end++)
		if (end->address && address_equal(&end->address->address, address))
			return end;
	return NULL;
}

bool host_view_uses_port(const struct host_view *host_view, const struct fact_port *port)
{
	for (size_t i = 0; i < host_view->end_count; i++)
		if (host_view->ends[i].port == port)
			return true;
	return false;
}

bool host_view_uses_interface(const struct host_view *host_view, uint32_t index)
{
	for (size_t i = 0; i < host_view->end_count; i++)
		if (host_view->ends[i].interface && host_view->ends[i].interface->index == index)
			return true;
	return false;
}
