/* Pairs endpoints by subnet or by route. */
#include "lib/doctor/rules/pairing.h"

#include <stdio.h>
#include <string.h>

#include "lib/doctor/rules/routing.h"

static bool are_adjacent(const struct endpoint *a, const struct endpoint *b)
{
	if (a->port->transport != b->port->transport)
		return false;
	if (a->address && b->address)
		return address_in_subnet(&a->address->address, &b->address->address,
					 MIN(a->address->prefix, b->address->prefix));
	/* Most InfiniBand fabrics keep the default prefix, so the SM's LID must match too. */
	return !memcmp(a->v1->address.bytes, b->v1->address.bytes, 8) &&
	       a->port->sm_lid == b->port->sm_lid;
}

bool endpoint_has_adjacent(const struct endpoint *end, const struct host_view *peer)
{
	for (size_t i = 0; i < peer->end_count; i++)
		if (are_adjacent(end, &peer->ends[i]))
			return true;
	return false;
}

static bool could_route(const struct pairing *pairing, int side)
{
	const struct endpoint *from = pairing->ends[side], *to = pairing->ends[!side];

	return from->address && to->address && from->port->transport == to->port->transport &&
	       address_is_ipv4(&from->address->address) == address_is_ipv4(&to->address->address) &&
	       route_find_on(pairing->hosts[side]->facts, from->interface->index,
			     &to->address->address);
}

bool pairing_init(struct pairing *pairing, const struct host_view hosts[2], size_t a, size_t b)
{
	const struct endpoint *x = &hosts[0].ends[a], *y = &hosts[1].ends[b];

	*pairing = (struct pairing){
		.hosts = { &hosts[0], &hosts[1] },
		.ends = { x, y },
		.routed = !are_adjacent(x, y),
		.same_host = facts_are_one_host(hosts[0].facts, hosts[1].facts),
	};
	if (pairing->same_host)
		return a == b;
	if (!pairing->routed)
		return true;
	pairing->cross_rail =
		endpoint_has_adjacent(x, &hosts[1]) || endpoint_has_adjacent(y, &hosts[0]);
	return could_route(pairing, 0) && could_route(pairing, 1);
}

bool pairing_is_roce(const struct pairing *pairing)
{
	return pairing->ends[0]->port->transport == TRANSPORT_ROCE;
}

uint32_t pairing_mtu(const struct pairing *pairing)
{
	return MIN(pairing->ends[0]->mtu, pairing->ends[1]->mtu);
}

struct short_text pairing_name(const struct pairing *pairing, int side)
{
	struct short_text name;

	snprintf(name.text, sizeof(name.text), "%s on %s",
		 port_name(pairing->ends[side]->port).text, pairing->hosts[side]->label);
	return name;
}
