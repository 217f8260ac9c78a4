/*
 * Decides which ends of two hosts are meant to reach each other, and checks every such pair. Ends
 * in one subnet are. An end with no partner there is paired with any like it that it has a route
 * to.
 */
#include "lib/diagnosis/diagnosis.h"

#include <stdio.h>
#include <string.h>

#include "lib/diagnosis/routing.h"

static void report_gaps(const struct patient *patient, struct findings *findings)
{
	const struct facts *facts = patient->facts;

	for (const struct fact_gap *gap = facts->gaps; gap < facts->gaps + facts->gap_count; gap++)
		findings_add(findings,
			     finding_new(CAUSE_UNKNOWN,
					 patient->end_count ? SEVERITY_INFO : SEVERITY_WARNING,
					 patient->label, "not fully checked (%s): %s",
					 facts_part_name(gap->part), gap->reason),
			     "Check that part by hand, with the troubleshooting page.");
	if (patient->too_many_ends)
		findings_add(findings,
			     finding_new(CAUSE_UNKNOWN, SEVERITY_INFO, patient->label,
					 "only the first %d RDMA addresses were checked", ENDS_MAX),
			     "Check the others by hand, with the troubleshooting page.");
}

static bool are_adjacent(const struct endpoint *a, const struct endpoint *b)
{
	if (a->port->transport != b->port->transport)
		return false;
	if (a->address && b->address)
		return address_in_subnet(&a->address->address, &b->address->address,
					 MIN(a->address->prefix, b->address->prefix));
	/* Most InfiniBand fabrics keep the default prefix, so the manager's LID must match too. */
	return !memcmp(a->v1->address.bytes, b->v1->address.bytes, 8) &&
	       a->port->sm_lid == b->port->sm_lid;
}

static bool has_adjacent(const struct endpoint *end, const struct patient *peer)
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
	       !has_adjacent(from, pairing->hosts[!side]) &&
	       route_find_on(pairing->hosts[side]->facts, from->interface->index,
			     &to->address->address);
}

static void recommend(struct diagnosis *diagnosis, const struct pairing *pairing)
{
	for (size_t i = 0; i < diagnosis->pairing_count; i++)
		if (diagnosis->pairings[i].ends[0]->port == pairing->ends[0]->port ||
		    diagnosis->pairings[i].ends[1]->port == pairing->ends[1]->port)
			return;
	diagnosis->pairings[diagnosis->pairing_count++] = *pairing;
}

static void check_pair(struct diagnosis *diagnosis, const struct endpoint *a,
		       const struct endpoint *b)
{
	struct findings *findings = &diagnosis->findings;
	struct pairing pairing = {
		.hosts = { &diagnosis->hosts[0], &diagnosis->hosts[1] },
		.ends = { a, b },
		.routed = !are_adjacent(a, b),
	};

	if (pairing.routed && !(could_route(&pairing, 0) && could_route(&pairing, 1)))
		return;
	if (a->address && b->address && address_equal(&a->address->address, &b->address->address)) {
		findings_add(findings,
			     finding_new(CAUSE_STALE_NEIGHBOUR, SEVERITY_ERROR,
					 pairing.hosts[1]->label, "both hosts have the address %s",
					 address_format(&a->address->address).text),
			     "Give one of them another address.");
		return;
	}
	check_delivery(&pairing, 0, findings);
	check_delivery(&pairing, 1, findings);
	check_agreement(&pairing, findings);
	recommend(diagnosis, &pairing);
}

static bool has_port_for(const struct facts *facts, const struct fact_interface *interface)
{
	for (size_t i = 0; i < facts->port_count; i++)
		if (facts_port_serves(&facts->ports[i], interface))
			return true;
	return false;
}

/* The peer is in this end's subnet, so TCP works, but on an interface that has no RDMA. */
static void check_lone_end(const struct patient *host, const struct endpoint *end,
			   const struct patient *peer, struct findings *findings)
{
	const struct facts *facts = peer->facts;

	if (!end->address || has_adjacent(end, peer) || facts_gap(facts, PART_DEVICES))
		return;
	for (size_t i = 0; i < facts->address_count; i++) {
		const struct fact_address *address = &facts->addresses[i];
		const struct fact_interface *interface;

		if (!address_in_subnet(&address->address, &end->address->address,
				       end->address->prefix))
			continue;
		interface = facts_interface(facts, address->interface);
		if (interface && !has_port_for(facts, interface))
			findings_add(
				findings,
				finding_new(
					CAUSE_WRONG_DEVICE, SEVERITY_WARNING, peer->label,
					"%s is on the network of %s on %s, but has no RDMA device",
					interface->name, port_name(end->port).text, host->label),
				"Move the address to an interface that has one, or keep programs "
				"off that network: NCCL_IB_HCA, UCX_NET_DEVICES.");
		return;
	}
}

static void report_no_way(struct diagnosis *diagnosis)
{
	const struct patient *a = &diagnosis->hosts[0], *b = &diagnosis->hosts[1];
	const struct endpoint *x = &a->ends[0], *y = &b->ends[0];

	findings_add(
		&diagnosis->findings,
		finding_new(CAUSE_WRONG_DEVICE, SEVERITY_ERROR, a->label,
			    "no RDMA port of %s (such as %s, %s) shares a network with one of %s "
			    "(such as %s, %s), or has a route to it and back",
			    a->label, port_name(x->port).text,
			    address_format(&end_gid(x)->address).text, b->label,
			    port_name(y->port).text, address_format(&end_gid(y)->address).text),
		"Put the ports in one subnet, or add routes through their own interfaces. "
		"RoCE and InfiniBand ports cannot reach each other.");
}

static void compare(struct diagnosis *diagnosis)
{
	const struct patient *hosts = diagnosis->hosts;

	/* A host with no end has already been told why. */
	if (!hosts[0].end_count || !hosts[1].end_count)
		return;
	for (size_t a = 0; a < hosts[0].end_count; a++)
		for (size_t b = 0; b < hosts[1].end_count; b++)
			check_pair(diagnosis, &hosts[0].ends[a], &hosts[1].ends[b]);
	for (int side = 0; side < 2; side++)
		for (size_t i = 0; i < hosts[side].end_count; i++)
			check_lone_end(&hosts[side], &hosts[side].ends[i], &hosts[!side],
				       &diagnosis->findings);
	if (!diagnosis->pairing_count && !findings_count(&diagnosis->findings, SEVERITY_ERROR))
		report_no_way(diagnosis);
}

void diagnose(struct diagnosis *diagnosis, const struct facts *first, const struct facts *second)
{
	/* From the ground up, so that of two errors the one to mend first comes first. */
	static void (*const checks[])(const struct patient *, struct findings *) = {
		check_devices,
		check_ports,
		check_subnets,
		check_process,
	};
	struct patient *hosts = diagnosis->hosts;
	size_t count = second ? 2 : 1;

	memset(diagnosis, 0, sizeof(*diagnosis));
	diagnosis->host_count = count;
	patient_init(&hosts[0], first);
	if (second)
		patient_init(&hosts[1], second);
	if (second && !strcmp(hosts[0].label, hosts[1].label)) {
		snprintf(hosts[0].label, LABEL_SIZE, "%s (first)", first->host);
		snprintf(hosts[1].label, LABEL_SIZE, "%s (second)", second->host);
	}
	for (size_t c = 0; c < ARRAY_SIZE(checks); c++)
		for (size_t i = 0; i < count; i++)
			checks[c](&hosts[i], &diagnosis->findings);
	if (second)
		compare(diagnosis);
	for (size_t i = 0; i < count; i++) {
		check_counters(&hosts[i], &diagnosis->findings);
		report_gaps(&hosts[i], &diagnosis->findings);
	}
}

bool diagnosis_is_fine(const struct diagnosis *diagnosis)
{
	return !findings_count(&diagnosis->findings, SEVERITY_ERROR) &&
	       !findings_count(&diagnosis->findings, SEVERITY_WARNING);
}
