/* Classifies a pair of endpoints by the layout, their subnets and their routes. */
#include "lib/doctor/rules/pairing.h"

#include <stdio.h>
#include <string.h>

#include "lib/doctor/rules/routing.h"

bool endpoints_are_adjacent(const struct endpoint *a, const struct endpoint *b)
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
		if (endpoints_are_adjacent(end, &peer->ends[i]))
			return true;
	return false;
}

const struct fact_route *pairing_route(const struct pairing *pairing, int side)
{
	return route_find_on(pairing->hosts[side]->facts, pairing->ends[side]->interface->index,
			     &pairing->ends[!side]->address->address);
}

static bool are_compatible(const struct endpoint *a, const struct endpoint *b)
{
	return a->address && b->address && a->port->transport == b->port->transport &&
	       address_is_ipv4(&a->address->address) == address_is_ipv4(&b->address->address);
}

bool pairing_may_have_route(const struct pairing *pairing, int side)
{
	return pairing_route(pairing, side) || facts_gap(pairing->hosts[side]->facts, PART_ROUTES);
}

bool pairing_init(struct pairing *pairing, const struct rail_layout *layout, size_t a, size_t b,
		  const struct probe_run *run)
{
	const struct host_view *hosts = layout->hosts;
	const struct endpoint *x = &hosts[0].ends[a], *y = &hosts[1].ends[b];
	bool opposite = layout->opposite[a] & END_BIT(b);

	*pairing = (struct pairing){
		.hosts = { &hosts[0], &hosts[1] },
		.ends = { x, y },
		.routed = !endpoints_are_adjacent(x, y),
		.same_host = layout->same_host,
	};
	if (x->address && y->address) {
		pairing->result =
			probe_run_find(run, &x->address->address, &y->address->address, false);
		pairing->control =
			probe_run_find(run, &x->address->address, &y->address->address, true);
	}
	if (pairing->same_host)
		return a == b;
	/* InfiniBand ports without addresses are not rails, so any two in one fabric are compared.
	 */
	if (!are_compatible(x, y))
		return !pairing->routed;
	pairing->cross_rail = !opposite;
	if (!pairing->routed)
		return true;
	if (!(layout->counterparts[a] & END_BIT(b)))
		return !opposite && pairing_may_have_route(pairing, 0) &&
		       pairing_may_have_route(pairing, 1);
	pairing->unrouted = !pairing_route(pairing, 0) || !pairing_route(pairing, 1);
	return true;
}

bool layout_port_passes(const struct rail_layout *layout, const struct probe_run *run, int side,
			const struct fact_port *port)
{
	for (const struct pair_result *pair = run->pairs; pair < run->pairs + run->pair_count;
	     pair++) {
		const struct endpoint *end =
			host_view_end_at(&layout->hosts[side], side ? &pair->remote : &pair->local);

		if (end && end->port == port && !pair->control && pair_passes(pair))
			return true;
	}
	return false;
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
