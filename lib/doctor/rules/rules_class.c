/*
 * Rules on the traffic class. Switches keep only some classes lossless, and the CM gives a
 * connection its dialler's default_roce_tos. The two low bits are ECN's, and choose no queue.
 */
#include "lib/doctor/rules/rules.h"

#define DSCP(traffic_class) ((traffic_class) >> 2)
#define CLASS_ADVICE                                                                                \
	"Give every rail the default_roce_tos of the class that the switches keep lossless. It is " \
	"lost when the driver is reloaded, so set it at each boot."

static bool classes_differ(const struct fact_port *a, const struct fact_port *b)
{
	return a->traffic_class.known && b->traffic_class.known &&
	       DSCP(a->traffic_class.value) != DSCP(b->traffic_class.value);
}

/* This is only info: one host cannot tell a rail from a storage or front-end port of equal rate. */
void check_classes(const struct host_view *host, struct findings *findings)
{
	for (size_t i = 0; i < host->end_count; i++)
		for (size_t k = 0; k < i; k++) {
			const struct fact_port *a = host->ends[k].port, *b = host->ends[i].port;

			if (a->rate_mbps != b->rate_mbps || !classes_differ(a, b))
				continue;
			findings_add(
				findings,
				finding_new(
					CAUSE_TRAFFIC_CLASS_MISMATCH, SEVERITY_INFO, host->label,
					"the default traffic class is %u on %s and %u on %s, which is "
					"right only if they are on different fabrics",
					a->traffic_class.value, port_name(a).text,
					b->traffic_class.value, port_name(b).text),
				CLASS_ADVICE);
			return;
		}
}

void finding_set_class_command(struct finding *finding, const char *device, uint32_t port,
			       uint32_t traffic_class)
{
	finding_set_command(finding,
			    "mkdir -p /sys/kernel/config/rdma_cm/%s && echo %u | tee "
			    "/sys/kernel/config/rdma_cm/%s/ports/%u/default_roce_tos",
			    device, traffic_class, device, port);
}

void check_class_agreement(const struct pairing *pairing, struct findings *findings)
{
	const struct fact_port *ports[] = { pairing->ends[0]->port, pairing->ends[1]->port };
	int low = ports[1]->traffic_class.value < ports[0]->traffic_class.value;
	uint32_t lower = ports[low]->traffic_class.value, higher = ports[!low]->traffic_class.value;
	struct finding finding;

	if (!classes_differ(ports[0], ports[1]))
		return;
	finding = finding_new(
		CAUSE_TRAFFIC_CLASS_MISMATCH, SEVERITY_WARNING, pairing->hosts[low]->label,
		"the default traffic class of %s is %u (DSCP %u), but that of %s is %u "
		"(DSCP %u), so a connection's class depends on which host dials",
		pairing_name(pairing, low).text, lower, DSCP(lower),
		pairing_name(pairing, !low).text, higher, DSCP(higher));
	/* 0 is what a port has until it is set. Of two other classes, either may be the right one.
	 */
	if (!lower)
		finding_set_class_command(&finding, ports[low]->device, ports[low]->number, higher);
	findings_add(findings, finding, CLASS_ADVICE);
}

bool check_class_passes(const struct pairing *pairing, struct findings *findings)
{
	uint32_t lost = pair_lost_class(pairing->result);

	if (!lost || !pair_passes(pairing->control))
		return true;
	findings_add(
		findings,
		finding_new(
			CAUSE_RDMA_FILTERED, SEVERITY_ERROR, pairing->hosts[0]->label,
			"RDMA packets in traffic class %u (DSCP %u) are dropped between %s and %s, "
			"while those in class 0 pass",
			lost, DSCP(lost), pairing_name(pairing, 0).text,
			pairing_name(pairing, 1).text),
		"Check that every switch has a queue for that DSCP, and that PFC does not hold it "
		"paused. If the class is wrong, correct default_roce_tos, or traffic_class in "
		"rdmad.conf.");
	return false;
}
