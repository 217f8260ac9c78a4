/*
 * Finds the few ports that explain the failed links. Each step takes the links that the earlier
 * ones have left open, and the strongest evidence comes first:
 *
 * 1. A port is already faulty with the link's cause, or has an error that its own host can see.
 * 2. A port has never passed, and fails with two or more ports that have.
 * 3. A port fails with two or more others, and with more than any of those does. So a port that
 *    fails only at times is found too.
 * 4. A port has never passed, and fails with one that has.
 *
 * What remains is reported as a fault between two hosts, and neither is blamed. A host as a whole
 * is judged like a port, by whether it could be examined.
 */
#include <string.h>

#include "lib/base/host_list.h"
#include "lib/doctor/cluster/judge.h"

/* The ports with which one port has open failures. */
struct accusers {
	const struct cluster_port *ports[CLUSTER_LINKS_MAX];
	size_t count, working;
};

struct cluster_port *link_other_end(const struct cluster_link *link,
				    const struct cluster_port *port)
{
	return link->ends[link->ends[0] == port];
}

const struct cluster_link *link_latest(const struct cluster_link *link)
{
	const struct cluster_port *port = link->ends[0];
	size_t i = port->link_count - 1;

	while (link_other_end(port->links[i], port) != link->ends[1])
		i--;
	return port->links[i];
}

static bool is_open(const struct cluster_link *link)
{
	return link->fault && !link->explained;
}

static struct accusers accusers_of(const struct cluster_port *port)
{
	struct accusers accusers = { .count = 0 };

	for (size_t i = 0; i < port->link_count; i++) {
		const struct cluster_port *other = link_other_end(port->links[i], port);
		bool known = false;

		for (size_t k = 0; k < accusers.count; k++)
			known |= accusers.ports[k] == other;
		if (known || !is_open(port->links[i]))
			continue;
		accusers.ports[accusers.count++] = other;
		accusers.working += other->verdict.passes > 0;
	}
	return accusers;
}

static bool has_lost_a_port(struct cluster_host *host)
{
	host_each_port(port, host)
		if (!port->usable && port->verdict.causes)
			return true;
	return host->whole.verdict.causes & CAUSE_BIT(CAUSE_NO_DEVICE);
}

/* When a host has lost a port, the ports that are left over may be paired across rails, or not. */
static bool is_mispaired(const struct cluster_link *link)
{
	const struct cluster_port *a = link->ends[0], *b = link->ends[1];

	return (a == &a->host->whole ? link->fault->cause == CAUSE_WRONG_DEVICE
				     : a->verdict.rail != b->verdict.rail) &&
	       (has_lost_a_port(a->host) || has_lost_a_port(b->host));
}

static void explain_by_findings(struct cluster_link *link)
{
	uint64_t cause = CAUSE_BIT(link->fault->cause) & ~CAUSE_BIT(CAUSE_UNKNOWN);

	link->explained = is_mispaired(link);
	for (int side = 0; side < 2; side++) {
		struct cluster_port *port = link->ends[side];

		if (port->verdict.broken ||
		    (port->verdict.causes | port->host->whole.verdict.causes) & cause)
			link->explained = port->verdict.guilty = true;
	}
}

/* An error says more than a warning, and a fix for this host more than one for its partner. */
static const struct cluster_link *clearest_failure(const struct cluster_port *port)
{
	const struct cluster_link *best = NULL;
	int most = -1;

	for (size_t i = 0; i < port->link_count; i++) {
		const struct cluster_link *link = port->links[i];
		int clarity;

		if (!is_open(link))
			continue;
		clarity = 4 * (link_other_end(link, port)->verdict.passes > 0) +
			  2 * (link->fault->severity == SEVERITY_ERROR) +
			  (link->ends[link->accused] == port);
		if (clarity > most) {
			best = link;
			most = clarity;
		}
	}
	return best;
}

static void convict(struct cluster *cluster, struct cluster_port *port)
{
	const struct cluster_link *link = clearest_failure(port);
	const struct accusers accusers = accusers_of(port);
	const struct finding *fault = link->fault;
	bool whole = port == &port->host->whole;
	const char *names[CLUSTER_LINKS_MAX];
	char others[HOST_NAMES_SIZE];
	struct finding finding;
	size_t count = 0;

	for (size_t i = 0; i < accusers.count; i++)
		if (accusers.ports[i]->verdict.passes || !accusers.working)
			names[count++] = accusers.ports[i]->host->name;
	host_names_format(others, sizeof(others), names, count);
	finding = finding_new(fault->cause, fault->severity, port->host->name,
			      "%s failed with %s%s; for example, %s",
			      whole ? "its examination" : port->name.text, others,
			      !accusers.working ? ""
			      : count == 1	? ", which passed with another host"
						: ", which passed with other hosts",
			      fault->evidence);
	finding.advice = fault->advice;
	/* The command for a black hole lowers the MTU, which on one host would be a mismatch. */
	if (fault->cause == CAUSE_MTU_BLACKHOLE)
		finding.advice = "Raise the MTU of the switch port that this port is cabled to.";
	else if (link->ends[link->accused] == port)
		TEXT_COPY(finding.command, fault->command);
	verdict_add(cluster, port, finding, result_of_fault(fault),
		    whole && fault->cause == CAUSE_UNKNOWN ? HOST_UNCHECKED : HOST_FAULTY);
	port->verdict.guilty = port->verdict.convicted = true;
	for (size_t i = 0; i < port->link_count; i++)
		port->links[i]->explained = true;
}

static bool fails_with_two_that_work(const struct cluster_port *port)
{
	return !port->verdict.passes && accusers_of(port).working >= 2;
}

static bool fails_most(const struct cluster_port *port)
{
	struct accusers accusers = accusers_of(port);

	for (size_t i = 0; i < accusers.count; i++)
		if (accusers_of(accusers.ports[i]).count >= accusers.count ||
		    (port->verdict.passes && !accusers.ports[i]->verdict.passes))
			return false;
	return accusers.count >= 2 && accusers.working;
}

static bool fails_with_one_that_works(const struct cluster_port *port)
{
	return !port->verdict.passes && accusers_of(port).working;
}

static void convict_each(struct cluster *cluster, bool (*is_guilty)(const struct cluster_port *))
{
	for (bool again = true; again;) {
		again = false;
		cluster_each_host(host, cluster)
			host_each_part(port, host)
				if (is_guilty(port)) {
					convict(cluster, port);
					again = true;
				}
	}
}

static void report_pair(struct cluster *cluster, const struct cluster_link *link)
{
	const struct cluster_link *latest = link_latest(link);
	struct cluster_port *accused = link->ends[link->accused];
	struct cluster_port *other = link_other_end(link, accused);
	struct finding finding = *link->fault;

	if (latest->fault && latest != link)
		return;
	if (!latest->fault) {
		finding.severity = SEVERITY_INFO;
		TEXT_APPEND(finding.evidence, "; the same test passed when it was repeated");
	} else if (accused->verdict.passes && other->verdict.passes) {
		TEXT_APPEND(finding.evidence, "; both passed other tests, so suspect what lies "
					      "between these two");
	}
	verdict_add(cluster, accused, finding, latest->fault ? PORT_SUSPECT : PORT_OK,
		    HOST_SUSPECT);
	if (!latest->fault)
		return;
	other->verdict.result = MAX(other->verdict.result, PORT_SUSPECT);
	if (!accused->front_end)
		other->host->result = MAX(other->host->result, HOST_SUSPECT);
}

void blame_ports(struct cluster *cluster)
{
	for (struct cluster_link *link = cluster->links; link; link = link->next) {
		link->explained = false;
		if (link->fault)
			explain_by_findings(link);
	}
	convict_each(cluster, fails_with_two_that_work);
	convict_each(cluster, fails_most);
	convict_each(cluster, fails_with_one_that_works);
	for (struct cluster_link *link = cluster->links; link; link = link->next)
		if (is_open(link))
			report_pair(cluster, link);
}
