/*
 * A lightweight model for measuring the daemon's real core at scale.
 *
 * One node, the hub, has connections with all the others, which have none among themselves. Every
 * message takes the same time and none is lost, except that the hub's first rail can go silent.
 * Unlike tests/sim it has no verbs and no library, so 100,000 connections fit in memory.
 */
#pragma once

#include "daemon/core/common/io.h"
#include "tests/bench/die.h"

#define RAILS 8 /* at most */
#define REQUIRE(condition, ...) ((condition) ? (void)0 : die(__VA_ARGS__))

struct node {
	unsigned int index; /* 0 is the hub */
	struct core *core;
	struct client *client;
	struct timer wake; /* for the core's earliest timer */
	struct port ports[RAILS];
	struct host_address addresses[RAILS];
	struct subnet subnets[RAILS];
};

/* What the hub has done. An event is one call into its core. */
struct totals {
	uint64_t events, blocks, most_blocks, nanoseconds;
	uint64_t attempts, successes, dials, most_handshakes;
	uint64_t heartbeats, most_sockets;
};

struct model {
	usec_t now;
	struct node *nodes;
	unsigned int node_count, rail_count;
	bool silent;
	bool cpu_clock; /* time the hub by CPU time, which leaves out other processes */
	struct totals totals;
};

extern struct model model;

typedef void delivery(void *object, const void *bytes, size_t size);

/* events.c */
/* Returns zeroed memory. The fabric never frees it, because queued events may refer to it. */
void *allocate(size_t size);
void node_init(struct node *node, unsigned int index, struct core *core);
/* `node` is the one whose core the delivery calls, or NULL. */
void post(struct node *node, delivery *deliver, void *object, const void *bytes, size_t size);
void run_for(usec_t duration);
/* 0 unless it is a number from 1 to `most`. */
unsigned int parse_count(const char *text, long most);

/* fabric.c */
void fabric_start(unsigned int peers, unsigned int rails, const struct settings *hub,
		  const struct settings *others);
struct address fabric_address(const struct node *node, unsigned int rail);
unsigned int fabric_rail_at(const struct address *address);
/* Closes the peer sockets on the silent rail, as TCP would after some seconds. */
void fabric_time_out_sockets(void);

/* library.c: what every node's one application would say to its daemon. */
void libraries_start(unsigned int connections);
/* Every other connection to each peer is managed, and may move. The rest keep to the first rail. */
void libraries_connect(void);
/* The hub and each peer dial each other at every rail's address. All of them are managed. */
void libraries_connect_all_to_all(void);
/* The hub begins to send on the connections that it dialled on that rail to its first peers. */
void libraries_set_traffic(unsigned int rail, unsigned int peers);
/* Each connection that is still on the first rail reports RETRY_EXC. */
void libraries_report_failures(void);
/* Both count the diallers' ends. */
unsigned int libraries_ready(void);
unsigned int libraries_ready_on(unsigned int rail);
unsigned int libraries_movers(void);
