/*
 * Rules on two interfaces in one IPv4 subnet (ARP flux). By default Linux answers ARP for any of
 * its addresses on any interface. IP accepts a packet on any interface, but a RoCE port drops
 * packets that are not for one of its own GIDs.
 */
#include "lib/doctor/rules/routing.h"
#include "lib/doctor/rules/rules.h"

#define RP_FILTER_STRICT 1
#define RP_FILTER_LOOSE 2U

bool answers_arp_for_others(const struct fact_interface *other)
{
	return other->arp_ignore != 1 && other->arp_ignore != 2 && other->arp_ignore != 8;
}

/* Whether the route to an address in the endpoint's subnet is another interface's connected one. */
static bool is_routed_elsewhere(const struct host_view *host, const struct endpoint *end,
				const struct address *to)
{
	const struct fact_route *route = route_find(host->facts, end->address, to);

	return !facts_gap(host->facts, PART_ROUTES) && route && !address_is_set(&route->gateway) &&
	       route->interface != end->interface->index;
}

/* Either filter makes an interface ignore a request whose route back goes through another. */
static void check_filters(const struct host_view *host, const struct endpoint *end,
			  enum severity severity, struct findings *findings)
{
	const struct fact_interface *own = end->interface;
	bool strict = own->rp_filter == RP_FILTER_STRICT;
	struct finding finding = finding_new(
		CAUSE_ARP_FLUX, severity, host->label,
		"%s shares its subnet with another interface, through which the route back to it "
		"goes, so %s makes %s ignore ARP requests",
		own->name, own->arp_filter ? "arp_filter=1" : "rp_filter=1", own->name);

	if (own->arp_filter)
		finding_set_command(&finding,
				    ARP_COMMAND " net.ipv4.conf.all.arp_filter=0 "
						"net/ipv4/conf/%s/arp_filter=0 "
						"net/ipv4/conf/%s/rp_filter=%u",
				    own->name, own->name,
				    strict ? RP_FILTER_LOOSE : own->rp_filter);
	else if (strict)
		finding_set_command(&finding, "sysctl -w net/ipv4/conf/%s/rp_filter=%u", own->name,
				    RP_FILTER_LOOSE);
	else
		return;
	findings_add(findings, finding,
		     "Loosen the filter, or give each source address a routing table and a rule of "
		     "its own.");
}

static void check_sharing(const struct host_view *host, const struct endpoint *end,
			  const struct fact_interface *other, const struct fact_address *address,
			  struct findings *findings)
{
	bool wrong_route_back = is_routed_elsewhere(host, end, &address->address);
	struct finding finding;

	/*
	 * With arp_filter only the interface of the return route answers, which policy rules can
	 * make the right one.
	 */
	if (answers_arp_for_others(other) && (!other->arp_filter || wrong_route_back)) {
		finding = finding_new(
			CAUSE_ARP_FLUX, SEVERITY_WARNING, host->label,
			"%s (%s) and %s (%s) share a subnet, and with arp_ignore=%u %s "
			"answers ARP for both, so packets for %s can reach the wrong port",
			end->interface->name, address_format(&end->address->address).text,
			other->name, address_format(&address->address).text, other->arp_ignore,
			other->name, end->port->device);
		finding_set_command(&finding, ARP_COMMAND);
		findings_add(findings, finding, ARP_ADVICE);
	}
	if (wrong_route_back)
		check_filters(host, end, SEVERITY_WARNING, findings);
}

void check_arp_answers(const struct pairing *pairing, struct findings *findings)
{
	if (!pairing->result || pair_carries_anything(pairing->result) || pairing->routed ||
	    pairing->same_host || !address_is_ipv4(&pairing->result->local))
		return;
	for (int side = 0; side < 2; side++)
		if (is_routed_elsewhere(pairing->hosts[side], pairing->ends[side],
					&pairing->ends[!side]->address->address))
			check_filters(pairing->hosts[side], pairing->ends[side], SEVERITY_ERROR,
				      findings);
}

void check_subnets(const struct host_view *host, struct findings *findings)
{
	const struct facts *facts = host->facts;

	for (const struct endpoint *end = host->ends; end < host->ends + host->end_count; end++) {
		const struct fact_address *own = end->address;
		size_t sharers = 0;

		if (!own || !address_is_ipv4(&own->address))
			continue;
		for (size_t i = 0; i < facts->address_count && sharers < ENDPOINTS_MAX; i++) {
			const struct fact_address *address = &facts->addresses[i];
			const struct fact_interface *other;

			if (address->prefix >= 32 ||
			    !address_in_subnet(&address->address, &own->address,
					       MIN(own->prefix, address->prefix)))
				continue;
			other = facts_interface(facts, address->interface);
			if (!other || !other->up || !other->carrier || !other->arp ||
			    facts_port_serves(end->port, other) ||
			    facts_vrf_table(facts, other->index) !=
				    facts_vrf_table(facts, own->interface))
				continue;
			sharers++;
			check_sharing(host, end, other, address, findings);
		}
	}
}
