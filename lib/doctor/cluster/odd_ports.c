/*
 * Finds the odd one out among the ports of each rail. The usual value of a setting is the one that
 * most of the rail's ports have. A tie goes to the value that is more common on all rails, and then
 * to the one that the doctor would keep between two hosts.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/doctor/cluster/judge.h"

#define BANDWIDTH_SAMPLES_MIN 3
/* A port is slow if its best link is slower than the rail's median, divided by this. */
#define SLOW_FACTOR 2
#define SLOW_LINKS_MIN 2

struct sample {
	struct cluster_port *port;
	int64_t merit; /* of two values, the one with less is the worse */
	char text[FACTS_NAME_SIZE];
};

struct setting {
	const char *name;
	enum cause cause;
	enum severity if_worse, if_better;
	/* Leaves the text empty if the value is unknown. */
	void (*read)(const struct cluster_port *port, struct sample *sample);
	/* Optional. It may set a command, and change the severity. */
	void (*refine)(struct finding *finding, const struct cluster_port *odd,
		       const struct cluster_port *usual);
	const char *advice;
};

struct usual {
	const struct sample *sample;
	size_t on_rail, on_all_rails, of;
};

static void read_mtu(const struct cluster_port *port, struct sample *sample)
{
	sample->merit = -port->id.mtu;
	if (port->id.mtu)
		TEXT_APPEND(sample->text, "%u", port->id.mtu);
}

static void refine_mtu(struct finding *finding, const struct cluster_port *odd,
		       const struct cluster_port *usual)
{
	if (odd->id.infiniband)
		finding->severity = SEVERITY_WARNING;
	else if (usual->interface_mtu && usual->interface_mtu != odd->interface_mtu)
		finding_set_command(finding, "ip link set dev %s mtu %u", odd->interface,
				    usual->interface_mtu);
}

static void read_rate(const struct cluster_port *port, struct sample *sample)
{
	sample->merit = port->id.speed;
	if (port->id.speed)
		TEXT_APPEND(sample->text, "%g Gb/s", port->id.speed / 1000.0);
}

static void read_pcie(const struct cluster_port *port, struct sample *sample)
{
	sample->merit = (int64_t)port->pcie_mts * port->pcie_lanes;
	if (sample->merit)
		TEXT_APPEND(sample->text, "%g GT/s x%u", port->pcie_mts / 1000.0, port->pcie_lanes);
}

/* The two low bits are ECN's, and choose no queue. */
static void read_class(const struct cluster_port *port, struct sample *sample)
{
	sample->merit = port->traffic_class.value >> 2;
	if (port->traffic_class.known)
		TEXT_APPEND(sample->text, "DSCP %u", port->traffic_class.value >> 2);
}

static void refine_class(struct finding *finding, const struct cluster_port *odd,
			 const struct cluster_port *usual)
{
	finding_set_class_command(finding, odd->id.device, odd->id.port,
				  usual->traffic_class.value);
}

static void read_gid_index(const struct cluster_port *port, struct sample *sample)
{
	sample->merit = -(int64_t)port->gid_index.value;
	if (port->gid_index.known)
		TEXT_APPEND(sample->text, "%u", port->gid_index.value);
}

static void read_firmware(const struct cluster_port *port, struct sample *sample)
{
	TEXT_COPY(sample->text, port->firmware);
}

static const struct setting settings[] = {
	{ "RDMA MTU", CAUSE_MTU_MISMATCH, SEVERITY_ERROR, SEVERITY_ERROR, read_mtu, refine_mtu,
	  "Give the port the MTU of the others, also in the network's configuration." },
	{ "rate", CAUSE_SLOW_PORT, SEVERITY_WARNING, SEVERITY_INFO, read_rate, NULL,
	  "Check the cable, the transceiver and the speed of the switch port." },
	{ "PCIe link", CAUSE_SLOW_PORT, SEVERITY_WARNING, SEVERITY_INFO, read_pcie, NULL,
	  "Compare LnkSta with LnkCap in lspci -vv. If it is downgraded, reseat the adapter and "
	  "its riser." },
	{ "default traffic class", CAUSE_TRAFFIC_CLASS_MISMATCH, SEVERITY_WARNING, SEVERITY_WARNING,
	  read_class, refine_class,
	  "Give the port the default_roce_tos of the others, at each boot." },
	{ "GID index", CAUSE_WRONG_GID, SEVERITY_WARNING, SEVERITY_WARNING, read_gid_index, NULL,
	  "A job that sets one index for all hosts, as with NCCL_IB_GID_INDEX, uses the wrong GID "
	  "here. Unset it, or add the port's addresses again in the others' order while no program "
	  "uses the port." },
	{ "firmware", CAUSE_FIRMWARE_MISMATCH, SEVERITY_INFO, SEVERITY_INFO, read_firmware, NULL,
	  "If the adapters are of one model, give them one version of the firmware." },
};

static struct sample *samples_new(struct cluster *cluster)
{
	size_t count = 1;

	for (size_t rail = 0; rail < cluster->rail_count; rail++)
		count += cluster->rails[rail].usable;
	return calloc(count, sizeof(struct sample));
}

/* The samples are in the order of the hosts. */
static size_t take_samples(struct cluster *cluster, struct sample *samples,
			   void (*read)(const struct cluster_port *port, struct sample *sample))
{
	size_t count = 0;

	cluster_each_host(host, cluster)
		host_each_port(port, host) {
			samples[count] = (struct sample){ .port = port };
			if (port->usable && port->verdict.rail != NO_RAIL)
				read(port, &samples[count]);
			count += samples[count].text[0] != '\0';
		}
	return count;
}

static int by_text(const void *a, const void *b)
{
	return strcmp(((const struct sample *)a)->text, ((const struct sample *)b)->text);
}

static bool is_more_usual(const struct usual *a, const struct usual *b)
{
	if (a->on_rail != b->on_rail)
		return a->on_rail > b->on_rail;
	if (a->on_all_rails != b->on_all_rails)
		return a->on_all_rails > b->on_all_rails;
	return a->sample->merit >= b->sample->merit;
}

static void find_usual(struct sample *samples, size_t count, struct usual *usual)
{
	qsort(samples, count, sizeof(*samples), by_text);
	for (size_t first = 0, end = 0; first < count; first = end) {
		struct usual value[CLUSTER_PORTS_MAX] = { 0 };

		for (; end < count && !by_text(&samples[first], &samples[end]); end++) {
			value[samples[end].port->verdict.rail].sample = &samples[end];
			value[samples[end].port->verdict.rail].on_rail++;
		}
		for (size_t rail = 0; rail < CLUSTER_PORTS_MAX; rail++) {
			value[rail].on_all_rails = end - first;
			usual[rail].of = value[rail].of = usual[rail].of + value[rail].on_rail;
			if (value[rail].sample && is_more_usual(&value[rail], &usual[rail]))
				usual[rail] = value[rail];
		}
	}
}

static void report_if_odd(struct cluster *cluster, const struct setting *setting,
			  struct cluster_port *port, const struct usual *usual)
{
	struct sample own = { .port = port };
	struct finding finding;
	bool worse;

	setting->read(port, &own);
	if (!own.text[0] || !usual->sample || !by_text(&own, usual->sample))
		return;
	worse = own.merit < usual->sample->merit;
	finding = finding_new(
		setting->cause, worse ? setting->if_worse : setting->if_better, port->host->name,
		"the %s of %s is %s, but on %zu of the %zu hosts with this rail it is %s",
		setting->name, port->name.text, own.text, usual->on_rail, usual->of,
		usual->sample->text);
	finding.advice = setting->advice;
	if (setting->refine)
		setting->refine(&finding, port, usual->sample->port);
	if (finding.severity == SEVERITY_ERROR)
		verdict_add(cluster, port, finding, PORT_FAILED, HOST_FAULTY);
	else if (setting->cause == CAUSE_SLOW_PORT && worse)
		verdict_add(cluster, port, finding, PORT_SLOW, HOST_FAULTY);
	else
		verdict_add(cluster, port, finding, PORT_ODD, HOST_OK);
}

int report_odd_settings(struct cluster *cluster)
{
	struct sample *samples = samples_new(cluster);

	if (!samples)
		return -ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		struct usual usual[CLUSTER_PORTS_MAX] = { 0 };

		find_usual(samples, take_samples(cluster, samples, settings[i].read), usual);
		cluster_each_host(host, cluster)
			host_each_port(port, host)
				if (port->usable && port->verdict.rail != NO_RAIL)
					report_if_odd(cluster, &settings[i], port,
						      &usual[port->verdict.rail]);
	}
	free(samples);
	return 0;
}

/* Later rounds have less traffic. They would raise the median above a healthy port's first tests.
 */
static void read_early_bandwidth(const struct cluster_port *port, struct sample *sample)
{
	sample->merit = (int64_t)port->verdict.early_bytes_per_s;
	if (sample->merit)
		TEXT_APPEND(sample->text, "%.1f MB/s", (double)sample->merit / 1e6);
}

static int by_rail_and_merit(const void *first, const void *second)
{
	const struct sample *a = first, *b = second;

	if (a->port->verdict.rail != b->port->verdict.rail)
		return a->port->verdict.rail - b->port->verdict.rail;
	return (a->merit > b->merit) - (a->merit < b->merit);
}

static void report_if_slow(struct cluster *cluster, struct cluster_port *port,
			   const struct sample *median, size_t count)
{
	struct finding finding;
	size_t links = 0;

	for (size_t i = 0; i < port->link_count; i++) {
		const struct cluster_link *link = port->links[i];

		links += !link->fault && link->bytes_per_s[0] &&
			 !link_other_end(link, port)->verdict.slow;
	}
	/* Later rounds have less traffic, so a port that was not in one may only seem slow. */
	if (!port->verdict.slow || links < SLOW_LINKS_MIN || !port_was_tested_again(port) ||
	    port->verdict.guilty || port->verdict.causes & CAUSE_BIT(CAUSE_SLOW_PORT))
		return;
	finding =
		finding_new(CAUSE_SLOW_PORT, SEVERITY_WARNING, port->host->name,
			    "the bandwidth of %s was at most %.1f MB/s in %zu tests against faster "
			    "ports, but the median of the %zu hosts with this rail is %s",
			    port->name.text, (double)port->verdict.bytes_per_s / 1e6, links, count,
			    median->text);
	finding.advice = "Look for other traffic on the port, a rate limit, PFC pauses, or a PCIe "
			 "switch that is shared or downgraded.";
	verdict_add(cluster, port, finding, PORT_SLOW, HOST_FAULTY);
}

int report_slow_ports(struct cluster *cluster)
{
	struct sample *samples = samples_new(cluster);
	size_t count;

	if (!samples)
		return -ENOMEM;
	count = take_samples(cluster, samples, read_early_bandwidth);
	qsort(samples, count, sizeof(*samples), by_rail_and_merit);
	for (size_t first = 0, end = 0; first < count; first = end) {
		const struct sample *median;

		while (end < count &&
		       samples[end].port->verdict.rail == samples[first].port->verdict.rail)
			end++;
		median = &samples[(first + end - 1) / 2];
		for (size_t i = first; i < end && end - first >= BANDWIDTH_SAMPLES_MIN; i++)
			samples[i].port->verdict.slow =
				(int64_t)samples[i].port->verdict.bytes_per_s * SLOW_FACTOR <
				median->merit;
		for (size_t i = first; i < end; i++)
			report_if_slow(cluster, samples[i].port, median, end - first);
	}
	free(samples);
	return 0;
}
