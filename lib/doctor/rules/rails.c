/* Judges each pair by what the other pairs show. See rails.h. */
#include "lib/doctor/rules/rails.h"

#include "lib/doctor/rules/cabling.h"

/* A fabric that keeps rails or planes apart fails at least one in this many of the pairs that
 * cross. */
#define SEPARATE_SHARE_MIN 8
#define ROUTED_RAILS_MIN 2

static size_t index_of(const struct pairing *pairing, int side)
{
	return pairing->ends[side] - pairing->hosts[side]->ends;
}

static bool is_paired(const struct diagnosis *diagnosis, const struct pairing *pairing, int side)
{
	return diagnosis->layout.paired[side] & END_BIT(index_of(pairing, side));
}

/* Walks over the pairs that were probed. `*next` starts at 0. */
static bool next_probed(const struct diagnosis *diagnosis, size_t *next, struct pairing *pairing)
{
	const struct host_view *hosts = diagnosis->hosts;
	const struct probe_run *run = diagnosis->run;

	while (run && *next < run->pair_count) {
		const struct pair_result *pair = &run->pairs[(*next)++];
		const struct endpoint *ours = host_view_end_at(&hosts[0], &pair->local);
		const struct endpoint *theirs = host_view_end_at(&hosts[1], &pair->remote);

		if (ours && theirs && !pair->control &&
		    pairing_init(pairing, &diagnosis->layout, ours - hosts[0].ends,
				 theirs - hosts[1].ends, run))
			return true;
	}
	return false;
}

static bool reaches_counterpart(const struct diagnosis *diagnosis, int side,
				const struct fact_port *port)
{
	struct pairing other;

	for (size_t next = 0; next_probed(diagnosis, &next, &other);)
		if (!other.cross_rail && other.ends[side]->port == port &&
		    pair_carries_anything(other.result))
			return true;
	return false;
}

static bool is_flawless(const struct pair_result *result)
{
	for (int side = 0; side < 2; side++)
		if (result->directions[side].probes[VIA_CM].outcome != OUTCOME_PASSED ||
		    direction_drops_empty_writes(&result->directions[side]))
			return false;
	return pair_passes(result);
}

/* A port's own fault shows in all of its pairs, and is reported for that with its counterpart. */
static bool has_faulty_rail(const struct diagnosis *diagnosis, const struct pairing *pairing)
{
	struct pairing other;

	for (size_t next = 0; next_probed(diagnosis, &next, &other);)
		if (!other.cross_rail && !is_flawless(other.result) &&
		    (other.ends[0]->port == pairing->ends[0]->port ||
		     other.ends[1]->port == pairing->ends[1]->port))
			return true;
	return false;
}

/* Whether this side's end is on one link with `far`, an endpoint of the other host. */
static bool is_on_link_with(const struct diagnosis *diagnosis, const struct pairing *pairing,
			    int side, const struct endpoint *far)
{
	const struct endpoint *ends[2] = { pairing->ends[0], pairing->ends[1] };

	ends[!side] = far;
	return ends[0]->address && ends[1]->address &&
	       cabling_joins(diagnosis->hosts, diagnosis->run, ends);
}

static bool has_address_beside(const struct host_view *host, const struct fact_port *port,
			       const struct endpoint *other)
{
	for (const struct endpoint *end = host->ends; end < host->ends + host->end_count; end++)
		if (end->port == port && endpoints_are_adjacent(end, other))
			return true;
	return false;
}

/*
 * Finds a port with which this side's port shares a link, when it shares none with its counterpart.
 * ARP flux gives the same neighbour entries within a subnet, so there only a link test counts.
 */
static const struct endpoint *find_other_link(const struct diagnosis *diagnosis,
					      const struct pairing *pairing, int side,
					      bool other_subnet)
{
	const struct host_view *host = pairing->hosts[!side];

	if (pairing->routed || pairing->same_host ||
	    is_on_link_with(diagnosis, pairing, side, pairing->ends[!side]))
		return NULL;
	other_subnet |= !cabling_is_tested(diagnosis->run);
	for (const struct endpoint *far = host->ends; far < host->ends + host->end_count; far++)
		if (far->port != pairing->ends[!side]->port &&
		    is_on_link_with(diagnosis, pairing, side, far) &&
		    !(other_subnet && has_address_beside(host, far->port, pairing->ends[side])))
			return far;
	return NULL;
}

/* Finds a port that this side's port reaches, and that does not reach its own counterpart. */
static const struct endpoint *find_swap(const struct diagnosis *diagnosis,
					const struct pairing *pairing, int side)
{
	const struct endpoint *far = find_other_link(diagnosis, pairing, side, false);
	struct pairing other;

	for (size_t next = 0; next_probed(diagnosis, &next, &other);)
		if (other.cross_rail && other.ends[side]->port == pairing->ends[side]->port &&
		    pair_passes(other.result) &&
		    !reaches_counterpart(diagnosis, !side, other.ends[!side]->port))
			return other.ends[!side];
	return far && !reaches_counterpart(diagnosis, !side, far->port) ? far : NULL;
}

/* Returns the side whose port a link test finds on another subnet's link, or -1. */
static int find_miscabled(const struct diagnosis *diagnosis, const struct pairing *pairing)
{
	for (int side = 0; side < 2 && cabling_is_tested(diagnosis->run); side++)
		if (find_other_link(diagnosis, pairing, side, true))
			return side;
	return -1;
}

/* Whether two ports that reach their counterparts also reach each other. */
static bool rails_are_joined(const struct diagnosis *diagnosis)
{
	struct pairing other;

	for (size_t next = 0; next_probed(diagnosis, &next, &other);)
		if (other.cross_rail && pair_passes(other.result) &&
		    reaches_counterpart(diagnosis, 0, other.ends[0]->port) &&
		    reaches_counterpart(diagnosis, 1, other.ends[1]->port))
			return true;
	return false;
}

static bool is_first_probe_of(const struct diagnosis *diagnosis, const struct pairing *pairing,
			      int side)
{
	struct pairing other;

	for (size_t next = 0; next_probed(diagnosis, &next, &other);)
		if (other.ends[side]->port == pairing->ends[side]->port)
			return other.result == pairing->result;
	return false;
}

static enum pair_role role_across_rails(const struct diagnosis *diagnosis,
					const struct pairing *pairing)
{
	enum pair_role role = PAIR_SEPARATE;

	if (!pairing->result || pair_carries_anything(pairing->result))
		return PAIR_CROSSING;
	for (int side = 0; side < 2; side++) {
		const struct fact_port *port = pairing->ends[side]->port;

		if (is_paired(diagnosis, pairing, side)) {
			if (!reaches_counterpart(diagnosis, side, port))
				role = PAIR_EXPLAINED;
		} else if (!layout_port_passes(&diagnosis->layout, diagnosis->run, side, port) &&
			   rails_are_joined(diagnosis)) {
			/* A port without a counterpart is dead if it alone reaches no other rail.
			 */
			if (is_first_probe_of(diagnosis, pairing, side))
				return PAIR_REQUIRED;
			role = PAIR_EXPLAINED;
		}
	}
	return role;
}

static uint32_t rate_of(const struct pairing *pairing)
{
	return MIN(pairing->ends[0]->port->rate_mbps, pairing->ends[1]->port->rate_mbps);
}

/*
 * Hosts that are cabled directly to several others have ports that no route joins. A route is
 * missing only if one side has its own for the other, or if the pair's equals have theirs.
 */
static bool lacks_its_route(const struct diagnosis *diagnosis, const struct pairing *pairing)
{
	const struct host_view *hosts = diagnosis->hosts;
	const struct fact_port *counted = NULL;
	struct pairing other;
	size_t equals = 0;

	for (int side = 0; side < 2; side++) {
		const struct fact_route *route = pairing_route(pairing, side);

		if (route && route->prefix)
			return true;
	}
	for (size_t a = 0; a < hosts[0].end_count; a++)
		for (size_t b = 0; b < hosts[1].end_count; b++)
			if ((diagnosis->layout.counterparts[a] & END_BIT(b)) &&
			    pairing_init(&other, &diagnosis->layout, a, b, diagnosis->run) &&
			    other.routed && (!other.unrouted || pair_passes(other.result)) &&
			    other.ends[0]->port != counted && rate_of(&other) == rate_of(pairing) &&
			    address_is_ipv4(&other.ends[0]->address->address) ==
				    address_is_ipv4(&pairing->ends[0]->address->address)) {
				counted = other.ends[0]->port;
				equals++;
			}
	return equals >= ROUTED_RAILS_MIN;
}

enum pair_role pair_role_of(const struct diagnosis *diagnosis, const struct pairing *pairing)
{
	if (pairing->cross_rail)
		return role_across_rails(diagnosis, pairing);
	if (pairing->result && pair_carries_anything(pairing->result))
		return PAIR_REQUIRED;
	if (!reaches_counterpart(diagnosis, 0, pairing->ends[0]->port)) {
		if (find_swap(diagnosis, pairing, 0) && find_swap(diagnosis, pairing, 1))
			return PAIR_SWAPPED;
		if (pairing->result && find_miscabled(diagnosis, pairing) >= 0)
			return PAIR_MISCABLED;
	}
	return pairing->unrouted && !lacks_its_route(diagnosis, pairing) ? PAIR_UNRELATED
									 : PAIR_REQUIRED;
}

/* Both rails of a swap give the same sentence, so it is listed once. */
static void report_swap(struct diagnosis *diagnosis, const struct pairing *pairing)
{
	const struct fact_port *ours[] = { pairing->ends[0]->port,
					   find_swap(diagnosis, pairing, 1)->port };
	const struct fact_port *theirs[] = { find_swap(diagnosis, pairing, 0)->port,
					     pairing->ends[1]->port };
	int first = ours[1] < ours[0];

	findings_add(
		&diagnosis->findings,
		finding_new(CAUSE_WRONG_DEVICE, SEVERITY_ERROR, pairing->hosts[0]->label,
			    "cables are swapped: %s on %s does not reach its counterpart, but does "
			    "reach %s on %s, and %s reaches %s",
			    port_name(ours[first]).text, pairing->hosts[0]->label,
			    port_name(theirs[first]).text, pairing->hosts[1]->label,
			    port_name(ours[!first]).text, port_name(theirs[!first]).text),
		"Exchange the two cables at one of the hosts; doctor to a third host shows which. "
		"If the rails are meant to be so, give the ports that are joined one subnet, and "
		"list them under pair in rdmad.conf.");
}

static void report_miscabled(struct diagnosis *diagnosis, const struct pairing *pairing)
{
	int side = find_miscabled(diagnosis, pairing) == 1;

	findings_add(
		&diagnosis->findings,
		finding_new(CAUSE_WRONG_DEVICE, SEVERITY_ERROR, pairing->hosts[side]->label,
			    "%s is not on one link with its counterpart, %s, but is with %s, "
			    "which is in another subnet",
			    pairing_name(pairing, side).text, pairing_name(pairing, !side).text,
			    port_name(find_other_link(diagnosis, pairing, side, true)->port).text),
		"Look for a cable in the wrong switch, or a switch port in the wrong VLAN. If "
		"the subnets share a link on purpose, check the counterpart's cable.");
}

void check_optional_pair(struct diagnosis *diagnosis, const struct pairing *pairing,
			 enum pair_role role)
{
	struct findings *findings = &diagnosis->findings;
	const char *host = pairing->hosts[0]->label;

	if (role == PAIR_UNRELATED)
		findings_add(
			findings,
			finding_new(
				CAUSE_WRONG_DEVICE, SEVERITY_INFO, host,
				"%s (%s) and %s (%s) share no subnet, and have no routes to each other",
				pairing_name(pairing, 0).text,
				address_format(&pairing->ends[0]->address->address).text,
				pairing_name(pairing, 1).text,
				address_format(&pairing->ends[1]->address->address).text),
			"If they are on one rail, add a route through each port's interface.");
	else if (role == PAIR_SWAPPED)
		report_swap(diagnosis, pairing);
	else if (role == PAIR_MISCABLED)
		report_miscabled(diagnosis, pairing);
	else if (role == PAIR_CROSSING && pairing->result && !has_faulty_rail(diagnosis, pairing))
		check_probes(pairing, false, findings);
	/* ARP flux looks like a fabric that keeps its rails apart, except for the neighbour
	 * entries. */
	for (int side = 0;
	     side < 2 && !pairing->routed && (role == PAIR_SEPARATE || role == PAIR_EXPLAINED);
	     side++)
		check_hardware_address(pairing, side, findings);
}

void check_crossings(struct diagnosis *diagnosis)
{
	const struct pairing *example = NULL;
	size_t failed = 0, passed = 0;
	bool few;

	for (const struct probed *probed = diagnosis->probed;
	     probed < diagnosis->probed + diagnosis->probed_count; probed++) {
		passed += probed->pairing.cross_rail && pair_passes(probed->pairing.result);
		failed += probed->separate;
		if (probed->separate && !example)
			example = &probed->pairing;
	}
	if (!example)
		return;
	few = failed * SEPARATE_SHARE_MIN < failed + passed;
	findings_add(
		&diagnosis->findings,
		finding_new(
			CAUSE_WRONG_DEVICE, few ? SEVERITY_WARNING : SEVERITY_INFO,
			diagnosis->hosts[0].label,
			"RDMA does not pass between different rails in %zu of the %zu pairs that "
			"were probed, such as %s and %s",
			failed, failed + passed, pairing_name(example, 0).text,
			pairing_name(example, 1).text),
		few ? "The other rails do reach each other, so look at the links between these two "
		      "rails' switches. Until then, set NCCL_CROSS_NIC=0."
		    : "This is normal on a rail-only fabric. Keep programs from crossing rails: "
		      "NCCL_CROSS_NIC=0.");
}

static bool are_equal(const struct pairing *a, const struct pairing *b)
{
	return rate_of(a) == rate_of(b) && pairing_is_roce(a) == pairing_is_roce(b);
}

static const struct pairing *find_widest_group(const struct diagnosis *diagnosis)
{
	const struct pairing *last = diagnosis->pairings + diagnosis->pairing_count, *best = NULL;
	uint64_t most = 0;

	for (const struct pairing *pairing = diagnosis->pairings; pairing < last; pairing++) {
		uint64_t total = 0;

		for (const struct pairing *other = diagnosis->pairings; other < last; other++)
			total += are_equal(pairing, other) ? MAX(rate_of(other), 1) : 0;
		if (!best || total > most || (total == most && rate_of(pairing) > rate_of(best))) {
			best = pairing;
			most = total;
		}
	}
	return best;
}

static enum crossing crossing_between(const struct diagnosis *diagnosis, const struct pairing *from,
				      const struct pairing *to)
{
	struct pairing across;

	if (!pairing_init(&across, &diagnosis->layout, index_of(from, 0), index_of(to, 1),
			  diagnosis->run))
		return CROSSING_FAILS;
	if (!across.result)
		return CROSSING_UNKNOWN;
	return pair_passes(across.result) ? CROSSING_PASSES : CROSSING_FAILS;
}

void choose_rails(struct diagnosis *diagnosis)
{
	const struct pairing *pairings = diagnosis->pairings,
			     *widest = find_widest_group(diagnosis);

	for (size_t i = 0; i < diagnosis->pairing_count; i++)
		diagnosis->is_rail[i] = are_equal(&pairings[i], widest);
	for (size_t i = 0; i < diagnosis->pairing_count && !diagnosis->layout.same_host; i++)
		for (size_t k = 0; k < diagnosis->pairing_count; k++) {
			enum crossing crossing = CROSSING_UNKNOWN;

			if (i != k && diagnosis->is_rail[i] && diagnosis->is_rail[k])
				crossing = crossing_between(diagnosis, &pairings[i], &pairings[k]);
			diagnosis->crossing = MAX(diagnosis->crossing, crossing);
		}
}
