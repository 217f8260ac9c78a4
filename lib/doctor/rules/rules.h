/*
 * The rules: pure functions from facts to findings. An error means that RDMA fails there, a warning
 * that some programs will, and info is worth knowing on a host that may be perfectly well.
 */
#pragma once

#include "lib/doctor/rules/pairing.h"

#define ARP_COMMAND "sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2"
#define ARP_ADVICE                                                                                 \
	"Set arp_ignore=1 and arp_announce=2, and keep them in /etc/sysctl.d; then flush the "     \
	"peers' neighbour tables. A subnet for each interface also cures it."
#define LOSS_ADVICE                                                                                \
	"Set up PFC or ECN on the hosts and switches, and send in the traffic class that they cover."

void check_devices(const struct host_view *host, struct findings *findings);
void check_ports(const struct host_view *host, struct findings *findings);
void check_subnets(const struct host_view *host, struct findings *findings);
void check_process(const struct host_view *host, struct findings *findings);
void check_counters(const struct host_view *host, struct findings *findings);

void report_cm_stuck(const struct host_view *host, const struct fact_port *port,
		     struct findings *findings);

/* Whether the ends speak one language. It fills in the GIDs and P_Keys. */
void check_agreement(struct pairing *pairing, struct findings *findings);
/* Whether they agree on the MTU and the rate. */
void check_capacity(const struct pairing *pairing, struct findings *findings);
/* Whether packets from that side, 0 or 1, find the other. */
void check_delivery(const struct pairing *pairing, int side, struct findings *findings);

/* What the pairing's trial showed. If `blocked`, the facts have said why nothing passes. */
void check_probes(const struct pairing *pairing, bool blocked, struct findings *findings);
void check_transfers(const struct pairing *pairing, struct findings *findings);
/* How the other host was reached, and what is known of it if it was not. */
void check_contact(const struct host_view *host, const struct host_view *peer,
		   const struct probe_run *run, struct findings *findings);

/* Whether `other` answers ARP requests for an address that is not its own. */
bool answers_arp_for_others(const struct fact_interface *other);
