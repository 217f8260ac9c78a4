/* Runs the rules in order: first on each host by itself, then on each pair of endpoints. */
#include "lib/doctor/rules/diagnosis.h"

#include <stdio.h>
#include <string.h>

#include "lib/doctor/rules/rails.h"

static void report_gaps(const struct host_view *host, struct findings *findings)
{
	const struct facts *facts = host->facts;

	for (const struct fact_gap *gap = facts->gaps; gap < facts->gaps + facts->gap_count; gap++)
		if (!gap->only_vrfs)
			findings_add(findings,
				     finding_new(CAUSE_UNKNOWN,
						 host->end_count ? SEVERITY_INFO : SEVERITY_WARNING,
						 host->label, "not fully checked (%s): %s",
						 facts_part_name(gap->part), gap->reason),
				     "Check that part by hand, with the troubleshooting page.");
	if (host->too_many_ends)
		findings_add(findings,
			     finding_new(CAUSE_UNKNOWN, SEVERITY_INFO, host->label,
					 "only the first %d RDMA addresses were checked",
					 ENDPOINTS_MAX),
			     "Check the others by hand, with the troubleshooting page.");
}

static void recommend(struct diagnosis *diagnosis, const struct pairing *pairing)
{
	for (size_t i = 0; i < diagnosis->pairing_count; i++)
		if (diagnosis->pairings[i].ends[0]->port == pairing->ends[0]->port ||
		    diagnosis->pairings[i].ends[1]->port == pairing->ends[1]->port)
			return;
	diagnosis->pairings[diagnosis->pairing_count++] = *pairing;
}

static bool has_address(const struct endpoint *end, const struct address *address)
{
	return end->address && address_equal(&end->address->address, address);
}

static bool check_addresses_differ(const struct pairing *pairing, struct findings *findings)
{
	const struct fact_address *address = pairing->ends[0]->address;

	if (pairing->same_host || !address || !has_address(pairing->ends[1], &address->address))
		return true;
	findings_add(findings,
		     finding_new(CAUSE_STALE_NEIGHBOUR, SEVERITY_ERROR, pairing->hosts[1]->label,
				 "both hosts have the address %s",
				 address_format(&address->address).text),
		     "Give one of them another address.");
	return false;
}

static void check_pair(struct pairing *pairing, struct findings *findings)
{
	bool blocked;

	for (int side = 0; side < 2 && !pairing->same_host; side++)
		check_delivery(pairing, side, findings);
	check_arp_answers(pairing, findings);
	check_agreement(pairing, findings);
	blocked = findings->error_seen;
	/* Probes come before the MTU, because a path that carries nothing is the bigger problem. */
	if (pairing->result)
		check_probes(pairing, blocked, findings);
	check_capacity(pairing, findings);
	check_class_agreement(pairing, findings);
	if (pairing->result)
		check_transfers(pairing, findings);
}

/* A front-end network need not carry RDMA, unless the user named the host by its address there. */
static const char *excuse_of(const struct diagnosis *diagnosis, const struct pairing *pairing)
{
	const struct probe_run *run = diagnosis->run;
	struct address named;

	if (run && address_parse(&named, run->host) && has_address(pairing->ends[1], &named))
		return NULL;
	return host_view_is_front_end(pairing->hosts[0], pairing->ends[0]->port) &&
			       host_view_is_front_end(pairing->hosts[1], pairing->ends[1]->port)
		       ? ON_FRONT_END
		       : NULL;
}

static void diagnose_pairing(struct diagnosis *diagnosis, struct pairing *pairing)
{
	enum pair_role role = pair_role_of(diagnosis, pairing);
	struct findings *findings = &diagnosis->findings;

	findings->error_seen = false;
	findings->excuse = excuse_of(diagnosis, pairing);
	if (!check_addresses_differ(pairing, findings))
		role = PAIR_UNRELATED;
	else if (role == PAIR_REQUIRED)
		check_pair(pairing, findings);
	else
		check_optional_pair(diagnosis, pairing, role);
	findings->excuse = NULL;
	if (role == PAIR_REQUIRED && !findings->error_seen)
		recommend(diagnosis, pairing);
	if (pairing->result && diagnosis->probed_count < PAIRS_MAX)
		diagnosis->probed[diagnosis->probed_count++] = (struct probed){
			.pairing = *pairing,
			.faulty = findings->error_seen,
			.separate = role == PAIR_SEPARATE && !findings->error_seen,
			.fault = findings->first_error,
		};
}

/*
 * Reports a peer that is in this endpoint's subnet on an interface without RDMA. TCP works there.
 */
static void check_unpaired_endpoint(const struct host_view *host, const struct endpoint *end,
				    const struct host_view *peer, struct findings *findings)
{
	const struct facts *facts = peer->facts;

	if (!end->address || endpoint_has_adjacent(end, peer) || facts_gap(facts, PART_DEVICES))
		return;
	for (size_t i = 0; i < facts->address_count; i++) {
		const struct fact_address *address = &facts->addresses[i];
		const struct fact_interface *interface;

		if (!address_in_subnet(&address->address, &end->address->address,
				       end->address->prefix))
			continue;
		interface = facts_interface(facts, address->interface);
		if (interface && !facts_interface_has_rdma(facts, interface))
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

static void report_no_common_network(struct diagnosis *diagnosis)
{
	const struct host_view *a = &diagnosis->hosts[0], *b = &diagnosis->hosts[1];
	const struct endpoint *x = &a->ends[0], *y = &b->ends[0];

	findings_add(
		&diagnosis->findings,
		finding_new(CAUSE_WRONG_DEVICE, SEVERITY_ERROR, a->label,
			    "no RDMA port of %s (such as %s, %s) shares a network with one of %s "
			    "(such as %s, %s), or has a route to it and back",
			    a->label, port_name(x->port).text,
			    address_format(&endpoint_gid(x)->address).text, b->label,
			    port_name(y->port).text,
			    address_format(&endpoint_gid(y)->address).text),
		"Put the ports in one subnet, or add routes through their own interfaces. "
		"RoCE and InfiniBand ports cannot reach each other.");
}

static void compare(struct diagnosis *diagnosis)
{
	const struct host_view *hosts = diagnosis->hosts;
	struct findings *findings = &diagnosis->findings;
	const struct probe_run *run = diagnosis->run;
	struct pairing pairing;

	/* A host without endpoints already has a finding that says why. */
	if (!hosts[0].end_count || !hosts[1].end_count)
		return;
	rail_layout_init(&diagnosis->layout, hosts, NULL);
	if (run)
		rail_layout_adopt(&diagnosis->layout, run->pairs, run->pair_count);
	for (size_t a = 0; a < hosts[0].end_count; a++)
		for (size_t b = 0; b < hosts[1].end_count; b++)
			if (pairing_init(&pairing, &diagnosis->layout, a, b, run))
				diagnose_pairing(diagnosis, &pairing);
	check_crossings(diagnosis);
	choose_rails(diagnosis);
	for (int side = 0; side < 2; side++)
		for (size_t i = 0; i < hosts[side].end_count; i++) {
			const struct endpoint *end = &hosts[side].ends[i];

			findings->excuse = host_view_is_front_end(&hosts[side], end->port)
						   ? ON_FRONT_END
						   : NULL;
			check_unpaired_endpoint(&hosts[side], end, &hosts[!side], findings);
		}
	findings->excuse = NULL;
	if (!diagnosis->pairing_count && !findings_count(findings, SEVERITY_ERROR))
		report_no_common_network(diagnosis);
}

void diagnose(struct diagnosis *diagnosis, const struct facts *first, const struct facts *second,
	      const struct probe_run *run)
{
	/* Lower layers come first, so that of two errors the one to fix first is listed first. */
	static void (*const checks[])(const struct host_view *, struct findings *) = {
		check_devices, check_ports, check_subnets, check_classes, check_neighbour_tables,
	};
	struct findings *findings = &diagnosis->findings;
	struct host_view *hosts = diagnosis->hosts;
	size_t count = second && !facts_are_one_host(first, second) ? 2 : 1;

	memset(diagnosis, 0, sizeof(*diagnosis));
	diagnosis->host_count = count;
	diagnosis->run = run;
	host_view_init(&hosts[0], first);
	if (second)
		host_view_init(&hosts[1], second);
	hosts[0].probed = hosts[1].probed = run && run->pair_count;
	if (count == 2 && !strcmp(hosts[0].label, hosts[1].label)) {
		snprintf(hosts[0].label, LABEL_SIZE, "%s (first)", first->host);
		snprintf(hosts[1].label, LABEL_SIZE, "%s (second)", second->host);
	}
	for (size_t c = 0; c < ARRAY_SIZE(checks); c++)
		for (size_t i = 0; i < count; i++)
			checks[c](&hosts[i], findings);
	/*
	 * In a probe run, the second host's facts come from its daemon, whose limits and
	 * environment are not those of the user's programs.
	 */
	for (size_t i = 0; i < (run ? 1 : count); i++)
		check_process(&hosts[i], findings);
	if (second)
		compare(diagnosis);
	check_gid_indexes(diagnosis);
	if (run)
		check_contact(&hosts[0], second ? &hosts[1] : NULL, run, findings);
	for (size_t i = 0; i < count; i++) {
		check_counters(&hosts[i], findings);
		report_gaps(&hosts[i], findings);
	}
}

bool diagnosis_is_fine(const struct diagnosis *diagnosis)
{
	return !findings_count(&diagnosis->findings, SEVERITY_ERROR) &&
	       !findings_count(&diagnosis->findings, SEVERITY_WARNING);
}

const struct finding *diagnosis_first_fault(const struct diagnosis *diagnosis)
{
	for (size_t i = 0; i < diagnosis->probed_count; i++)
		if (diagnosis->probed[i].faulty)
			return &diagnosis->probed[i].fault;
	return NULL;
}
