/*
 * Rules that explain a failed probe. A WRITE needs both directions, because its ACK has to come
 * back. The receiver reports whether the WRITE arrived, and that shows which direction is broken.
 */
#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "lib/doctor/rules/rules.h"

#define FILTER_ADVICE                                                                              \
	"Allow UDP port 4791 in both directions. Hardware RoCE bypasses the hosts' firewalls, so " \
	"look at the switches and security groups; for Soft-RoCE, see nft list ruleset."
#define SEE_DMESG "Look for the driver's errors in dmesg on both hosts."

static const struct probe_result *probe_from(const struct pairing *pairing, int side)
{
	return direction_probe(&pairing->result->directions[side]);
}

static const char *label_of(const struct pairing *pairing, int side)
{
	return pairing->hosts[side]->label;
}

static void report_no_route(const struct pairing *pairing, int side, int error,
			    struct findings *findings)
{
	struct address_text to = address_format(&pairing->ends[!side]->address->address);

	if (error == ETIMEDOUT || error == EHOSTUNREACH)
		findings_add(findings,
			     finding_new(CAUSE_NEIGHBOUR_UNREACHABLE, SEVERITY_ERROR,
					 label_of(pairing, side),
					 "%s asked for the hardware address of %s%s and got no "
					 "answer, although %s is active",
					 pairing_name(pairing, side).text,
					 pairing->routed ? "the gateway to " : "", to.text,
					 pairing_name(pairing, !side).text),
			     "Check that the two ports are cabled to one network and one VLAN. If "
			     "two ports of a host fail so, their cables may be swapped.");
	else
		findings_add(
			findings,
			finding_new(CAUSE_WRONG_DEVICE, SEVERITY_ERROR, label_of(pairing, side),
				    "the RDMA CM finds no route from %s to %s: %s",
				    pairing_name(pairing, side).text, to.text, strerror(error)),
			"See which interface ip route get names for that address, and add a "
			"route through the port's own.");
}

static void report_no_qp(const struct pairing *pairing, int side, int error,
			 struct findings *findings)
{
	bool locked = error == ENOMEM || error == EPERM;

	findings_add(findings,
		     finding_new(locked ? CAUSE_MEMLOCK : CAUSE_UNKNOWN, SEVERITY_ERROR,
				 label_of(pairing, side), "rdmad could not set up a QP on %s: %s",
				 pairing_name(pairing, side).text, strerror(error)),
		     locked ? "Raise rdmad's limit on locked memory: LimitMEMLOCK= in its unit."
			    : SEE_DMESG);
}

static void report_nothing_passes(const struct pairing *pairing, struct findings *findings)
{
	const bool arrives[] = { probe_from(pairing, 0)->arrived, probe_from(pairing, 1)->arrived };
	int receiver = arrives[1]; /* the side that receives nothing, if only one does */

	if (arrives[0] != arrives[1] && pairing_is_roce(pairing))
		findings_add(findings,
			     finding_new(CAUSE_RDMA_FILTERED, SEVERITY_ERROR,
					 label_of(pairing, receiver),
					 "RDMA packets from %s to %s are dropped: %s received none "
					 "of the probes, while %s received those sent to it",
					 label_of(pairing, !receiver), label_of(pairing, receiver),
					 pairing_name(pairing, receiver).text,
					 pairing_name(pairing, !receiver).text),
			     FILTER_ADVICE);
	else if (arrives[0] && arrives[1])
		findings_add(
			findings,
			finding_new(CAUSE_PACKET_LOSS, SEVERITY_ERROR, label_of(pairing, 0),
				    "small probes arrive each way between %s and %s, but their "
				    "acknowledgements do not",
				    pairing_name(pairing, 0).text, pairing_name(pairing, 1).text),
			LOSS_ADVICE);
	else if (pairing->result->tcp != TCP_SILENT && pairing_is_roce(pairing))
		findings_add(findings,
			     finding_new(CAUSE_RDMA_FILTERED, SEVERITY_ERROR, label_of(pairing, 0),
					 "RDMA packets are dropped in both directions between %s "
					 "and %s, while TCP passes between the same addresses",
					 pairing_name(pairing, 0).text,
					 pairing_name(pairing, 1).text),
			     FILTER_ADVICE);
	else
		findings_add(findings,
			     finding_new(CAUSE_UNKNOWN, SEVERITY_ERROR, label_of(pairing, 0),
					 "no probe is acknowledged between %s and %s, "
					 "and TCP %s; both ports are active",
					 pairing_name(pairing, 0).text,
					 pairing_name(pairing, 1).text,
					 pairing->result->tcp ? "passes" : "does not pass either"),
			     "Look at what lies between the ports: switches, VLANs, and firewalls "
			     "that drop everything.");
}

/* Each host gets the finding, because lowering the MTU of one alone would be a mismatch. */
static void report_black_hole(const struct pairing *pairing, int side, struct findings *findings)
{
	const struct probe_result *probe = probe_from(pairing, side);
	const struct probe_result *other = probe_from(pairing, !side);
	uint32_t safe = other->passed ? MIN(probe->passed, other->passed) : probe->passed;

	for (int host = 0; host < 2; host++) {
		struct finding finding = finding_new(
			CAUSE_MTU_BLACKHOLE, SEVERITY_ERROR, label_of(pairing, host),
			"from %s to %s a packet of %u bytes passes and one of %u does not, "
			"although both ports allow %u; the other way, %s",
			pairing_name(pairing, side).text, pairing_name(pairing, !side).text,
			probe->passed, probe->failed, probe->mtu,
			other->outcome == OUTCOME_PASSED ? "all sizes pass"
							 : "large ones are lost too");

		if (pairing_is_roce(pairing) && safe >= 1024)
			finding_set_command(&finding, "ip link set dev %s mtu %u",
					    pairing->ends[host]->interface->name,
					    safe < 2048 ? 1500 : 2200);
		findings_add(findings, finding,
			     "Lower the MTU on both hosts, or better, raise it on every switch and "
			     "router between them.");
	}
}

/* Whether a WRITE that fits in one packet did not arrive, after smaller ones had. */
static bool shows_black_hole(const struct probe_result *probe)
{
	return probe->passed && probe->failed <= probe->mtu && probe->arrived < probe->failed;
}

/*
 * A flush as a QP's first error is how Soft-RoCE reports a packet that its own host dropped. After
 * a router has answered a large packet with ICMP, the host drops the next one of that size.
 */
static bool was_not_sent(const struct pairing *pairing, int side, const struct probe_result *probe)
{
	return probe->outcome == OUTCOME_FAILED && probe->code == IBV_WC_WR_FLUSH_ERR &&
	       !strcmp(pairing->ends[side]->port->driver, "rxe");
}

static void report_not_sent(const struct pairing *pairing, int side,
			    const struct probe_result *probe, struct findings *findings)
{
	if (probe == probe_from(pairing, side) && shows_black_hole(probe))
		report_black_hole(pairing, side, findings);
	else
		findings_add(findings,
			     finding_new(CAUSE_TRANSMIT_DROP, SEVERITY_ERROR,
					 label_of(pairing, side),
					 "a WRITE of %u bytes from %s to %s was flushed with no "
					 "other error, so the sending host dropped its packet",
					 probe->failed, pairing_name(pairing, side).text,
					 pairing_name(pairing, !side).text),
			     NOT_SENT_ADVICE);
}

static void report_lost(const struct pairing *pairing, int side, const struct probe_result *probe,
			struct findings *findings)
{
	/* A host that drops what it sends drops its ACKs too, and has its own finding. */
	if (!probe->passed && was_not_sent(pairing, !side, probe_from(pairing, !side)) &&
	    !probe_from(pairing, !side)->passed)
		return;
	if (probe == probe_from(pairing, side) && !probe->passed &&
	    !probe_from(pairing, !side)->passed)
		report_nothing_passes(pairing, findings);
	else if (probe == probe_from(pairing, side) && shows_black_hole(probe))
		report_black_hole(pairing, side, findings);
	else
		findings_add(findings,
			     finding_new(CAUSE_PACKET_LOSS, SEVERITY_ERROR, label_of(pairing, side),
					 "a WRITE from %s to %s was never acknowledged, although "
					 "other probes between them were",
					 pairing_name(pairing, side).text,
					 pairing_name(pairing, !side).text),
			     "Look for one bad link in a bond or among ECMP routes. " LOSS_ADVICE);
}

static void report_cm_silent(const struct pairing *pairing, struct findings *findings)
{
	bool seen = false, direct = pairing_is_roce(pairing);

	for (int side = 0; side < 2; side++)
		if (pairing->ends[side]->port->gsi == GSI_FAILED) {
			report_cm_stuck(pairing->hosts[side], pairing->ends[side]->port, findings);
			seen = true;
		}
	if (!seen)
		findings_add(findings,
			     finding_new(direct ? CAUSE_CM_STUCK : CAUSE_UNKNOWN, SEVERITY_ERROR,
					 label_of(pairing, 0),
					 "the RDMA CM gets no answer between %s and %s%s",
					 pairing_name(pairing, 0).text,
					 pairing_name(pairing, 1).text,
					 direct ? ", although QPs that are connected directly work"
						: ""),
			     "Look for a GSI QP in ERR with rdma resource show qp on both hosts, "
			     "and reload that device's driver.");
}

/* The kernel rejects a CM request that arrives on an interface with no route to its sender. */
static void report_no_route_back(const struct pairing *pairing, int side, struct findings *findings)
{
	findings_add(
		findings,
		finding_new(CAUSE_WRONG_DEVICE, SEVERITY_ERROR, label_of(pairing, !side),
			    "%s rejects CM requests from %s, and has no route back to it",
			    pairing_name(pairing, !side).text, pairing_name(pairing, side).text),
		"If they are on one rail, add a route through that interface. If they are not, "
		"check the pair setting in rdmad.conf.");
}

static void check_probe(const struct pairing *pairing, int side, const struct probe_result *probe,
			struct findings *findings)
{
	if (probe->outcome == OUTCOME_CM_REJECTED && pairing->routed &&
	    !pairing_may_have_route(pairing, !side)) {
		report_no_route_back(pairing, side, findings);
		return;
	}
	if (was_not_sent(pairing, side, probe)) {
		report_not_sent(pairing, side, probe, findings);
		return;
	}
	switch (probe->outcome) {
	case OUTCOME_NO_ROUTE:
		report_no_route(pairing, side ^ probe->at_receiver, probe->code, findings);
		break;
	case OUTCOME_NO_QP:
		report_no_qp(pairing, side ^ probe->at_receiver, probe->code, findings);
		break;
	case OUTCOME_CM_SILENT:
		report_cm_silent(pairing, findings);
		break;
	case OUTCOME_LOST:
		report_lost(pairing, side, probe, findings);
		break;
	case OUTCOME_CM_REJECTED:
	case OUTCOME_FAILED:
		findings_add(findings,
			     finding_new(CAUSE_UNKNOWN, SEVERITY_ERROR, label_of(pairing, side),
					 "a probe from %s to %s ended with %s %u",
					 pairing_name(pairing, side).text,
					 pairing_name(pairing, !side).text,
					 probe->outcome == OUTCOME_FAILED ? "status" : "CM reject",
					 probe->code),
			     "rdmactl explain decodes the number. " SEE_DMESG);
		break;
	default:
		break;
	}
}

static void check_empty_write(const struct pairing *pairing, int side, struct findings *findings)
{
	if (direction_drops_empty_writes(&pairing->result->directions[side]))
		findings_add(
			findings,
			finding_new(
				CAUSE_RDMA_FILTERED, SEVERITY_WARNING, label_of(pairing, !side),
				"a WRITE of no bytes from %s to %s failed, while WRITEs with data "
				"pass; programs that send empty WRITEs, as keepalives often are, "
				"will fail",
				pairing_name(pairing, side).text,
				pairing_name(pairing, !side).text),
			"Look for a filter or a virtual network that drops empty RDMA packets. Until "
			"it is fixed, programs must send at least one byte.");
}

void check_probes(const struct pairing *pairing, bool blocked, struct findings *findings)
{
	const struct direction_result *directions = pairing->result->directions;
	/* The CM does not negotiate the MTU, so its QPs show a mismatch in several ways. */
	bool mismatched = pairing->ends[0]->mtu != pairing->ends[1]->mtu;

	if (!check_class_passes(pairing, findings))
		return;
	for (int side = 0; side < 2; side++) {
		const struct probe_result *probe = probe_from(pairing, side);
		const struct probe_result *cm = &directions[side].probes[VIA_CM];

		check_empty_write(pairing, side, findings);
		if (probe->passed || !blocked)
			check_probe(pairing, side, probe, findings);
		if (cm == probe || !probe->passed)
			continue;
		if (cm->outcome == OUTCOME_CM_SILENT
			    ? !blocked
			    : direction_passes(&directions[side]) && !mismatched)
			check_probe(pairing, side, cm, findings);
	}
}
