/* Rules that check that each port is up, and has a usable GID and a working CM. */
#include <string.h>

#include "lib/doctor/rules/rules.h"

static void report_down(const struct host_view *host, const struct fact_port *port, bool any_active,
			struct findings *findings)
{
	const struct fact_interface *own = facts_interface_named(host->facts, port->interface);
	/* The spare port of a two-port adapter is no fault. */
	bool spare = any_active && !port_address(host->facts, port);
	enum severity severity = spare ? SEVERITY_INFO : SEVERITY_ERROR;
	const char *aside = spare ? "; it has no IP address, so it may be unused" : "";
	struct finding finding;

	if (port->transport == TRANSPORT_INFINIBAND && port->state != STATE_DOWN) {
		findings_add(
			findings,
			finding_new(CAUSE_LINK_DOWN, spare ? SEVERITY_WARNING : SEVERITY_ERROR,
				    host->label,
				    "%s has a link but stays in state %s: no subnet manager has "
				    "activated it",
				    port_name(port).text, facts_state_name(port->state)),
			"Start a subnet manager on this fabric: opensm on one host, or the "
			"switch's own.");
	} else if (own && !own->up) {
		finding = finding_new(CAUSE_LINK_DOWN, severity, host->label,
				      "%s is down because its interface is set down%s",
				      port_name(port).text, aside);
		finding_set_command(&finding, "ip link set dev %s up", own->name);
		findings_add(findings, finding, "Once the interface is up, run doctor again.");
	} else {
		findings_add(findings,
			     finding_new(CAUSE_LINK_DOWN, severity, host->label,
					 "%s is down, with the physical state %s%s",
					 port_name(port).text, port->physical_state, aside),
			     "Check the cable, the transceiver and the switch port.");
	}
}

static void report_no_gid(const struct host_view *host, const struct fact_port *port,
			  struct findings *findings)
{
	const struct facts *facts = host->facts;
	const struct fact_address *address = port_address(facts, port);
	enum severity severity = host->end_count ? SEVERITY_WARNING : SEVERITY_ERROR;
	const struct fact_interface *holder =
		address ? facts_interface(facts, address->interface) : NULL;
	struct finding finding;

	if (holder && host_view_is_backup(host, port)) {
		findings_add(findings,
			     finding_new(CAUSE_NO_GID, SEVERITY_INFO, host->label,
					 "%s has no GID, because another port carries %s",
					 port_name(port).text, holder->name),
			     "This is normal for the backup port of a bond. Keep programs off it.");
	} else if (holder && !holder->up) {
		finding = finding_new(CAUSE_LINK_DOWN, severity, host->label,
				      "%s has no usable GID because %s is set down",
				      port_name(port).text, holder->name);
		finding_set_command(&finding, "ip link set dev %s up", holder->name);
		findings_add(findings, finding, "Once the interface is up, run doctor again.");
	} else if (holder) {
		findings_add(findings,
			     finding_new(CAUSE_NO_GID, severity, host->label,
					 "%s has the address %s, but %s has no GID for it",
					 holder->name, address_format(&address->address).text,
					 port_name(port).text),
			     "Remove the address and add it again. If no GID appears, the table is "
			     "full or RoCE is off in the adapter: see dmesg.");
	} else if (facts_interface_named(facts, port->interface)) {
		findings_add(
			findings,
			finding_new(CAUSE_NO_GID, severity, host->label,
				    "%s has no GID that can be routed, because its interface has "
				    "no IP address",
				    port_name(port).text),
			"Give the interface an address: ip address add ADDRESS/PREFIX dev "
			"NETDEV. If it is unused, set it down, so that no program picks it.");
	} else {
		findings_add(findings,
			     finding_new(CAUSE_NO_GID,
					 host->end_count ? SEVERITY_INFO : SEVERITY_ERROR,
					 host->label,
					 "%s has no GID of an interface in this network namespace",
					 port_name(port).text),
			     "Give the container the host's network, or an interface on this port "
			     "(a macvlan or a virtual function) with an IP address.");
	}
}

void report_cm_stuck(const struct host_view *host, const struct fact_port *port,
		     struct findings *findings)
{
	struct finding finding = finding_new(CAUSE_CM_STUCK, SEVERITY_ERROR, host->label,
					     "%s is active, but its GSI QP is in ERR, so "
					     "rdma_connect gets no event",
					     port_name(port).text);

	if (!strcmp(port->driver, "rxe"))
		finding_set_command(&finding,
				    "rdma link delete %s && rdma link add %s type rxe netdev %s",
				    port->device, port->device, port->interface);
	findings_add(findings, finding,
		     "Stop the programs that use the device first. Soft-RoCE must be deleted and "
		     "added again; for hardware, reload the driver.");
}

static void check_ipoib(const struct host_view *host, struct findings *findings)
{
	for (const struct endpoint *end = host->ends; end < host->ends + host->end_count; end++)
		if (!end->address)
			findings_add(
				findings,
				finding_new(CAUSE_NO_GID, SEVERITY_INFO, host->label,
					    "%s has no IPoIB address: plain verbs work, but the "
					    "RDMA CM and rdmad cannot use it",
					    port_name(end->port).text),
				"Load ib_ipoib, and give the port's interface an address.");
}

void check_ports(const struct host_view *host, struct findings *findings)
{
	const struct facts *facts = host->facts;
	const struct fact_port *last = facts->ports + facts->port_count;
	bool all_seen = !facts_gap(facts, PART_INTERFACES) && !facts_gap(facts, PART_DEVICES) &&
			!host->too_many_ends;
	bool any_active = false;

	for (const struct fact_port *port = facts->ports; port < last; port++)
		any_active |= port_can_be_opened(port) && port->state == STATE_ACTIVE;
	for (const struct fact_port *port = facts->ports; port < last; port++) {
		if (!port_can_be_opened(port))
			continue;
		if (port->state != STATE_ACTIVE) {
			report_down(host, port, any_active, findings);
			continue;
		}
		if (all_seen && !host_view_uses_port(host, port))
			report_no_gid(host, port, findings);
		if (port->gsi == GSI_FAILED)
			report_cm_stuck(host, port, findings);
	}
	if (all_seen)
		check_ipoib(host, findings);
}
