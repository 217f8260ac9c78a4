/*
 * The daemon's decisions, free of I/O. The adapters call in with what happened, then run the
 * timers that are due; the core acts only through io.h. tests/sim drives the same code.
 */
#pragma once

#include "daemon/core/common/limits.h"
#include "daemon/core/common/settings.h"
#include "lib/base/list.h"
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
	bool infiniband, iwarp, up;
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

/* Connections that are charged to somebody. The pending ones are among the open. */
struct holdings {
	unsigned int open, closed, pending;
};

struct core {
	void *io;
	struct settings settings;
	struct id boot, instance;
	struct id machine; /* zero if the host has none */
	char node[NODE_NAME_SIZE];
	struct inventory inventory;
	struct drain drains[DRAINS_MAX];
	unsigned int drain_count;
	usec_t started;
	uint64_t last_token;

	struct timers timers;
	struct list clients, sockets, peers, pings, connections;
	struct table peer_table, connection_table, listener_table, cm_table;
	struct table user_table, peer_lookup_table;
	unsigned int window;	   /* connections' handshakes under way */
	struct table socket_table; /* a link that we dialled to each address, once it has a peer */
	unsigned int unrecorded_count; /* clients that may hold what the ledger does not show */
	unsigned int client_count, socket_count, peer_count, connection_count, ping_count;
};

struct core *core_new(void *io, const struct settings *settings, const struct id *boot,
		      const char *node);
/* Closes nothing and tells nobody: connections carry on, and the ledger stays for a restart. */
void core_free(struct core *core);

/* Open connections keep their QPs; the new settings apply from their next generation. */
void core_configure(struct core *core, const struct settings *settings);
/*
 * Call once before anything else, and again whenever devices or addresses may have changed. The
 * core uses the inventory's arrays, and writes to them, until the next call has returned.
 */
void core_set_inventory(struct core *core, const struct inventory *inventory);
/* Tells peers, paths and connections that the inventory's rails have changed. */
void core_rails_changed(struct core *core);
/* Keeps a place from the ledger. On failure the caller erases the slot. */
int core_restore(struct core *core, int slot, const struct record *record);

bool core_is_starting(const struct core *core);
/* A number that no recent message of this daemon or the last one has carried. */
uint64_t core_token(struct core *core);
