/*
 * The sources that gather.c calls. `root` is put before every path: it is "" except in tests, which
 * supply a fake sysfs tree.
 */
#pragma once

#include "lib/doctor/facts/facts.h"

void gather_host(struct facts *facts, const char *root);
void gather_devices(struct facts *facts, const char *root);
/* These need the ports from gather_devices(). */
void gather_counters(struct facts *facts, const char *root);
void gather_counters_again(struct facts *facts, const char *root, usec_t watched);
void gather_port_counters(struct fact_port *port, const char *root, bool loss_only);
void gather_port_counters_again(struct fact_port *port, const char *root);
void gather_verbs(struct facts *facts);
void gather_gsi(struct facts *facts);
/* `peer` may be NULL. */
void gather_network(struct facts *facts, const struct peer_addresses *peer);
/* gather_network() calls this, with the permanent entries that it saw of IPv4 and of IPv6. */
void gather_neighbour_tables(struct facts *facts, const uint32_t exempt[2]);
/* This needs the results of gather_verbs(). */
void gather_traffic_classes(struct facts *facts);
/*
 * Forgets the interfaces and GIDs that sysfs shows of other network namespaces. This needs the
 * results of gather_network().
 */
void gather_namespace(struct facts *facts);
/* The same for one port, whose own interface is known to be in another namespace. */
void port_forget_other_namespaces(struct fact_port *port, const struct facts *facts);
/* This needs the interfaces from gather_network(). */
void gather_interface_settings(struct facts *facts, const char *root);
