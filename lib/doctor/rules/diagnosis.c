/* The order of the rules: each host from the ground up, then each pair of ends. */
#include "lib/doctor/rules/diagnosis.h"

#include <stdio.h>
#include <string.h>

static void report_gaps(const struct host_view *host_view, struct findings *findings)
{
	const struct facts *facts = host_view->facts;

	for (const struct fact_gap *gap = facts->gaps; gap < facts->gaps + facts->gap_count; gap++)
		findings_add(findings,
			     finding_new(CAUSE_UNKNOWN,
					 host_view->end_count ? SEVERITY_INFO : SEVERITY_WARNING,
					 host_view->label, "not fully checked (%s): %s",
					 facts_part_name(gap->part), gap->reason),
			     "Check that part by hand, with the troubleshooting page.");
	if (host_view->too_many_ends)
		findings_add(findings,
			     finding_new(CAUSE_UNKNOWN, SEVERITY_INFO, host_view->label,
					 "only the first %d RDMA addresses were checked", ENDS_MAX),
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

static const struct trial *trial_of(const struct examination *examination,
				    const struct pairing *pairing)
{
	for (size_t i = 0; examination && i < examination->trial_count; i++)
		if (has_address(pairing->ends[0], &examination->trials[i].local) &&
		    has_address(pairing->ends[1], &examination->trials[i].remote))
			return &examination->trials[i];
	return NULL;
}

static void check_pair(struct pairing *pairing, struct findings *findings)
{
	const struct fact_address *address = pairing->ends[0]->address;
	bool blocked;

	findings->raised = false;
	if (!pairing->loops && address && has_address(pairing->ends[1], &address->address)) {
		findings_add(findings,
			     finding_new(CAUSE_STALE_NEIGHBOUR, SEVERITY_ERROR,
					 pairing->hosts[1]->label, "both hosts have the address %s",
					 address_format(&address->address).text),
			     "Give one of them another address.");
		return;
	}
	for (int side = 0; side < 2 && !pairing->loops; side++)
		check_delivery(pairing, side, findings);
	check_agreement(pairing, findings);
	blocked = findings->raised;
	/* First, since a path that carries nothing matters more than what size it would carry. */
	if (pairing->trial)
		check_probes(pairing, blocked, findings);
	check_capacity(pairing, findings);
	if (pairing->trial)
		check_transfers(pairing, findings);
}

/* Many fabrics keep their rails apart on purpose. */
static void check_crossing(const struct pairing *pairing, struct findings *findings)
{
	findings->raised = false;
	if (pairing->trial && !(crossing_passes(&pairing->trial->ways[0]) &&
				crossing_passes(&pairing->trial->ways[1])))
		findings_add(
			findings,
			finding_new(CAUSE_WRONG_DEVICE, SEVERITY_INFO, pairing->hosts[0]->label,
				    "%s and %s have routes to each other, but RDMA does not "
				    "pass between these two rails",
				    pairing_name(pairing, 0).text, pairing_name(pairing, 1).text),
			"If the rails are separate networks, keep programs from crossing "
			"them: NCCL_CROSS_NIC=0.");
}

static void judge(struct diagnosis *diagnosis, struct pairing *pairing)
{
	struct findings *findings = &diagnosis->findings;

	pairing->trial = trial_of(diagnosis->examination, pairing);
	if (pairing->crosses)
		check_crossing(pairing, findings);
	else
		check_pair(pairing, findings);
	if (!pairing->crosses && !findings->raised)
		recommend(diagnosis, pairing);
	if (pairing->trial && diagnosis->probed_count < TRIALS_MAX)
		diagnosis->probed[diagnosis->probed_count++] = (struct probed){
			.pairing = *pairing,
			.faulty = findings->raised,
			.fault = findings->first_raised,
		};
}

static bool has_port_for(const struct facts *facts, const struct fact_interface *interface)
{
	for (size_t i = 0; i < facts->port_count; i++)
		if (facts_port_serves(&facts->ports[i], interface))
			return true;
	return false;
}

/* The peer is in this end's subnet, so TCP works, but on an interface that has no RDMA. */
static void check_lone_end(const struct host_view *host, const struct endpoint *end,
			   const struct host_view *peer, struct findings *findings)
{
	const struct facts *facts = peer->facts;

	if (!end->address || end_has_adjacent(end, peer) || facts_gap(facts, PART_DEVICES))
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
	const struct host_view *a = &diagnosis->hosts[0], *b = &diagnosis->hosts[1];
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
	const struct host_view *hosts = diagnosis->hosts;
	struct pairing pairing;

	/* A host with no end has already been told why. */
	if (!hosts[0].end_count || !hosts[1].end_count)
		return;
	for (size_t a = 0; a < hosts[0].end_count; a++)
		for (size_t b = 0; b < hosts[1].end_count; b++)
			if (pairing_init(&pairing, hosts, a, b))
				judge(diagnosis, &pairing);
	for (int side = 0; side < 2; side++)
		for (size_t i = 0; i < hosts[side].end_count; i++)
			check_lone_end(&hosts[side], &hosts[side].ends[i], &hosts[!side],
				       &diagnosis->findings);
	if (!diagnosis->pairing_count && !findings_count(&diagnosis->findings, SEVERITY_ERROR))
		report_no_way(diagnosis);
}

void diagnose(struct diagnosis *diagnosis, const struct facts *first, const struct facts *second,
	      const struct examination *examination)
{
	/* From the ground up, so that of two errors the one to mend first comes first. */
	static void (*const checks[])(const struct host_view *, struct findings *) = {
		check_devices,
		check_ports,
		check_subnets,
	};
	struct findings *findings = &diagnosis->findings;
	struct host_view *hosts = diagnosis->hosts;
	size_t count = second && !facts_are_one_host(first, second) ? 2 : 1;

	memset(diagnosis, 0, sizeof(*diagnosis));
	diagnosis->host_count = count;
	diagnosis->examination = examination;
	host_view_init(&hosts[0], first);
	if (second)
		host_view_init(&hosts[1], second);
	hosts[0].probed = hosts[1].probed = examination && examination->trial_count;
	if (count == 2 && !strcmp(hosts[0].label, hosts[1].label)) {
		snprintf(hosts[0].label, LABEL_SIZE, "%s (first)", first->host);
		snprintf(hosts[1].label, LABEL_SIZE, "%s (second)", second->host);
	}
	for (size_t c = 0; c < ARRAY_SIZE(checks); c++)
		for (size_t i = 0; i < count; i++)
			checks[c](&hosts[i], findings);
	/* A daemon's limits and environment say nothing of the programs on its host. */
	for (size_t i = 0; i < (examination ? 1 : count); i++)
		check_process(&hosts[i], findings);
	if (second)
		compare(diagnosis);
	if (examination)
		check_contact(&hosts[0], second ? &hosts[1] : NULL, examination, findings);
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
