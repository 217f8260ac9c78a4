/*
 * Which interfaces of two hosts are on one link, whatever their subnets. Ports whose cables are
 * swapped cannot be probed against the ports that they do reach, unless these share a subnet.
 *
 * A link test dials the other interface's IPv6 link-local address, for which no other interface
 * answers. Where none is answered, as without IPv6, the neighbour entries are the evidence.
 */
#pragma once

#include "lib/doctor/rules/pairing.h"

/*
 * Lists the run's link tests: each pair of counterparts in one subnet that carried nothing, and
 * then each of their ends with the other host's other interfaces. Returns how many are of the
 * first kind.
 */
size_t cabling_plan_tests(struct probe_run *run, const struct rail_layout *layout);

/* `run` may be NULL. `ends` has an endpoint of each host, with an address. */
bool cabling_joins(const struct host_view hosts[2], const struct probe_run *run,
		   const struct endpoint *const ends[2]);
/* Whether a link test was answered, so that cabling_joins() does not depend on ARP. */
bool cabling_is_tested(const struct probe_run *run);
