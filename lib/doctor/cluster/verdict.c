/* Turns all that has been recorded into one list of findings, and a result for each host and port.
 */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/host_list.h"
#include "lib/doctor/cluster/judge.h"

#define FOLDED_NAMES_SIZE 480

static_assert(CAUSE_COUNT <= 64, "a set of causes is one word");

enum port_result result_of_fault(const struct finding *fault)
{
	return fault->cause == CAUSE_PACKET_LOSS && fault->severity != SEVERITY_ERROR ? PORT_LOSSY
										      : PORT_FAILED;
}

void verdict_add(struct cluster *cluster, struct cluster_port *port, struct finding finding,
		 enum port_result result, enum host_result host_result)
{
	struct cluster_host *host = port->host;

	if (finding.severity != SEVERITY_INFO && host_result > HOST_SUSPECT)
		port->verdict.causes |= CAUSE_BIT(finding.cause);
	if (port->front_end && finding.severity != SEVERITY_INFO) {
		finding.severity = SEVERITY_INFO;
		TEXT_APPEND(finding.evidence, "%s", ON_FRONT_END);
	}
	port->verdict.result =
		MAX(port->verdict.result, port->id.device[0] && !port->id.up ? PORT_DOWN : result);
	if (finding.severity != SEVERITY_INFO)
		host->result = MAX(host->result, host_result);
	TEXT_COPY(finding.host, host->name);
	TEXT_COPY(finding.device, port->id.device);
	finding.port = port->id.port;
	if (cluster->alike[finding.severity][finding.cause]++ < CLUSTER_ALIKE_MAX)
		findings_add(&cluster->findings, finding, finding.advice);
	else
		host->folded[finding.severity] |= CAUSE_BIT(finding.cause);
}

static void tally_links(struct cluster_port *port)
{
	uint64_t sent = 0, received = 0;

	port->verdict = (struct port_verdict){ .rail = NO_RAIL };
	for (size_t i = 0; i < port->link_count; i++) {
		const struct cluster_link *link = port->links[i];
		int side = link->ends[1] == port;

		if (link->fault)
			continue;
		port->verdict.passes++;
		sent = MAX(sent, link->bytes_per_s[side]);
		received = MAX(received, link->bytes_per_s[!side]);
		if (port->verdict.passes <= CLUSTER_RING_ROUNDS)
			port->verdict.early_bytes_per_s = MIN(sent, received);
	}
	port->verdict.bytes_per_s = MIN(sent, received);
	port->verdict.result = port->verdict.passes ? PORT_OK
			       : port->usable	    ? PORT_UNTESTED
						    : PORT_UNUSED;
}

static void start_afresh(struct cluster *cluster)
{
	memset(&cluster->findings, 0, sizeof(cluster->findings));
	memset(cluster->alike, 0, sizeof(cluster->alike));
	cluster->described_count = 0;
	cluster_each_host(host, cluster) {
		host->result = HOST_OK;
		memset(host->folded, 0, sizeof(host->folded));
		cluster->described_count += host->identity[0] && !host->same_as;
		host_each_part(port, host)
			tally_links(port);
	}
}

static void report_own_findings(struct cluster *cluster, struct cluster_host *host)
{
	bool any_usable = false;

	host_each_port(port, host)
		any_usable |= port->usable;
	for (const struct own_finding *own = host->own_findings; own; own = own->next) {
		bool error = own->finding.severity == SEVERITY_ERROR;
		bool missed = port_is_missed(cluster, own->port) &&
			      !cluster->rails[own->port->verdict.rail].example->front_end;

		own->port->verdict.broken |= error && own->port != &host->whole;
		host->whole.verdict.broken |= error && !any_usable;
		verdict_add(cluster, own->port, own->finding,
			    error || missed ? PORT_FAILED : PORT_ODD,
			    error || missed ? HOST_FAULTY : HOST_OK);
	}
}

static void report_contact(struct cluster *cluster, struct cluster_host *host)
{
	struct contact_words words = cluster_contact_words(host->contact);
	bool examined = host->identity[0];
	struct finding finding;

	if (host->same_as) {
		finding = finding_new(CAUSE_UNKNOWN, SEVERITY_INFO, host->name,
				      "it is the same host as %s, and is reported under that name",
				      host->same_as->name);
		finding.advice = "If they should be two hosts, check what the names resolve to.";
	} else if (host->contact != CONTACT_MADE) {
		finding = finding_new(CAUSE_UNKNOWN, examined ? SEVERITY_INFO : SEVERITY_WARNING,
				      host->name, "%s: %s%s%s",
				      examined ? "it was examined by other hosts, and examined none"
					       : "it was not checked",
				      words.text, host->problem[0] ? ": " : "", host->problem);
		finding.advice = words.advice;
	} else {
		return;
	}
	verdict_add(cluster, &host->whole, finding, PORT_UNUSED, HOST_UNCHECKED);
}

/* Where other hosts pass on its rail, a port that was paired with none of them cannot be used. */
static void report_untested(struct cluster *cluster, struct cluster_port *port)
{
	bool expected = port->verdict.rail != NO_RAIL && cluster->rails[port->verdict.rail].passing;
	struct finding finding;

	if (!port->usable || port->link_count || port->verdict.broken ||
	    !port->host->whole.verdict.passes)
		return;
	finding = finding_new(CAUSE_UNKNOWN, expected ? SEVERITY_WARNING : SEVERITY_INFO,
			      port->host->name,
			      "%s was not probed: no host that it was examined with has a working "
			      "port that it has a route to",
			      port->name.text);
	finding.advice =
		"Compare its address and routes with the other hosts'. rdmactl doctor HOST "
		"shows both sides.";
	verdict_add(cluster, port, finding, PORT_UNTESTED, HOST_UNCHECKED);
}

static void report_folded(struct cluster *cluster, enum severity severity, enum cause cause,
			  const char **names)
{
	char all[FOLDED_NAMES_SIZE], label[LABEL_SIZE];
	size_t count = 0;

	if (cluster->alike[severity][cause] <= CLUSTER_ALIKE_MAX)
		return;
	cluster_each_host(host, cluster)
		if (host->folded[severity] & CAUSE_BIT(cause))
			names[count++] = host->name;
	host_names_format(all, sizeof(all), names, count);
	host_names_format(label, sizeof(label), names, count);
	findings_add(&cluster->findings,
		     finding_new(cause, severity, label,
				 "there are %zu more findings of this cause and severity, on %s",
				 cluster->alike[severity][cause] - CLUSTER_ALIKE_MAX, all),
		     "If these hosts share a switch or a recent change, start there. For the "
		     "details, examine fewer hosts at once.");
}

static int report_all_folded(struct cluster *cluster)
{
	const char **names = calloc(cluster->host_count, sizeof(*names));

	if (!names)
		return -ENOMEM;
	for (int severity = 0; severity < SEVERITY_COUNT; severity++)
		for (int cause = 0; cause < CAUSE_COUNT; cause++)
			report_folded(cluster, severity, cause, names);
	free(names);
	return 0;
}

int cluster_judge(struct cluster *cluster)
{
	int error;

	start_afresh(cluster);
	group_rails(cluster);
	cluster_each_host(host, cluster)
		report_own_findings(cluster, host);
	report_missing_ports(cluster);
	error = report_odd_settings(cluster);
	if (error)
		return error;
	blame_ports(cluster);
	error = report_slow_ports(cluster);
	cluster_each_host(host, cluster) {
		report_contact(cluster, host);
		host_each_port(port, host)
			report_untested(cluster, port);
	}
	return error ? error : report_all_folded(cluster);
}

bool cluster_is_fine(const struct cluster *cluster)
{
	return findings_count(&cluster->findings, SEVERITY_INFO) == cluster->findings.count;
}
