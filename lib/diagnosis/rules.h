/*
 * The rules: pure functions from facts to findings. An error means that RDMA fails there, a warning
 * that some programs will, and info is worth knowing on a host that may be perfectly well.
 */
#pragma once

#include "lib/diagnosis/patient.h"

#define ARP_COMMAND "sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2"
#define ARP_ADVICE                                                                                 \
	"Set arp_ignore=1 and arp_announce=2, and keep them in /etc/sysctl.d; then flush the "     \
	"peers' neighbour tables. A subnet for each interface also cures it."

/* Two ends that should reach each other, and what a program would have to choose at each. */
struct pairing {
	const struct patient *hosts[2];
	const struct endpoint *ends[2];
	bool routed;
	const struct fact_gid *gids[2];
	uint32_t pkey_indexes[2];
};

void check_devices(const struct patient *patient, struct findings *findings);
void check_ports(const struct patient *patient, struct findings *findings);
void check_subnets(const struct patient *patient, struct findings *findings);
void check_process(const struct patient *patient, struct findings *findings);
void check_counters(const struct patient *patient, struct findings *findings);

/* Whether the ends agree. It fills in the GIDs and P_Keys. */
void check_agreement(struct pairing *pairing, struct findings *findings);
/* Whether packets from that side, 0 or 1, find the other. */
void check_delivery(const struct pairing *pairing, int side, struct findings *findings);

/* Whether `other` answers ARP requests for an address that is not its own. */
bool answers_for_others(const struct fact_interface *other);
