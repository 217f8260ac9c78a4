/*
 * Rules on reaching the other host: why its daemon did not take part, and what the CM ping shows
 * instead.
 */
#include <errno.h>
#include <string.h>

#include "lib/doctor/rules/rules.h"

#define BY_HAND " Without daemons, run rdmactl doctor --save on each host and --compare the files."

static const struct {
	const char *text, *advice;
} contact_failures[] = {
	[CONTACT_UNKNOWN_HOST] = { "its name was not found",
				   "Check the name, or give an address." },
	[CONTACT_UNANSWERED] = { "nothing answers on its TCP port 918",
				 "Allow that port, or name the host by an address on another "
				 "network." BY_HAND },
	[CONTACT_NO_DAEMON] = { "rdmad is not running there", "Start rdmad there." BY_HAND },
	[CONTACT_UNPRIVILEGED] = { "rdmad is not running here, and without it only root may probe",
				   "Start rdmad on this host, or run doctor as root." },
	[CONTACT_NOT_ALLOWED] = { "its rdmad does not allow this address",
				  "Name the host by an RDMA address, or add this host to its allow "
				  "list." },
	[CONTACT_INCOMPATIBLE] = { "its rdmad has no protocol version in common with ours",
				   "Upgrade the older one." },
	[CONTACT_BUSY] = { "its rdmad is busy with other doctor runs", "Try again in 15 s." },
	[CONTACT_BROKEN] = { "the exchange with its rdmad broke off",
			     "Try again, if possible by an address on another network." },
	[CONTACT_REFUSED] = { "the run was refused",
			      "Correct what is named above, and reload rdmad on that host." },
};

static const struct fact_neighbour *permanent_entry(const struct facts *facts,
						    const struct address *address)
{
	for (size_t i = 0; i < facts->neighbour_count; i++)
		if (facts->neighbours[i].reach == REACH_PERMANENT &&
		    address_equal(&facts->neighbours[i].address, address))
			return &facts->neighbours[i];
	return NULL;
}

static void report_silence(const struct host_view *host, const struct probe_run *run,
			   struct findings *findings)
{
	const struct fact_neighbour *entry = permanent_entry(host->facts, &run->address);
	const struct fact_interface *interface =
		entry ? facts_interface(host->facts, entry->interface) : NULL;
	struct address_text to = address_format(&run->address);
	struct finding finding;

	if (run->contact != CONTACT_UNANSWERED) {
		findings_add(
			findings,
			finding_new(CAUSE_RDMA_FILTERED, SEVERITY_WARNING, host->label,
				    "%s answers TCP, but not an RDMA CM request; the direction "
				    "cannot be seen from one end",
				    to.text),
			"Allow UDP port 4791 in both directions. Run rdmactl doctor there too: "
			"a host with no RDMA device, or with a stuck CM, is just as silent.");
	} else if (interface) {
		finding = finding_new(CAUSE_STALE_NEIGHBOUR, SEVERITY_ERROR, host->label,
				      "%s answers neither TCP nor RDMA, and its neighbour entry is "
				      "fixed at %s",
				      to.text, entry->hardware);
		finding_set_command(&finding, "ip neighbour del %s dev %s", to.text,
				    interface->name);
		findings_add(findings, finding, "Compare the entry with ip link on that host.");
	} else {
		findings_add(findings,
			     finding_new(CAUSE_PEER_GONE, SEVERITY_ERROR, host->label,
					 "%s answers neither TCP nor RDMA", to.text),
			     "Check that the host is up, and check the network path to it.");
	}
}

static void check_cm_ping(const struct host_view *host, const struct probe_run *run,
			  struct findings *findings)
{
	const struct probe_result *cm_ping = &run->cm_ping;
	struct address_text to = address_format(&run->address);

	if (cm_ping->outcome == OUTCOME_CM_SILENT)
		report_silence(host, run, findings);
	if (cm_ping->outcome != OUTCOME_NO_ROUTE)
		return;
	if (cm_ping->code == ETIMEDOUT || cm_ping->code == EHOSTUNREACH)
		findings_add(findings,
			     finding_new(CAUSE_NEIGHBOUR_UNREACHABLE, SEVERITY_ERROR, host->label,
					 "%s, or the gateway to it, does not answer a request for "
					 "its hardware address",
					 to.text),
			     "Check that the host is up, and on this network and VLAN.");
	else
		findings_add(findings,
			     finding_new(CAUSE_WRONG_DEVICE, SEVERITY_WARNING, host->label,
					 "no RDMA device of this host has the route to %s (%s)",
					 to.text, strerror(cm_ping->code)),
			     "Name the host by its address on the RDMA network, here and in "
			     "programs that use the RDMA CM.");
}

void check_contact(const struct host_view *host, const struct host_view *peer,
		   const struct probe_run *run, struct findings *findings)
{
	enum contact contact = run->contact;
	bool answered = run->cm_ping.outcome == OUTCOME_PASSED;
	/* A host without rdmad can be healthy, but a run that broke off proves nothing. */
	bool harmless = answered && contact != CONTACT_BROKEN && contact != CONTACT_BUSY &&
			contact != CONTACT_REFUSED;

	if (run->pairs_omitted)
		findings_add(
			findings,
			finding_new(CAUSE_UNKNOWN, SEVERITY_INFO, host->label,
				    "%u pairs of addresses beyond the first %d were not probed",
				    run->pairs_omitted, PAIRS_MAX),
			"rdmactl ping tests the paths that rdmad itself uses.");
	if (contact == CONTACT_MADE)
		return;
	check_cm_ping(host, run, findings);
	findings_add(
		findings,
		finding_new(
			CAUSE_UNKNOWN, harmless ? SEVERITY_INFO : SEVERITY_WARNING, host->label,
			"%s was not checked in full: %s%s%s. %sNot seen: %slarge packets, loss, and "
			"other rails",
			run->host, contact_failures[contact].text, run->problem[0] ? ": " : "",
			run->problem,
			answered ? "Its kernel answered an RDMA CM request, so small RDMA "
				   "packets pass both ways. "
				 : "",
			peer ? "" : "its settings, "),
		contact_failures[contact].advice);
}
