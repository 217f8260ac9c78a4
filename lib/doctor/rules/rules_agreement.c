/*
 * Rules on what two endpoints must have in common: MTU, RoCE version or partition, and ideally
 * their rate.
 */
#include <stdio.h>

#include "lib/doctor/rules/rules.h"

#define PKEY_FULL 0x8000
#define PKEY_BASE 0x7fff

static void check_mtu(const struct pairing *pairing, struct findings *findings)
{
	int big = pairing->ends[1]->mtu > pairing->ends[0]->mtu;
	const struct endpoint *larger = pairing->ends[big], *smaller = pairing->ends[!big];
	struct finding finding;

	if (!smaller->mtu || smaller->mtu == larger->mtu)
		return;
	/* On InfiniBand the subnet manager gives the CM a path MTU that fits both. */
	finding = finding_new(
		CAUSE_MTU_MISMATCH, pairing_is_roce(pairing) ? SEVERITY_ERROR : SEVERITY_WARNING,
		pairing->hosts[big]->label,
		"%s has an RDMA MTU of %u, but %s has %u, so large messages can fail or hang",
		pairing_name(pairing, big).text, larger->mtu, pairing_name(pairing, !big).text,
		smaller->mtu);
	/* Lowering the larger MTU is safe, whatever the switches carry. */
	if (pairing_is_roce(pairing) && smaller->interface->mtu < larger->interface->mtu)
		finding_set_command(&finding, "ip link set dev %s mtu %u", larger->interface->name,
				    smaller->interface->mtu);
	findings_add(findings, finding,
		     "Give both ends the same MTU: the larger only if every switch carries it. Or "
		     "make both programs use the smaller path MTU.");
}

static void check_version(struct pairing *pairing, struct findings *findings)
{
	const struct endpoint *a = pairing->ends[0], *b = pairing->ends[1];
	bool v2 = a->v2 && b->v2, v1 = a->v1 && b->v1;
	int old = !!a->v2; /* a side that lacks v2, if one does */

	pairing->gids[0] = v1 && !v2 ? a->v1 : endpoint_gid(a);
	pairing->gids[1] = v1 && !v2 ? b->v1 : endpoint_gid(b);
	if (v2 || !pairing_is_roce(pairing) || (v1 && !pairing->routed && !a->v2 && !b->v2))
		return;
	findings_add(
		findings,
		finding_new(CAUSE_ROCE_VERSION_MISMATCH,
			    v1 && !pairing->routed ? SEVERITY_WARNING : SEVERITY_ERROR,
			    pairing->hosts[old]->label, "%s has only RoCE v1 GIDs, and %s %s",
			    pairing_name(pairing, old).text, pairing_name(pairing, !old).text,
			    !v1		      ? "has only RoCE v2"
			    : pairing->routed ? "is behind a router, which v1 cannot cross"
					      : "prefers RoCE v2"),
		"Enable RoCE v2 on this adapter. Within one subnet, if both ends have v1, both "
		"programs can use a v1 GID index instead.");
}

static struct short_text pkeys_of(const struct fact_port *port)
{
	struct short_text list = { "none" };

	for (size_t i = 0, used = 0; i < port->pkey_count && used + 8 < sizeof(list.text); i++)
		used += snprintf(list.text + used, sizeof(list.text) - used,
				 i ? " 0x%04x" : "0x%04x", port->pkeys[i].key);
	return list;
}

/* Two limited members of a partition cannot talk to each other. */
static bool find_partition(struct pairing *pairing)
{
	const struct fact_port *a = pairing->ends[0]->port, *b = pairing->ends[1]->port;

	for (const struct fact_pkey *x = a->pkeys; x < a->pkeys + a->pkey_count; x++)
		for (const struct fact_pkey *y = b->pkeys; y < b->pkeys + b->pkey_count; y++)
			if (!((x->key ^ y->key) & PKEY_BASE) && ((x->key | y->key) & PKEY_FULL)) {
				pairing->pkey_indexes[0] = x->index;
				pairing->pkey_indexes[1] = y->index;
				return true;
			}
	return false;
}

static void check_partition(struct pairing *pairing, struct findings *findings)
{
	const uint32_t *indexes = pairing->pkey_indexes;

	if (pairing_is_roce(pairing) || facts_gap(pairing->hosts[0]->facts, PART_DEVICES) ||
	    facts_gap(pairing->hosts[1]->facts, PART_DEVICES))
		return;
	if (!find_partition(pairing))
		findings_add(
			findings,
			finding_new(CAUSE_PKEY_MISMATCH, SEVERITY_ERROR, pairing->hosts[0]->label,
				    "%s (P_Keys: %s) and %s (P_Keys: %s) share no partition in "
				    "which one is a full member",
				    pairing_name(pairing, 0).text,
				    pkeys_of(pairing->ends[0]->port).text,
				    pairing_name(pairing, 1).text,
				    pkeys_of(pairing->ends[1]->port).text),
			"Have the subnet manager put both ports in one partition, at least one "
			"as a full member (partitions.conf for opensm).");
	else if (indexes[0] || indexes[1])
		findings_add(findings,
			     finding_new(CAUSE_PKEY_MISMATCH, SEVERITY_WARNING,
					 pairing->hosts[!indexes[0]]->label,
					 "programs use P_Key index 0 by default, but the shared "
					 "partition has index %u at %s and %u at %s",
					 indexes[0], pairing_name(pairing, 0).text, indexes[1],
					 pairing_name(pairing, 1).text),
			     "Give each program its host's index: --pkey_index for perftest, "
			     "NCCL_IB_PKEY for NCCL.");
}

static void check_rate(const struct pairing *pairing, struct findings *findings)
{
	const uint32_t rates[] = { pairing->ends[0]->port->rate_mbps,
				   pairing->ends[1]->port->rate_mbps };
	int slow = rates[1] < rates[0];

	if (!rates[slow] || rates[0] == rates[1])
		return;
	/* InfiniBand's flow control slows the faster end. Ethernet without PFC drops packets. */
	findings_add(findings,
		     finding_new(CAUSE_PACKET_LOSS,
				 pairing_is_roce(pairing) ? SEVERITY_WARNING : SEVERITY_INFO,
				 pairing->hosts[slow]->label,
				 "%s runs at %g Gb/s, but %s sends at %g",
				 pairing_name(pairing, slow).text, rates[slow] / 1000.0,
				 pairing_name(pairing, !slow).text, rates[!slow] / 1000.0),
		     "If the port should be faster, check its cable and the switch's speed. "
		     "Otherwise RoCE needs PFC or ECN, or the switch drops the excess.");
}

void check_agreement(struct pairing *pairing, struct findings *findings)
{
	check_version(pairing, findings);
	check_partition(pairing, findings);
}

void check_capacity(const struct pairing *pairing, struct findings *findings)
{
	check_mtu(pairing, findings);
	check_rate(pairing, findings);
}
