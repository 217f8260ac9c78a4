/*
 * Rules on routes and neighbour entries: a packet must leave by the sender's own port, addressed to
 * the hardware address of the receiver's port.
 */
#include <linux/rtnetlink.h>

#include "lib/doctor/rules/routing.h"
#include "lib/doctor/rules/rules.h"

struct flow {
	const struct host_view *sender, *receiver;
	const struct endpoint *from, *to;
	bool routed, probed, passes;
};

static void suggest_route(struct finding *finding, const struct flow *flow,
			  const struct fact_route *wrong)
{
	const struct address *to = &flow->to->address->address;
	const struct fact_route *right =
		route_find_on(flow->sender->facts, flow->from->interface->index, to);
	/* An existing host route must be replaced. Any other route loses to the longer prefix. */
	uint32_t metric = wrong->prefix == (address_is_ipv4(to) ? 32 : 128) ? wrong->metric : 0;

	if (!flow->routed)
		finding_set_command(finding, "ip route replace %s dev %s table %u metric %u",
				    address_format(to).text, flow->from->interface->name,
				    wrong->table, metric);
	else if (right && address_is_set(&right->gateway) &&
		 address_is_ipv4(&right->gateway) == address_is_ipv4(to))
		finding_set_command(finding, "ip route replace %s via %s dev %s table %u metric %u",
				    address_format(to).text, address_format(&right->gateway).text,
				    flow->from->interface->name, wrong->table, metric);
}

/* With several rails to one network, the unbound route can name only one of them. */
static bool is_another_rail_there(const struct flow *flow, uint32_t interface)
{
	const struct host_view *sender = flow->sender;

	for (const struct endpoint *end = sender->ends; end < sender->ends + sender->end_count;
	     end++)
		if (end->address && end->address->interface == interface &&
		    (flow->routed ||
		     address_in_subnet(&flow->to->address->address, &end->address->address,
				       end->address->prefix)))
			return true;
	return false;
}

/*
 * RDMA looks up routes as a socket that is bound to the port's interface does. Whether the rail's
 * route is meant for that alone: it is in a table of its own, or behind others by its metric. IPv6
 * takes the lowest metric whatever the interface, so there only a probe can show that it works.
 */
static bool is_routed_by_interface(const struct flow *flow, const struct fact_route *bound,
				   const struct fact_route *unbound)
{
	if (!flow->routed || !bound)
		return false;
	if (!unbound)
		return bound->table != RT_TABLE_MAIN;
	return bound->table != unbound->table ||
	       (unbound->prefix <= bound->prefix && (flow->passes || address_is_ipv4(&bound->to)));
}

static void check_route(const struct flow *flow, struct findings *findings)
{
	const struct facts *facts = flow->sender->facts;
	const struct address *to = &flow->to->address->address;
	const struct fact_route *route = route_find(facts, flow->from->address, to);
	const struct fact_interface *interface =
		route ? facts_interface(facts, route->interface) : NULL;
	const struct fact_route *bound = route_find_on(facts, flow->from->interface->index, to);
	struct finding finding;

	if (interface == flow->from->interface)
		return;
	if (is_routed_by_interface(flow, bound, route)) {
		findings_add(
			findings,
			finding_new(CAUSE_WRONG_DEVICE, SEVERITY_INFO, flow->sender->label,
				    "the rails have routes by interface, which RDMA takes and an "
				    "unbound socket does not"),
			"Programs that dial through the RDMA CM must give the rail's address as "
			"their source.");
		return;
	}
	/* Without a route, the kernel asks for an IPv4 address on the link itself, which can work.
	 */
	if (flow->routed && !bound && flow->passes)
		return;
	if (!route || (flow->routed && !bound)) {
		findings_add(
			findings,
			finding_new(CAUSE_WRONG_DEVICE, SEVERITY_ERROR, flow->sender->label,
				    "there is no route from %s to %s on %s",
				    port_name(flow->from->port).text, address_format(to).text,
				    flow->receiver->label),
			"Add a route through the port's interface, or remove the route or rule "
			"that rejects the address: see ip route show table all, and ip rule.");
		return;
	}
	if (!interface || is_another_rail_there(flow, interface->index))
		return;
	finding = finding_new(CAUSE_WRONG_DEVICE, SEVERITY_ERROR, flow->sender->label,
			      "the route to %s on %s goes through %s, %s, and not through %s",
			      address_format(to).text, flow->receiver->label, interface->name,
			      host_view_uses_interface(flow->sender, interface->index)
				      ? "which is on another network"
				      : "which has no RDMA device",
			      port_name(flow->from->port).text);
	suggest_route(&finding, flow, route);
	findings_add(findings, finding,
		     "Correct the route in the network's configuration too, or it will return.");
}

static const struct fact_neighbour *neighbour_of(const struct flow *flow,
						 const struct address *address)
{
	const struct facts *facts = flow->sender->facts;

	for (size_t i = 0; i < facts->neighbour_count; i++)
		if (facts->neighbours[i].interface == flow->from->interface->index &&
		    address_equal(&facts->neighbours[i].address, address))
			return &facts->neighbours[i];
	return NULL;
}

static const struct fact_interface *interface_with_hardware(const struct facts *facts,
							    const char *hardware)
{
	for (size_t i = 0; i < facts->interface_count; i++)
		if (facts_same_hardware(facts->interfaces[i].hardware, hardware))
			return &facts->interfaces[i];
	return NULL;
}

static void check_hardware(const struct flow *flow, const struct fact_neighbour *entry,
			   struct findings *findings)
{
	const struct fact_interface *owner =
		interface_with_hardware(flow->receiver->facts, entry->hardware);
	const struct fact_interface *right = flow->to->interface;
	bool flux = owner && entry->reach == REACH_LEARNT;
	struct finding finding;

	if (facts_same_hardware(entry->hardware, right->hardware) ||
	    (owner && (owner->master == right->index || facts_port_serves(flow->to->port, owner))))
		return;
	finding = finding_new(
		flux ? CAUSE_ARP_FLUX : CAUSE_STALE_NEIGHBOUR, SEVERITY_ERROR, flow->sender->label,
		"%s has %s entry for %s with %s, which is %s of %s; the address is on "
		"%s, at %s",
		flow->sender->label,
		entry->reach == REACH_PERMANENT ? "a permanent" : "a neighbour",
		address_format(&entry->address).text, entry->hardware,
		owner ? owner->name : "no interface", flow->receiver->label, right->name,
		right->hardware);
	if (flux && answers_arp_for_others(owner) && address_is_ipv4(&entry->address)) {
		struct finding source = finding;

		TEXT_COPY(source.host, flow->receiver->label);
		finding_set_command(&source, ARP_COMMAND);
		findings_add(findings, source, ARP_ADVICE);
	}
	if (flux) {
		struct address subnet =
			address_subnet(&entry->address, flow->from->address->prefix);

		/* Each interface in the subnet has its own entries, and not all of them were
		 * probed. */
		finding_set_command(&finding, "ip neighbour flush to %s/%u",
				    address_format(&subnet).text, flow->from->address->prefix);
		findings_add(
			findings, finding,
			"Flush the subnet's entries on every interface, after the other host's "
			"ARP settings are corrected. They are learnt again at once.");
		return;
	}
	finding_set_command(&finding, "ip neighbour del %s dev %s",
			    address_format(&entry->address).text, flow->from->interface->name);
	findings_add(findings, finding,
		     "Delete the entry, also from the network's configuration. If it returns, "
		     "another machine answers for the address; only proxy ARP makes that right.");
}

static void check_neighbour(const struct flow *flow, struct findings *findings)
{
	const struct address *to = &flow->to->address->address;
	const struct fact_route *route =
		route_find_on(flow->sender->facts, flow->from->interface->index, to);
	bool direct = !route || !address_is_set(&route->gateway);
	const struct fact_neighbour *entry = neighbour_of(flow, direct ? to : &route->gateway);

	if (!entry || (entry->reach == REACH_FAILED && flow->probed))
		return;
	if (entry->reach == REACH_FAILED)
		findings_add(findings,
			     finding_new(CAUSE_NEIGHBOUR_UNREACHABLE, SEVERITY_WARNING,
					 flow->sender->label,
					 "%s%s did not answer when last asked on %s",
					 direct ? "" : "the gateway ",
					 address_format(&entry->address).text,
					 flow->from->interface->name),
			     "Ping it from that interface, which asks again. If that fails, check "
			     "that both ports are on one VLAN.");
	else if (direct)
		check_hardware(flow, entry, findings);
}

static struct flow flow_of(const struct pairing *pairing, int side)
{
	return (struct flow){
		.sender = pairing->hosts[side],
		.receiver = pairing->hosts[!side],
		.from = pairing->ends[side],
		.to = pairing->ends[!side],
		.routed = pairing->routed,
		.probed = pairing->result,
		.passes = pairing->result && direction_passes(&pairing->result->directions[side]),
	};
}

void check_hardware_address(const struct pairing *pairing, int side, struct findings *findings)
{
	struct flow flow = flow_of(pairing, side);
	const struct fact_neighbour *entry = neighbour_of(&flow, &flow.to->address->address);

	if (entry && entry->reach != REACH_FAILED)
		check_hardware(&flow, entry, findings);
}

void check_delivery(const struct pairing *pairing, int side, struct findings *findings)
{
	struct flow flow = flow_of(pairing, side);

	if (!flow.from->address || !flow.to->address)
		return;
	if (!facts_gap(flow.sender->facts, PART_ROUTES))
		check_route(&flow, findings);
	/* With proxy ARP, a foreign hardware address is the right one. */
	if (!flow.passes)
		check_neighbour(&flow, findings);
}
