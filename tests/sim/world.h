/*
 * The simulation: three hosts on a modelled fabric, in one process and one thread.
 *
 * The daemon's core and the whole client library are the real code. The clock, the sockets, the CM
 * and the verbs under them are models. Everything runs from timers on a simulated clock, and every
 * random choice comes from one seed, so a seed always gives the same run. A test sets faults in
 * struct nic and struct world, and calls world_run() to let time pass.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdlib.h>

#include "daemon/core/common/io.h"
#include "daemon/core/core.h"
#include "lib/base/system.h"

#define HOSTS 3
#define NICS 2 /* NICs with an RDMA device; the management NIC has none */
#define MANAGEMENT NICS
#define EXTRA_ADDRESSES_MAX 100
#define STATE_FILE_SLOTS 1024

struct nic {
	struct host *host;
	unsigned int index;
	struct address address;
	bool up, has_address, has_device, exact;
	uint8_t prefix; /* whatever it is, a NIC reaches only those with its own index */
	uint16_t mtu, gid_index;
	uint32_t speed;
	uint32_t device_index;
	char device[DEVICE_NAME_SIZE]; /* the kernel's name; libibverbs keeps the original */
	bool excluded;		       /* by the configuration */
	unsigned int extra_addresses;  /* listed ahead of `address`; no other host can reach them */
	bool refuses_libraries;	       /* applications cannot create a QP on its device */
	unsigned int resolves_to_refuse; /* this many CM address resolutions fail at once */
	unsigned int route_lookups;	 /* how many routes the CM has had to look up */
	uint8_t default_roce_tos;
	/* On InfiniBand, which has a LID other than 0. */
	uint16_t lid, pkey, ipoib_pkey; /* `pkey` is the one that programs use */
	uint8_t lmc;
	bool needs_grh;
	bool ipoib_down;	 /* only as the daemon sees it: packets still pass */
	unsigned int neighbours; /* a bit for each host whose NIC on this rail is one */
	unsigned int port_queries;
	struct nic *arp_answered_by; /* in port queries; NULL for itself */
	/* These faults apply to the packets that arrive at this NIC. */
	bool silent, drops_rdma, drops_tcp, refuses_tcp, cm_stuck;
	uint16_t largest; /* the largest RDMA payload that passes; 0 means no limit */
	unsigned int loss_percent;
	usec_t retransmitted_at;
	bool counts_send_errors;	    /* its counter of transmit drops is rising */
	uint64_t packets, packets_received; /* its port's counters, which only tests advance */
	unsigned int packet_readings;
	usec_t reading_time;
};

struct host {
	unsigned int index;
	char name[NODE_NAME_SIZE];
	struct id boot;
	bool powered;
	struct nic nics[NICS + 1];
	struct settings settings;

	struct core *core; /* NULL while the daemon is not running */
	bool stopped;
	usec_t timers_held_until;
	struct timer scan;
	uint8_t state_file[STATE_FILE_SLOTS][RECORD_SIZE];
	/* What the daemon would show of the connection that closed last. */
	struct fault ending, unhealed;
	unsigned int corrections;
};

struct world {
	uint64_t seed, random_state;
	bool verbose;
	usec_t now;
	struct timers timers;
	struct host hosts[HOSTS];
	struct host *acting; /* the host whose devices the verbs model lists */
	/* Chances, in percent, for each message between daemons and each CM request. */
	unsigned int lose, repeat, delay, reject;
	uint8_t cm_ack_timeout; /* what the CM would give a QP */
	bool psn_near_wrap;
	bool never_overlaps; /* the daemons' hellos lack that feature, as rdmad 0.1.0's does */
	bool programs_use_grh, programs_use_base_lid; /* on InfiniBand */
	uint8_t programs_sl;
	bool may_refuse; /* whether a daemon may refuse a client without failing the test */
	/*
	 * Each allocation counts this down. The one that reaches 0 fails, and so does every other
	 * one for the time in `shortage`.
	 */
	unsigned long allocations_left;
	usec_t shortage, short_until;
	volatile bool allocation_failed, in_model; /* volatile: the wrapped malloc() uses them */
	void (*after_step)(void);
	long objects; /* how many the models hold; it must be 0 at the end */
};

extern struct world world;

/* Events that are counted over all seeds. A long run fails if one of them never happened. */
enum coverage_event {
	SAW_RECOVERY,
	SAW_RETRY_EXCEEDED,
	SAW_STALL,
	SAW_RESTORED,
	SAW_DIRECT,
	SAW_CM,
	SAW_MTU_STEP,
	SAW_REBOOT,
	SAW_EXIT,
	SAW_REJECT,
	SAW_GRACEFUL_CLOSE,
	SAW_REDIAL,
	SAW_SLOW_APPLICATION,
	SAW_PING,
	SAW_COUNT,
};

extern unsigned long coverage[SAW_COUNT];

void world_begin(uint64_t seed);
/* Kills every daemon, and fails if anything is left. */
void world_end(void);
void world_run(usec_t duration);
/* Runs until done() is true. Returns false if the time ran out first. */
bool world_run_until(bool (*done)(void), usec_t limit);

/* Returns a number from 0 to bound - 1. */
unsigned int random_below(unsigned int bound);
bool chance(unsigned int percent);
usec_t latency(void);

void trace(const char *format, ...) PRINTF_LIKE(1, 2);
_Noreturn void fail(const char *format, ...) PRINTF_LIKE(1, 2);
#define REQUIRE(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))
void *object_new(size_t size);
void object_free(void *object);
/* Returns whether the current allocation must fail, and sets errno if so. */
bool allocation_fails(void);

/* Calls `run` for each seed that the command line asks for, and returns how many that was. */
uint64_t run_seeds(int argc, char **argv, void (*run)(uint64_t seed));

/* infiniband.c. Call the first before any daemon starts. */
void world_use_infiniband(uint8_t lmc);
struct address nic_gid(const struct nic *nic);
/* What a program would connect with. By default it takes the last of the port's LIDs. */
struct ibv_ah_attr nic_ah_attr(const struct nic *from, const struct nic *to);
bool nic_is_addressed(const struct nic *nic, const struct ibv_ah_attr *ah);

/* fabric.c */
struct nic *nic_at(const struct address *address);
bool nic_works(const struct nic *nic);
bool tcp_passes(const struct nic *from, const struct nic *to);
bool rdma_passes(const struct nic *from, const struct nic *to, size_t payload);
void host_power_on(struct host *host);
/* Call this after changing a NIC. The daemon rescans its ports a little later. */
void host_changed(struct host *host);
void daemon_start(struct host *host);
void daemon_kill(struct host *host);
void daemon_pause(struct host *host, bool stopped);
bool daemon_runs(const struct host *host);
struct host *host_of(const struct core *core);
