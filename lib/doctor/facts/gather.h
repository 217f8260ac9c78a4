/*
 * Gathers this host's facts from sysfs, procfs, netlink, verbs and the CM. Gathering starts no
 * process, sends no packet, loads no module and waits only for the kernel. A part that cannot be
 * read is recorded as a gap (struct fact_gap), and the rest is still gathered.
 */
#pragma once

#include "lib/doctor/facts/facts.h"

/* Returns 0 or -ENOMEM. The caller frees *out. */
int facts_gather(struct facts **out);

/*
 * Reads the counters again and records how far each has risen. `watched` is the time since
 * gathering.
 */
void facts_recount(struct facts *facts, usec_t watched);
/*
 * Also reads the network tables again, because probes add neighbour entries. If there are too many
 * of those, the peer's are kept first.
 */
void facts_refresh(struct facts *facts, usec_t watched, const struct peer_addresses *peer);
/* Reads one port's counters again. Each rise is measured from the previous reading. */
void port_recount(struct fact_port *port);
/*
 * Reads the sequence-error and RNR counters of a port of which only `device` and `number` are set.
 */
void port_init_loss_counters(struct fact_port *port);
