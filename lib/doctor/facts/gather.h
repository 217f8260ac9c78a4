/*
 * Gathers this host's facts from sysfs, procfs, netlink and verbs. It starts no process, sends no
 * packet, loads no module and never sleeps. What it cannot read becomes a gap, not a failure.
 */
#pragma once

#include "lib/doctor/facts/facts.h"

/* Returns 0 or -ENOMEM. The caller frees *out. */
int facts_gather(struct facts **out);

/* Reads the counters again, and notes how far each has risen in the `watched` since gathering. */
void facts_recount(struct facts *facts, usec_t watched);
/* The same, and the network's tables afresh: probes fill in the neighbours. */
void facts_refresh(struct facts *facts, usec_t watched);
/* One port's counters. Each rise is that since the last call, or since gathering. */
void port_recount(struct fact_port *port);
/* Gives a port that has only a name and a number the counters that loss is judged by. */
void port_init_loss_counters(struct fact_port *port);
