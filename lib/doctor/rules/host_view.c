/*
 * Builds the endpoints by matching addresses to GIDs. A GID counts only if this network namespace
 * has its interface and address.
 */
#include "lib/doctor/rules/host_view.h"

#include <stdio.h>
#include <string.h>

#include "lib/doctor/rules/routing.h"

/* What the kernel allows for the headers of a RoCE packet. */
#define ROCE_HEADERS 96

bool port_can_be_opened(const struct fact_port *port)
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

static bool is_above(const struct facts *facts, const struct fact_interface *above,
		     const struct fact_interface *own)
{
	const struct fact_interface *bond = facts_interface(facts, own->master);

	return above->parent == own->index ||
	       (bond && !bond->vrf_table && (above == bond || above->parent == bond->index));
}

const struct fact_address *port_address(const struct facts *facts, const struct fact_port *port)
{
	const struct fact_interface *own = facts_interface_named(facts, port->interface);

	for (size_t i = 0; i < facts->address_count; i++) {
		const struct fact_interface *above =
			facts_interface(facts, facts->addresses[i].interface);

		if (above &&
		    (facts_port_serves(port, above) || (own && is_above(facts, above, own))))
			return &facts->addresses[i];
	}
	return NULL;
}

const struct fact_gid *endpoint_gid(const struct endpoint *end)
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

static size_t count_ends(const struct host_view *host, const struct fact_port *port)
{
	size_t count = 0;

	for (size_t i = 0; i < host->end_count; i++)
		count += host->ends[i].port == port;
	return count;
}

/*
 * Drops the last endpoint of the port that has the most, if it has at least two more than `port`.
 */
static void make_room(struct host_view *host, const struct fact_port *port)
{
	size_t max = count_ends(host, port) + 2, victim = ENDPOINTS_MAX;

	for (size_t i = 0; i < ENDPOINTS_MAX; i++) {
		size_t count = count_ends(host, host->ends[i].port);

		if (count >= max) {
			max = count;
			victim = i;
		}
	}
	if (victim < ENDPOINTS_MAX)
		memmove(&host->ends[victim], &host->ends[victim + 1],
			(--host->end_count - victim) * sizeof(*host->ends));
}

static void add_end(struct host_view *host, struct endpoint end)
{
	if (host->end_count == ENDPOINTS_MAX) {
		host->too_many_ends = true;
		make_room(host, end.port);
	}
	if (host->end_count < ENDPOINTS_MAX)
		host->ends[host->end_count++] = end;
}

static void match(struct host_view *host, const struct fact_port *port,
		  const struct fact_interface *interface, const struct fact_address *address)
{
	struct endpoint end = { .port = port, .interface = interface, .address = address };

	if (port->state != STATE_ACTIVE || !port_can_be_opened(port))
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
	if (endpoint_gid(&end))
		add_end(host, end);
}

static void match_family(struct host_view *host, bool ipv4)
{
	const struct facts *facts = host->facts;

	for (size_t i = 0; i < facts->address_count; i++) {
		const struct fact_address *address = &facts->addresses[i];
		const struct fact_interface *interface = facts_interface(facts, address->interface);

		if (!interface || !interface->up || address_is_ipv4(&address->address) != ipv4)
			continue;
		for (size_t p = 0; p < facts->port_count; p++)
			match(host, &facts->ports[p], interface, address);
	}
}

void host_view_init(struct host_view *host, const struct facts *facts)
{
	*host = (struct host_view){ .facts = facts };
	TEXT_COPY(host->label, facts->host[0] ? facts->host : "unnamed");
	match_family(host, true);
	match_family(host, false);
	for (const struct fact_port *port = facts->ports; port < facts->ports + facts->port_count;
	     port++)
		if (port->transport == TRANSPORT_INFINIBAND && port->state == STATE_ACTIVE &&
		    port->gid_count && port_can_be_opened(port) && !host_view_uses_port(host, port))
			add_end(host, (struct endpoint){ .port = port,
							 .v1 = port->gids,
							 .mtu = port->active_mtu });
}

const struct endpoint *host_view_end_at(const struct host_view *host, const struct address *address)
{
	for (const struct endpoint *end = host->ends; end < host->ends + host->end_count; end++)
		if (end->address && address_equal(&end->address->address, address))
			return end;
	return NULL;
}

bool host_view_uses_port(const struct host_view *host, const struct fact_port *port)
{
	return count_ends(host, port) > 0;
}

bool host_view_uses_interface(const struct host_view *host, uint32_t index)
{
	for (size_t i = 0; i < host->end_count; i++)
		if (host->ends[i].interface && host->ends[i].interface->index == index)
			return true;
	return false;
}

bool host_view_is_backup(const struct host_view *host, const struct fact_port *port)
{
	const struct fact_interface *own = facts_interface_named(host->facts, port->interface);
	const struct fact_interface *bond = own ? facts_interface(host->facts, own->master) : NULL;
	const struct fact_address *address =
		bond && !bond->vrf_table ? port_address(host->facts, port) : NULL;

	return address && port->state == STATE_ACTIVE && !host_view_uses_port(host, port) &&
	       host_view_uses_interface(host, address->interface);
}

bool host_view_is_slow(const struct host_view *host, const struct fact_port *port)
{
	for (size_t i = 0; port->rate_mbps && i < host->end_count; i++)
		if (host->ends[i].port->rate_mbps > port->rate_mbps)
			return true;
	return false;
}

bool host_view_is_front_end(const struct host_view *host, const struct fact_port *port)
{
	for (const struct endpoint *end = host->ends; end < host->ends + host->end_count; end++)
		if (end->port == port && end->address &&
		    route_is_default_on(host->facts, end->interface->index, &end->address->address))
			return host_view_is_slow(host, port);
	return false;
}
