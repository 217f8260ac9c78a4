/* The schema of the facts, in format 1. Each key is the name of its member in facts.h. */
#include "lib/doctor/facts/schema.h"

static const char *const nodes[] = { "usable", "no_module", "missing", "denied", "forbidden" };
static const char *const verbs[] = { "untried", "work", "no_provider", "fail" };
static const char *const transports[] = { "roce", "infiniband", "other" };
static const char *const states[] = { "down", "init", "armed", "active" };
static const char *const gsi_states[] = { "unseen", "fine", "failed" };
static const char *const reaches[] = { "learnt", "permanent", "failed" };
static const char *const parts[] = { "devices", "interfaces", "routes", "neighbours", "gsi" };

static const struct member gid[] = {
	{ NUMBER(fact_gid, index, UINT16_MAX) },
	{ ADDRESS(fact_gid, address) },
	{ FLAG(fact_gid, v2) },
	{ TEXT(fact_gid, interface) },
	{ 0 },
};

static const struct member pkey[] = {
	{ NUMBER(fact_pkey, index, UINT16_MAX) },
	{ NUMBER(fact_pkey, key, UINT16_MAX) },
	{ 0 },
};

static const struct member counter[] = {
	{ TEXT(fact_counter, name) },
	{ NUMBER(fact_counter, total, FACTS_NUMBER_MAX) },
	{ NUMBER(fact_counter, rise, FACTS_NUMBER_MAX) },
	{ 0 },
};

static const struct member port[] = {
	{ TEXT(fact_port, device) },
	{ NUMBER(fact_port, number, UINT16_MAX) },
	{ TEXT(fact_port, driver) },
	{ TEXT(fact_port, interface) },
	{ TEXT(fact_port, node) },
	{ CHOICE(fact_port, node_access, nodes) },
	{ CHOICE(fact_port, verbs, verbs) },
	{ CHOICE(fact_port, transport, transports) },
	{ CHOICE(fact_port, state, states) },
	{ TEXT(fact_port, physical_state) },
	{ CHOICE(fact_port, gsi, gsi_states) },
	{ NUMBER(fact_port, active_mtu, 4096) },
	{ NUMBER(fact_port, rate_mbps, UINT32_MAX) },
	{ NUMBER(fact_port, sm_lid, UINT32_MAX) },
	{ OPTIONAL_NUMBER(fact_port, traffic_class, UINT8_MAX) },
	{ TEXT(fact_port, firmware), .added = true },
	{ NUMBER(fact_port, pcie_mts, UINT32_MAX), .added = true },
	{ NUMBER(fact_port, pcie_lanes, UINT8_MAX), .added = true },
	{ LIST(fact_port, gids, gid) },
	{ LIST(fact_port, pkeys, pkey) },
	{ LIST(fact_port, counters, counter) },
	{ 0 },
};

static const struct member interface[] = {
	{ TEXT(fact_interface, name) },
	{ NUMBER(fact_interface, index, UINT32_MAX) },
	{ NUMBER(fact_interface, parent, UINT32_MAX) },
	{ NUMBER(fact_interface, master, UINT32_MAX) },
	{ TEXT(fact_interface, driver) },
	{ TEXT(fact_interface, hardware) },
	{ NUMBER(fact_interface, mtu, UINT32_MAX) },
	{ FLAG(fact_interface, up) },
	{ FLAG(fact_interface, carrier) },
	{ FLAG(fact_interface, arp) },
	{ NUMBER(fact_interface, arp_ignore, UINT32_MAX) },
	{ NUMBER(fact_interface, arp_announce, UINT32_MAX) },
	{ NUMBER(fact_interface, arp_filter, UINT32_MAX) },
	{ NUMBER(fact_interface, rp_filter, UINT32_MAX) },
	{ NUMBER(fact_interface, vrf_table, UINT32_MAX), .added = true },
	{ 0 },
};

static const struct member address[] = {
	{ ADDRESS(fact_address, address) },
	{ NUMBER(fact_address, prefix, 128) },
	{ NUMBER(fact_address, interface, UINT32_MAX) },
	{ 0 },
};

static const struct member route[] = {
	{ ADDRESS(fact_route, to) },
	{ NUMBER(fact_route, prefix, 128) },
	{ ADDRESS(fact_route, gateway) },
	{ NUMBER(fact_route, interface, UINT32_MAX) },
	{ NUMBER(fact_route, table, UINT32_MAX) },
	{ NUMBER(fact_route, metric, UINT32_MAX) },
	{ FLAG(fact_route, throws) },
	{ 0 },
};

static const struct member rule[] = {
	{ ADDRESS(fact_rule, from) },
	{ NUMBER(fact_rule, from_prefix, 128) },
	{ ADDRESS(fact_rule, to) },
	{ NUMBER(fact_rule, to_prefix, 128) },
	{ NUMBER(fact_rule, table, UINT32_MAX) },
	{ 0 },
};

static const struct member neighbour[] = {
	{ ADDRESS(fact_neighbour, address) },
	{ NUMBER(fact_neighbour, interface, UINT32_MAX) },
	{ TEXT(fact_neighbour, hardware) },
	{ CHOICE(fact_neighbour, reach, reaches) },
	{ 0 },
};

static const struct member neighbour_table[] = {
	{ FLAG(fact_neighbour_table, ipv6) },
	{ NUMBER(fact_neighbour_table, entries, UINT32_MAX) },
	{ NUMBER(fact_neighbour_table, gc_thresh1, UINT32_MAX) },
	{ NUMBER(fact_neighbour_table, gc_thresh2, UINT32_MAX) },
	{ NUMBER(fact_neighbour_table, gc_thresh3, UINT32_MAX) },
	{ NUMBER(fact_neighbour_table, table_fulls, FACTS_NUMBER_MAX) },
	{ 0 },
};

static const struct member setting[] = {
	{ TEXT(fact_setting, name) },
	{ NUMBER(fact_setting, index, UINT16_MAX) },
	{ TEXT(fact_setting, devices), .added = true },
	{ 0 },
};

static const struct member gap[] = {
	{ CHOICE(fact_gap, part, parts) },
	{ TEXT(fact_gap, reason) },
	{ FLAG(fact_gap, only_vrfs), .added = true },
	{ 0 },
};

const struct member facts_schema[] = {
	{ TEXT(facts, host) },
	{ TEXT(facts, kernel) },
	{ TEXT(facts, boot_id) },
	{ NUMBER(facts, time, FACTS_NUMBER_MAX) },
	{ NUMBER(facts, uptime_s, FACTS_NUMBER_MAX) },
	{ NUMBER(facts, watched_ms, UINT32_MAX) },
	{ CHOICE(facts, cm_access, nodes) },
	{ NUMBER(facts, uid, UINT32_MAX) },
	{ NUMBER(facts, parent_pid, INT32_MAX) },
	{ NUMBER(facts, memlock, FACTS_NUMBER_MAX) },
	{ FLAG(facts, memlock_exempt) },
	{ LIST(facts, ports, port) },
	{ LIST(facts, interfaces, interface) },
	{ LIST(facts, addresses, address) },
	{ LIST(facts, routes, route) },
	{ LIST(facts, rules, rule) },
	{ LIST(facts, neighbours, neighbour) },
	{ LIST(facts, neighbour_tables, neighbour_table), .added = true },
	{ LIST(facts, settings, setting) },
	{ LIST(facts, gaps, gap) },
	{ 0 },
};

const char *facts_state_name(enum fact_state state)
{
	return states[state];
}

const char *facts_part_name(enum fact_part part)
{
	return parts[part];
}
