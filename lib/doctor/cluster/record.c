/*
 * Runs the doctor's rules on each report, and keeps only what the verdict needs. A host's facts are
 * too large to keep for thousands of hosts.
 */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/doctor/cluster/judge.h"

struct cluster *cluster_new(const char *const *names, size_t count)
{
	struct cluster *cluster = calloc(1, sizeof(*cluster));
	struct cluster_host *hosts = calloc(count, sizeof(*hosts));

	if (!cluster || !hosts) {
		free(cluster);
		free(hosts);
		return NULL;
	}
	cluster->hosts = hosts;
	cluster->host_count = count;
	cluster->links_end = &cluster->links;
	cluster_each_host(host, cluster) {
		host->name = *names++;
		host->whole.host = host;
	}
	return cluster;
}

static void forget_facts(struct cluster *cluster, struct cluster_host *host)
{
	for (struct own_finding *own = host->own_findings, *next; own; own = next) {
		next = own->next;
		free(own);
	}
	host->own_findings = NULL;
	host->own_finding_count = 0;
	table_remove(&cluster->identities, &host->by_identity);
	free(host->whole.next);
	host->whole.next = NULL;
}

void cluster_free(struct cluster *cluster)
{
	if (!cluster)
		return;
	for (struct cluster_link *link = cluster->links, *next; link; link = next) {
		next = link->next;
		free(link->fault);
		free(link);
	}
	cluster_each_host(host, cluster)
		forget_facts(cluster, host);
	free(cluster->hosts);
	free(cluster);
}

static void describe_port(struct cluster_port *port, const struct host_view *view,
			  const struct fact_port *facts)
{
	const struct fact_address *address = port_address(view->facts, facts);
	const struct endpoint *end = NULL;

	for (size_t i = 0; !end && i < view->end_count; i++)
		end = view->ends[i].port == facts ? &view->ends[i] : NULL;
	TEXT_COPY(port->id.device, facts->device);
	port->id.port = facts->number;
	port->id.infiniband = facts->transport == TRANSPORT_INFINIBAND;
	port->id.up = facts->state == STATE_ACTIVE;
	port->name = port_name(facts);
	TEXT_COPY(port->firmware, facts->firmware);
	port->pcie_mts = facts->pcie_mts;
	port->pcie_lanes = facts->pcie_lanes;
	if (end) {
		address = end->address;
		port->usable = true;
		port->front_end = host_view_is_front_end(view, facts);
		port->id.mtu = end->mtu;
		port->id.speed = facts->rate_mbps;
		port->traffic_class = facts->traffic_class;
	}
	if (end && !port->id.infiniband) {
		TEXT_COPY(port->interface, end->interface->name);
		port->interface_mtu = end->interface->mtu;
		port->gid_index = (struct optional_number){ true, endpoint_gid(end)->index };
	}
	port->backup = host_view_is_backup(view, facts);
	if (address && !port->backup) {
		port->id.address = address->address;
		port->id.prefix = address->prefix;
	}
}

/* A host with very many ports has virtual functions, of which only those in use are kept. */
static int describe_ports(struct cluster_host *host, const struct host_view *view)
{
	const struct facts *facts = view->facts;
	struct cluster_port *last = &host->whole, *ports = NULL;
	size_t count = 0;

	for (size_t i = 0; i < facts->port_count && count < CLUSTER_PORTS_MAX; i++) {
		if (facts->port_count > CLUSTER_PORTS_MAX && !port_address(facts, &facts->ports[i]))
			continue;
		if (!ports)
			ports = calloc(MIN(facts->port_count, CLUSTER_PORTS_MAX), sizeof(*ports));
		if (!ports)
			return -ENOMEM;
		last = last->next = &ports[count++];
		last->host = host;
		describe_port(last, view, &facts->ports[i]);
	}
	return 0;
}

static struct cluster_port *find_port(struct cluster_host *host, const struct fact_port *facts)
{
	host_each_port(port, host)
		if (port->id.port == facts->number && !strcmp(port->id.device, facts->device))
			return port;
	return NULL;
}

/* The rules name a port with port_name(). Returns the first one that the evidence names. */
static struct cluster_port *port_named_by(struct cluster_host *host, const char *evidence)
{
	for (const char *word = evidence; word; word = strchr(word, ' ')) {
		word += *word == ' ';
		host_each_port(port, host) {
			size_t length = strlen(port->name.text);

			if (!strncmp(word, port->name.text, length) &&
			    !isdigit((unsigned char)word[length]))
				return port;
		}
	}
	return &host->whole;
}

static int keep_own_finding(struct cluster_host *host, const struct finding *finding)
{
	struct cluster_port *port = port_named_by(host, finding->evidence);
	struct own_finding **own = &host->own_findings;

	for (; *own; own = &(*own)->next)
		if ((*own)->port == port && (*own)->finding.cause == finding->cause)
			return 0;
	if (host->own_finding_count == CLUSTER_OWN_FINDINGS_MAX)
		return 0;
	*own = malloc(sizeof(**own));
	if (!*own)
		return -ENOMEM;
	**own = (struct own_finding){ .port = port, .finding = *finding };
	host->own_finding_count++;
	return 0;
}

/*
 * Of one host's names, the first in the list that other hosts can dial is used, whichever answers
 * first. After round 0 the ports may have links, so the name stays.
 */
static void choose_name(struct cluster *cluster, struct cluster_host *host,
			struct cluster_host *known)
{
	bool better =
		host->only_examines == known->only_examines ? host < known : known->only_examines;

	if (!better || cluster->next_round > 1) {
		host->same_as = known;
		return;
	}
	forget_facts(cluster, known);
	cluster_each_host(other, cluster)
		if (other == known || other->same_as == known)
			other->same_as = host;
}

/* Sets `expected` to false if the facts are not those of the host that answered before. */
static int identify(struct cluster *cluster, struct cluster_host *host, const struct facts *facts,
		    bool *expected)
{
	char identity[sizeof(host->identity)];
	struct cluster_host *known;
	struct host_view view;
	int error;

	snprintf(identity, sizeof(identity), "%s %s", facts->boot_id, facts->host);
	if (host->identity[0]) {
		*expected &= !strcmp(identity, host->identity);
		return 0;
	}
	TEXT_COPY(host->identity, identity);
	known = table_find(&cluster->identities, identity, strlen(identity));
	if (known)
		choose_name(cluster, host, known);
	if (host->same_as)
		return 0;
	host_view_init(&view, facts);
	error = describe_ports(host, &view);
	return error ? error
		     : table_add(&cluster->identities, &host->by_identity, host, host->identity,
				 strlen(identity));
}

/* `run` may be NULL. It tells the rules that probes have raised the counters. */
static int check_host(struct cluster *cluster, struct cluster_host *host, struct facts *facts,
		      const struct probe_run *run)
{
	const struct findings *findings = &cluster->scratch.findings;
	int error = 0;

	TEXT_COPY(facts->host, host->name);
	/* These are a daemon's limits and environment, and not those of a job. */
	facts->memlock = FACTS_NUMBER_MAX;
	facts->setting_count = 0;
	diagnose(&cluster->scratch, facts, NULL, run);
	for (size_t i = 0; !error && !host->same_as && i < findings->count; i++)
		if (findings->list[i].severity != SEVERITY_INFO)
			error = keep_own_finding(host, &findings->list[i]);
	return error;
}

/* Two ports have one link in a round, however many addresses they have. It keeps the first fault.
 */
static int add_link(struct cluster *cluster, struct cluster_port *const ends[2],
		    const struct finding *fault, const struct pair_result *pair)
{
	unsigned int round = cluster->next_round - 1;
	struct cluster_link *link = NULL;

	for (size_t i = 0; i < ends[0]->link_count; i++)
		if (ends[0]->links[i]->round == round && ends[0]->links[i]->ends[1] == ends[1])
			link = ends[0]->links[i];
	if (!link && MAX(ends[0]->link_count, ends[1]->link_count) >=
			     round * (CLUSTER_LINKS_MAX / CLUSTER_ROUNDS_MAX))
		return 0;
	if (!link) {
		link = malloc(sizeof(*link));
		if (!link)
			return -ENOMEM;
		*link = (struct cluster_link){ .ends = { ends[0], ends[1] }, .round = round };
		for (int side = 0; side < 2; side++)
			ends[side]->links[ends[side]->link_count++] = link;
		*cluster->links_end = link;
		cluster->links_end = &link->next;
	}
	for (int side = 0; pair && side < 2; side++) {
		const struct transfer *transfer = &pair->directions[side].transfer;

		if (transfer->us)
			link->bytes_per_s[side] =
				MAX(transfer->bytes, TRANSFER_LARGE_SIZE) * SECOND / transfer->us;
	}
	if (!fault || link->fault)
		return 0;
	link->fault = malloc(sizeof(*fault));
	if (!link->fault)
		return -ENOMEM;
	*link->fault = *fault;
	link->accused = !strncmp(fault->host, ends[1]->host->name, FACTS_NAME_SIZE - 1);
	return 0;
}

static int link_hosts(struct cluster *cluster, const struct cluster_order *order,
		      const struct finding *fault)
{
	struct cluster_port *ends[] = { &order->examiner->whole, &order->host->whole };

	return add_link(cluster, ends, fault, NULL);
}

static const struct finding *first_fault(const struct findings *findings)
{
	return findings->count && findings->list[0].severity != SEVERITY_INFO ? findings->list
									      : NULL;
}

/* A diagnosis keeps each pair's first error, but not its warnings, which are found again here. */
static const struct finding *fault_of(const struct probed *probed, struct findings *warnings)
{
	if (probed->faulty)
		return &probed->fault;
	warnings->count = 0;
	if (!probed->pairing.cross_rail && pair_passes(probed->pairing.result)) {
		check_probes(&probed->pairing, false, warnings);
		check_transfers(&probed->pairing, warnings);
	}
	return first_fault(warnings);
}

static int link_ports(struct cluster *cluster, const struct cluster_order *order, size_t *linked)
{
	const struct diagnosis *diagnosis = &cluster->scratch;
	struct findings *warnings = calloc(1, sizeof(*warnings));
	int error = warnings ? 0 : -ENOMEM;

	/* Counterparts come first, so that pairs which cross rails cannot take their room. */
	for (size_t i = 0; !error && i < 2 * diagnosis->probed_count; i++) {
		const struct probed *probed = &diagnosis->probed[i % diagnosis->probed_count];
		const struct pairing *pairing = &probed->pairing;
		struct cluster_port *ends[] = { find_port(order->examiner, pairing->ends[0]->port),
						find_port(order->host, pairing->ends[1]->port) };
		const struct finding *fault;

		if (pairing->cross_rail != (i >= diagnosis->probed_count) || !ends[0] || !ends[1])
			continue;
		fault = fault_of(probed, warnings);
		if (fault || (!pairing->cross_rail && pair_passes(pairing->result))) {
			error = add_link(cluster, ends, fault, pairing->result);
			++*linked;
		}
	}
	free(warnings);
	return error;
}

static bool is_own_finding(const struct cluster_host *host, const struct finding *finding)
{
	for (const struct own_finding *own = host->own_findings; own; own = own->next)
		if (own->finding.cause == finding->cause &&
		    !strcmp(own->finding.host, finding->host))
			return true;
	return false;
}

/* No two ports were probed. That is the pair's fault, unless a host's own error explains it. */
static int record_no_probes(struct cluster *cluster, const struct cluster_order *order)
{
	const struct findings *findings = &cluster->scratch.findings;
	struct finding fault;

	for (const struct finding *each = findings->list; each < findings->list + findings->count;
	     each++)
		if (each->severity != SEVERITY_INFO && !is_own_finding(order->examiner, each) &&
		    !is_own_finding(order->host, each))
			return link_hosts(cluster, order, each);
	if (findings_count(findings, SEVERITY_ERROR))
		return link_hosts(cluster, order, NULL);
	fault = finding_new(CAUSE_UNKNOWN, SEVERITY_WARNING, order->examiner->name,
			    "no port of %s could be probed against one of %s",
			    order->examiner->name, order->host->name);
	fault.advice = "Probes need an IP address on each port, which on InfiniBand is IPoIB's. "
		       "rdmactl doctor HOST shows what is missing.";
	return link_hosts(cluster, order, &fault);
}

static int record_examination(struct cluster *cluster, const struct cluster_order *order,
			      const struct cluster_result *result)
{
	int error = check_host(cluster, order->examiner, result->own, result->run);
	size_t linked = 0;

	if (!error)
		error = check_host(cluster, order->host, result->peer, result->run);
	if (error || order->host->same_as)
		return error;
	diagnose(&cluster->scratch, result->own, result->peer, result->run);
	error = link_ports(cluster, order, &linked);
	if (error)
		return error;
	return linked ? link_hosts(cluster, order, NULL) : record_no_probes(cluster, order);
}

static int record_no_contact(struct cluster *cluster, const struct cluster_order *order,
			     const struct cluster_host *absent, enum contact contact,
			     const char *problem)
{
	struct contact_words words = cluster_contact_words(contact);
	struct finding fault = finding_new(CAUSE_UNKNOWN, SEVERITY_WARNING, absent->name,
					   "%s could not examine %s; at %s, %s%s%s",
					   order->examiner->name, order->host->name, absent->name,
					   words.text, problem[0] ? ": " : "", problem);

	fault.advice = words.advice;
	return link_hosts(cluster, order, &fault);
}

int cluster_record(struct cluster *cluster, const struct cluster_order *order,
		   const struct cluster_result *result)
{
	struct cluster_host *examiner = order->examiner, *host = order->host;
	bool expected[] = { true, true };
	int error = 0;

	if (result->contact == CONTACT_MADE)
		error = identify(cluster, examiner, result->own, &expected[0]);
	if (!host) {
		examiner->contact = result->contact;
		TEXT_COPY(examiner->problem, result->problem);
		return error || result->contact != CONTACT_MADE
			       ? error
			       : check_host(cluster, examiner, result->own, NULL);
	}
	cluster->examinations++;
	if (result->contact != CONTACT_MADE)
		return record_no_contact(cluster, order, examiner, result->contact,
					 result->problem);
	if (result->run->contact != CONTACT_MADE || !result->peer)
		return record_no_contact(cluster, order, host, result->run->contact,
					 result->run->problem);
	if (!error)
		error = identify(cluster, host, result->peer, &expected[1]);
	if (!error && !(expected[0] && expected[1]))
		return record_no_contact(cluster, order, expected[0] ? host : examiner,
					 CONTACT_BROKEN,
					 "it has rebooted, or its address leads to another host");
	return error ? error : record_examination(cluster, order, result);
}
