/*
 * The rules are pure functions from facts and probe results to findings. diagnosis.c calls them,
 * and each rules_*.c file holds those on one subject.
 *
 * An error means that RDMA fails there. A warning means that some programs will fail or be slow.
 * Info is worth knowing, but can appear on a healthy host.
 */
#pragma once

#include "lib/doctor/rules/pairing.h"

#define ARP_COMMAND "sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2"
#define ARP_ADVICE                                                                                 \
	"Set arp_ignore=1 and arp_announce=2, and keep them in /etc/sysctl.d; then flush the "     \
	"peers' neighbour tables. A subnet for each interface also cures it."
#define NOT_SENT_ADVICE                                                                            \
	"Look on that host for an output rule in nft list ruleset, for drops in tc -s qdisc, and " \
	"for a small mtu in ip route get."
#define ON_FRONT_END "; this concerns the front-end NIC, and not the rails"
#define LOSS_ADVICE                                                                                \
	"Set up PFC or ECN on the hosts and switches, and send in the traffic class that they cover."

void check_devices(const struct host_view *host, struct findings *findings);
void check_ports(const struct host_view *host, struct findings *findings);
void check_subnets(const struct host_view *host, struct findings *findings);
void check_classes(const struct host_view *host, struct findings *findings);
void check_neighbour_tables(const struct host_view *host, struct findings *findings);
void check_process(const struct host_view *host, struct findings *findings);
void check_counters(const struct host_view *host, struct findings *findings);

void report_cm_stuck(const struct host_view *host, const struct fact_port *port,
		     struct findings *findings);

/*
 * Checks that the endpoints share a RoCE version or a partition, and fills in their GIDs and
 * P_Keys.
 */
void check_agreement(struct pairing *pairing, struct findings *findings);
/* Checks that they have the same MTU and rate. */
void check_capacity(const struct pairing *pairing, struct findings *findings);
void check_class_agreement(const struct pairing *pairing, struct findings *findings);
void finding_set_class_command(struct finding *finding, const char *device, uint32_t port,
			       uint32_t traffic_class);
/* Checks the route and the neighbour entry from `side`, 0 or 1, to the other side. */
void check_delivery(const struct pairing *pairing, int side, struct findings *findings);
/* For a pair that carried nothing, checks that neither end ignores the other's ARP requests. */
void check_arp_answers(const struct pairing *pairing, struct findings *findings);
/* Checks only that the neighbour entry, if there is one, has the other port's hardware address. */
void check_hardware_address(const struct pairing *pairing, int side, struct findings *findings);

/*
 * Explains failed probes. `blocked` means that an earlier finding already says why nothing passes.
 */
void check_probes(const struct pairing *pairing, bool blocked, struct findings *findings);
/* Returns false after reporting that the probes failed only because of their traffic class. */
bool check_class_passes(const struct pairing *pairing, struct findings *findings);
void check_transfers(const struct pairing *pairing, struct findings *findings);
/* Reports on the contact with the other daemon, and on the CM ping if there was none. */
void check_contact(const struct host_view *host, const struct host_view *peer,
		   const struct probe_run *run, struct findings *findings);

/* Whether `other` answers ARP requests for an address that is not its own. */
bool answers_arp_for_others(const struct fact_interface *other);
