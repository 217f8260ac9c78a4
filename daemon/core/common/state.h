/* The root of the core's objects, and what the core knows of this host's devices. */
#pragma once

#include "daemon/core/common/limits.h"
#include "daemon/core/common/settings.h"
#include "lib/base/list.h"
#include "lib/base/system.h"
#include "lib/base/table.h"
#include "lib/base/timer.h"
#include "lib/protocol/peer.h"
#include "lib/protocol/record.h"

/* A port of an RDMA device, whether or not it has an address. */
struct port {
	char device[DEVICE_NAME_SIZE];
	uint32_t device_id;    /* see lib/verbs/device_id.h */
	uint8_t number, state; /* enum ibv_port_state */
	uint16_t mtu;
	uint32_t speed; /* in Mb/s; 0 if it is down, or unknown */
	uint16_t lid;
	uint8_t lmc;
	bool infiniband, iwarp, up;
	bool has_address; /* an interface of this port has one */
};

/* An IP address of an RDMA port. */
struct host_address {
	struct rail rail;
	bool excluded; /* by the configuration */
	/* For rail_selection.c. The counts are of the addresses selected so far. */
	bool in_use, selected, was_selected;
	uint8_t same_port, same_family, same_subnet;
};

/* The arrays hold all that the kernel reports. Only the rails are limited in number. */
struct inventory {
	struct port *ports;
	struct host_address *addresses;
	struct subnet *subnets; /* every address of this host, RDMA or not */
	unsigned int port_count, address_count, subnet_count;
	struct rails rails; /* the core selects them among the addresses */
};

/* A device that connections are to keep off. It need not exist at the moment. */
struct drain {
	char device[DEVICE_NAME_SIZE];
	uint32_t device_id; /* that it last had, or 0 */
	int slot;
};

/* The connections that count towards one quota. The pending ones are among the open. */
struct holdings {
	unsigned int open, closed, pending;
};

/* How many packets a rail's port had sent and received, at some moment between two times. */
struct port_reading {
	struct address rail;
	uint64_t sent, received;
	usec_t began, ended;
};

struct port_reader {
	struct port_reading latest;
	bool busy;
};

struct core {
	void *io;
	const struct path_upcalls *upcalls;
	struct settings settings;
	struct id boot, instance;
	struct id machine; /* zero if the host has none */
	char node[NODE_NAME_SIZE];
	struct inventory inventory;
	struct port_reader port_readers[RAILS_MAX]; /* one for each rail */
	bool lacks_rail_listeners; /* the kernel binds none of its sockets to an interface */
	struct drain drains[DRAINS_MAX];
	unsigned int drain_count;
	usec_t started;
	uint64_t last_token, last_socket_serial, last_connection_serial;

	struct timers timers;
	struct list clients, sockets, peers, pings, connections;
	struct list claims; /* the sockets that hold one, by their peer_node */
	struct table peer_table, connection_table, listener_table, cm_table;
	struct table user_table, peer_lookup_table;
	/* See adoption.h and match_queue.h. */
	struct table qp_claim_table, announced_table, match_queue_table;
	struct list match_queues;
	struct list port_directories; /* see port_lookup.h */
	unsigned int handshakes;      /* of connections, under way */
	struct table
		socket_table; /* for each address, a socket that we dialled and that has a peer */
	struct watch *watch;  /* NULL while no host is watched */
	unsigned int paths_up, dialled_paths_down;
	unsigned int unrecorded_count; /* clients that may hold what the state file lacks */
	unsigned int client_count, socket_count, peer_count, connection_count, ping_count;
};

/* For this long after a start, libraries may still be on their way to register. */
static inline bool core_is_starting(const struct core *core)
{
	return system_now() - core->started < START_GRACE;
}

/* Returns a number that no recent message of this daemon or the last one has carried. */
static inline uint64_t core_token(struct core *core)
{
	return ++core->last_token;
}
