/* What the files of this folder share. */
#pragma once

#include "lib/doctor/cluster/cluster.h"

#define CAUSE_BIT(cause) (UINT64_C(1) << (cause))
#define HOST_NAMES_SIZE 160

struct contact_words {
	const char *text, *advice;
};

/* contacts.c: why a host's daemon took no part. */
struct contact_words cluster_contact_words(enum contact contact);

/* rail_groups.c gives each port its rail, and reports the ports that a host lacks. */
void group_rails(struct cluster *cluster);
void report_missing_ports(struct cluster *cluster);
/* Whether it cannot be used, and the other hosts show that it is no spare. */
bool port_is_missed(const struct cluster *cluster, const struct cluster_port *port);
/* Returns the host's port on that rail, or NULL. */
struct cluster_port *host_port_on(struct cluster_host *host, int rail);

/* odd_ports.c. Both return 0 or -ENOMEM. */
int report_odd_settings(struct cluster *cluster);
int report_slow_ports(struct cluster *cluster);

/* rounds.c */
bool port_was_tested_again(const struct cluster_port *port);

/* blame.c */
void blame_ports(struct cluster *cluster);
struct cluster_port *link_other_end(const struct cluster_link *link,
				    const struct cluster_port *port);
/* Returns the latest link between the same two ports, which may be this one. */
const struct cluster_link *link_latest(const struct cluster_link *link);

/*
 * verdict.c adds a finding on the port, and raises its result and its host's to these. A warning
 * that a job can run with takes HOST_OK. It explains no failure, so the links must convict its
 * port.
 */
void verdict_add(struct cluster *cluster, struct cluster_port *port, struct finding finding,
		 enum port_result result, enum host_result host_result);
/* The result of a port that is guilty of this finding. */
enum port_result result_of_fault(const struct finding *fault);
