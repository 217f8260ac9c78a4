/*
 * The facts are a snapshot of one host's RDMA and network setup. They are plain data of a fixed
 * size, with no pointers. The rules (../rules) draw conclusions from them.
 *
 * Facts are either gathered on this host (gather.h) or read from a peer or a file (serialize.h).
 * They cannot be trusted: text is printable ASCII but otherwise arbitrary, and a name or an index
 * may refer to something that is not listed.
 *
 * The names of the members are the JSON keys of a saved report (schema.c). Do not rename them.
 */
#pragma once

#include <net/if.h>
#include <stdbool.h>

#include "lib/base/util.h"
#include "lib/protocol/address.h"

#define FACTS_PORTS_MAX 128
#define FACTS_GIDS_MAX 64 /* entries in use, per port; so are the next two */
#define FACTS_PKEYS_MAX 32
#define FACTS_COUNTERS_MAX 24
#define FACTS_INTERFACES_MAX 512
#define FACTS_ADDRESSES_MAX 1024
#define FACTS_ROUTES_MAX 2048
#define FACTS_RULES_MAX 128
#define FACTS_NEIGHBOURS_MAX 4096
#define FACTS_SETTINGS_MAX 4
#define FACTS_PEER_ADDRESSES_MAX 64

#define FACTS_NAME_SIZE 65
#define FACTS_DEVICE_LIST_SIZE 1024
#define FACTS_HARDWARE_SIZE 60 /* IPoIB's 20 bytes, as text */
/* The largest integer that every JSON reader keeps exact. In `memlock` it means unlimited. */
#define FACTS_NUMBER_MAX ((UINT64_C(1) << 53) - 1)

/* Whether a device node in /dev/infiniband can be opened. */
enum fact_node {
	NODE_USABLE,
	NODE_NO_MODULE,
	NODE_MISSING,	/* the kernel has it, /dev does not */
	NODE_DENIED,	/* by its mode */
	NODE_FORBIDDEN, /* by a cgroup or a security module */
};

enum fact_verbs {
	VERBS_UNTRIED,
	VERBS_WORK,
	VERBS_NO_PROVIDER,
	VERBS_FAIL,
};

enum fact_transport {
	TRANSPORT_ROCE,
	TRANSPORT_INFINIBAND,
	TRANSPORT_OTHER, /* iWARP, EFA, usNIC */
};

enum fact_state {
	STATE_DOWN,
	STATE_INIT,
	STATE_ARMED,
	STATE_ACTIVE,
};

/* The state of the port's GSI QP (QP1), which carries the CM's messages. */
enum fact_gsi {
	GSI_UNSEEN,
	GSI_FINE,
	GSI_FAILED,
};

/* The state of a neighbour entry. */
enum fact_reach {
	REACH_LEARNT,
	REACH_PERMANENT,
	REACH_FAILED,
};

enum fact_part {
	PART_DEVICES,
	PART_INTERFACES,
	PART_ROUTES,
	PART_NEIGHBOURS,
	PART_GSI,
	PART_COUNT,
};

/* A number that may be unknown, as in a report from an earlier version. */
struct optional_number {
	bool known;
	uint32_t value;
};

struct fact_gid {
	uint32_t index;
	struct address address;
	bool v2;
	char interface[IFNAMSIZ];
};

struct fact_pkey {
	uint32_t index, key;
};

struct fact_counter {
	char name[FACTS_NAME_SIZE];
	uint64_t total;
	uint64_t rise; /* during watched_ms */
};

struct fact_port {
	char device[FACTS_NAME_SIZE];
	uint32_t number;
	char driver[FACTS_NAME_SIZE];
	char interface[IFNAMSIZ];   /* RoCE only, and only if it is in this network namespace */
	char node[FACTS_NAME_SIZE]; /* "uverbs0" */
	enum fact_node node_access;
	enum fact_verbs verbs;
	enum fact_transport transport;
	enum fact_state state;
	char physical_state[FACTS_NAME_SIZE];
	enum fact_gsi gsi;
	uint32_t active_mtu, rate_mbps, sm_lid; /* 0 if unknown */
	struct optional_number traffic_class;	/* RoCE only: the CM's default_roce_tos */
	char firmware[FACTS_NAME_SIZE];
	uint32_t pcie_mts, pcie_lanes; /* the PCIe link's megatransfers a second; 0 if unknown */
	uint32_t gid_count, pkey_count, counter_count;
	struct fact_gid gids[FACTS_GIDS_MAX];
	struct fact_pkey pkeys[FACTS_PKEYS_MAX];
	struct fact_counter counters[FACTS_COUNTERS_MAX];
};

struct fact_interface {
	char name[IFNAMSIZ];
	uint32_t index;
	uint32_t parent, master; /* the indexes of a VLAN's trunk and of a bond, or 0 */
	char driver[FACTS_NAME_SIZE];
	char hardware[FACTS_HARDWARE_SIZE];
	uint32_t mtu;
	bool up, carrier, arp;
	/* The effective sysctls: the larger of the interface's value and that of "all". */
	uint32_t arp_ignore, arp_announce, arp_filter, rp_filter;
	uint32_t vrf_table; /* 0 unless this is a VRF's own device */
};

/* Prefixes count bits of the address's own family. Each `interface` below is an index. */
struct fact_address {
	struct address address;
	uint32_t prefix, interface;
};

/*
 * A route has one entry for each next hop. With interface 0 it rejects the packet, unless it is a
 * throw route.
 */
struct fact_route {
	struct address to, gateway;
	uint32_t prefix, interface, table, metric;
	bool throws;
};

/* A policy rule that can match an unmarked packet from this host. Table 0 rejects the packet. */
struct fact_rule {
	struct address from, to;
	uint32_t from_prefix, to_prefix, table;
};

struct fact_neighbour {
	struct address address;
	uint32_t interface;
	char hardware[FACTS_HARDWARE_SIZE];
	enum fact_reach reach;
};

/* The kernel's ARP table or that of IPv6. All network namespaces share them. */
struct fact_neighbour_table {
	bool ipv6;
	uint32_t entries; /* without the permanent ones, to which the limits do not apply */
	uint32_t gc_thresh1, gc_thresh2, gc_thresh3;
	uint64_t table_fulls; /* how often an entry was refused, since the boot */
};

/* An environment variable that fixes a GID index. */
struct fact_setting {
	char name[FACTS_NAME_SIZE];
	uint32_t index;
	char devices[FACTS_DEVICE_LIST_SIZE]; /* the same program's choice, such as NCCL_IB_HCA */
};

/*
 * A part of the facts that could not be read in full. The rules must not infer that something is
 * absent from it.
 */
struct fact_gap {
	enum fact_part part;
	char reason[2 * FACTS_NAME_SIZE];
	/* The part is complete for a reader that knows of VRFs. Release 0.1.0 does not. */
	bool only_vrfs;
};

struct facts {
	char host[FACTS_NAME_SIZE], kernel[FACTS_NAME_SIZE], boot_id[FACTS_NAME_SIZE];
	uint64_t time, uptime_s;
	uint32_t watched_ms;
	enum fact_node cm_access;

	/* These describe the process that gathered the facts. */
	uint32_t uid, parent_pid;
	uint64_t memlock;
	bool memlock_exempt;

	uint32_t port_count, interface_count, address_count, route_count, rule_count,
		neighbour_count, neighbour_table_count, setting_count, gap_count;
	struct fact_port ports[FACTS_PORTS_MAX];
	struct fact_interface interfaces[FACTS_INTERFACES_MAX];
	struct fact_address addresses[FACTS_ADDRESSES_MAX];
	struct fact_route routes[FACTS_ROUTES_MAX];
	struct fact_rule rules[FACTS_RULES_MAX];
	struct fact_neighbour neighbours[FACTS_NEIGHBOURS_MAX];
	struct fact_neighbour_table neighbour_tables[2];
	struct fact_setting settings[FACTS_SETTINGS_MAX];
	struct fact_gap gaps[PART_COUNT];
};

/* The addresses of the other host in a probe run. */
struct peer_addresses {
	struct address addresses[FACTS_PEER_ADDRESSES_MAX];
	size_t count;
};

/* These return NULL if there is none. */
const struct fact_interface *facts_interface(const struct facts *facts, uint32_t index);
const struct fact_interface *facts_interface_named(const struct facts *facts, const char *name);
const struct fact_gap *facts_gap(const struct facts *facts, enum fact_part part);

/* Whether the interface belongs to the port: through a GID, or as its IPoIB interface. */
bool facts_port_serves(const struct fact_port *port, const struct fact_interface *interface);
/* Whether the port has a GID for an IP address that can be routed, or is InfiniBand. */
bool facts_port_is_addressed(const struct fact_port *port);
bool facts_interface_has_rdma(const struct facts *facts, const struct fact_interface *interface);
/* Returns the routing table of the interface's VRF, or 0 if it is in none. */
uint32_t facts_vrf_table(const struct facts *facts, uint32_t interface);
bool facts_same_hardware(const char *a, const char *b);
bool facts_are_one_host(const struct facts *a, const struct facts *b);

/* Records that a part is incomplete. Only the first reason for each part is kept. */
void facts_note_gap(struct facts *facts, enum fact_part part, const char *format, ...)
	PRINTF_LIKE(3, 4);
void facts_note_vrfs(struct facts *facts);

const char *facts_state_name(enum fact_state state);
const char *facts_part_name(enum fact_part part);
