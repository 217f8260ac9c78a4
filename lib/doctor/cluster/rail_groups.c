/*
 * Groups the ports of all hosts into rails. Each host is paired with one typical host by the
 * daemon's own rule (lib/protocol/rail_pairing.h), so device names may differ between hosts. A port
 * that this leaves out, as one with no address, goes by its place if both hosts have as many ports,
 * and otherwise by its name.
 */
#include <string.h>

#include "lib/doctor/cluster/judge.h"

struct host_rails {
	struct rails rails;
	struct cluster_port *ports[RAILS_MAX];
};

struct cluster_port *host_port_on(struct cluster_host *host, int rail)
{
	host_each_port(port, host)
		if (port->verdict.rail == rail)
			return port;
	return NULL;
}

/* Returns the first host with the most common number of usable ports, or NULL. */
static struct cluster_host *typical_host(struct cluster *cluster)
{
	struct cluster_host *first[CLUSTER_PORTS_MAX + 1] = { NULL };
	size_t hosts[CLUSTER_PORTS_MAX + 1] = { 0 }, best = 1;

	cluster_each_host(host, cluster) {
		size_t usable = 0;

		host_each_port(port, host)
			usable += port->usable;
		if (!hosts[usable]++)
			first[usable] = host;
	}
	for (size_t usable = 1; usable <= CLUSTER_PORTS_MAX; usable++)
		if (hosts[usable] >= hosts[best])
			best = usable;
	return first[best];
}

static size_t count_ports(struct cluster_host *host)
{
	size_t count = 0;

	host_each_port(port, host)
		count++;
	return count;
}

/*
 * If the typical host has as many ports, each takes the name of the one in its place there. With
 * few addresses the pairing goes by names, and could not see that all of them are shifted.
 */
static void list_rails(struct host_rails *list, struct cluster_host *host,
		       struct cluster_host *typical)
{
	const struct cluster_port *named =
		count_ports(host) == count_ports(typical) ? &typical->whole : &host->whole;

	list->rails.count = 0;
	host_each_port(port, host) {
		struct rail *rail = &list->rails.rail[list->rails.count];

		named = named->next;
		if (!address_is_set(&port->id.address))
			continue;
		list->ports[list->rails.count++] = port;
		*rail = port->id;
		TEXT_COPY(rail->device, named->id.device);
		rail->port = named->id.port;
	}
}

static void group_by_name(struct cluster *cluster, struct cluster_port *port)
{
	size_t rail = 0;

	while (rail < cluster->rail_count &&
	       !rails_same_port(&cluster->rails[rail].example->id, &port->id))
		rail++;
	if (rail == CLUSTER_PORTS_MAX || host_port_on(port->host, (int)rail))
		return;
	if (rail == cluster->rail_count)
		cluster->rails[cluster->rail_count++] = (struct cluster_rail){ .example = port };
	port->verdict.rail = (int)rail;
}

static void group_by_pairing(struct cluster_host *host, struct cluster_host *typical,
			     const struct host_rails *theirs)
{
	struct rail_pairing pairing;
	struct host_rails own;

	list_rails(&own, host, typical);
	rails_pair(&own.rails, &theirs->rails, NULL, &pairing);
	for (size_t i = 0; i < own.rails.count; i++)
		if (pairing.counterpart[i] != NO_COUNTERPART)
			own.ports[i]->verdict.rail =
				theirs->ports[pairing.counterpart[i]]->verdict.rail;
}

static void group_by_place(struct cluster_host *host, struct cluster_host *typical)
{
	const struct cluster_port *theirs = &typical->whole;

	if (count_ports(host) != count_ports(typical))
		return;
	host_each_port(port, host) {
		theirs = theirs->next;
		if (port->verdict.rail == NO_RAIL && !host_port_on(host, theirs->verdict.rail))
			port->verdict.rail = theirs->verdict.rail;
	}
}

void group_rails(struct cluster *cluster)
{
	struct cluster_host *typical = typical_host(cluster);
	struct host_rails theirs;

	cluster->rail_count = 0;
	if (typical) {
		list_rails(&theirs, typical, typical);
		host_each_port(port, typical)
			group_by_name(cluster, port);
	}
	cluster_each_host(host, cluster) {
		if (typical && host != typical) {
			group_by_pairing(host, typical, &theirs);
			group_by_place(host, typical);
		}
		host_each_port(port, host) {
			if (port->verdict.rail == NO_RAIL)
				group_by_name(cluster, port);
			if (port->verdict.rail == NO_RAIL)
				continue;
			cluster->rails[port->verdict.rail].usable += port->usable;
			cluster->rails[port->verdict.rail].passing += port->verdict.passes > 0;
		}
	}
}

static bool is_usual(const struct cluster *cluster, int rail)
{
	return cluster->rails[rail].usable >= 2 &&
	       2 * cluster->rails[rail].usable >= cluster->described_count;
}

bool port_is_missed(const struct cluster *cluster, const struct cluster_port *port)
{
	return !port->usable && !port->backup && port->verdict.rail != NO_RAIL &&
	       is_usual(cluster, port->verdict.rail);
}

bool cluster_host_lacks_rail(const struct cluster *cluster, struct cluster_host *host, int rail)
{
	return host->identity[0] && !host->same_as && is_usual(cluster, rail) &&
	       !host_port_on(host, rail);
}

static void report_missing(struct cluster *cluster, struct cluster_host *host,
			   const struct cluster_rail *rail)
{
	struct finding finding = finding_new(
		CAUSE_NO_DEVICE, rail->example->front_end ? SEVERITY_INFO : SEVERITY_WARNING,
		host->name, "it has no counterpart of %s on %s, which %zu of the %zu hosts have",
		rail->example->name.text, rail->example->host->name, rail->usable,
		cluster->described_count);

	finding.advice = "Look for the adapter in lspci, and for its driver's errors in dmesg. If "
			 "the host is built differently, examine it with its own kind.";
	verdict_add(cluster, &host->whole, finding, PORT_UNUSED, HOST_FAULTY);
}

/* By itself, a host takes a port with no address for a spare. The other hosts show that it is not.
 */
static void report_unusable(struct cluster *cluster, struct cluster_port *port,
			    const struct cluster_rail *rail)
{
	struct finding finding = finding_new(
		port->id.up ? CAUSE_NO_GID : CAUSE_LINK_DOWN,
		rail->example->front_end ? SEVERITY_INFO : SEVERITY_ERROR, port->host->name,
		"%s %s, while its counterpart works on %zu of the %zu hosts", port->name.text,
		port->id.up ? "has no GID that rdmad can use" : "is down", rail->usable,
		cluster->described_count);

	finding.advice = port->id.up
				 ? "Give its interface an IP address. rdmactl doctor on that "
				   "host shows what else is missing."
				 : "Check that its interface is set up, and then the cable, the "
				   "transceiver and the switch port.";
	verdict_add(cluster, port, finding, PORT_FAILED, HOST_FAULTY);
}

void report_missing_ports(struct cluster *cluster)
{
	cluster_each_host(host, cluster)
		for (int rail = 0; rail < (int)cluster->rail_count; rail++) {
			struct cluster_port *port = host_port_on(host, rail);

			/* A host with no port at all has one error that says so. */
			if (cluster_host_lacks_rail(cluster, host, rail) &&
			    (host->whole.next || !host->whole.verdict.broken))
				report_missing(cluster, host, &cluster->rails[rail]);
			else if (port && !host->whole.verdict.broken &&
				 port_is_missed(cluster, port) && !port->verdict.causes)
				report_unusable(cluster, port, &cluster->rails[rail]);
		}
}
