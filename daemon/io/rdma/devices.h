/* The RDMA devices that the daemon holds open, and keeping the core's inventory true. */
#pragma once

#include "daemon/daemon.h"
#include "lib/verbs/selftest.h"

struct device {
	struct devices *devices;
	struct list node;
	struct ibv_context *context;
	char name[DEVICE_NAME_SIZE];	  /* the same as in the core's inventory */
	char next_name[DEVICE_NAME_SIZE]; /* what the scan in progress has read */
	uint8_t port_count;
	struct event *async;
	bool listed, dead;

	/* For probe.c, which makes them when it first needs them. */
	struct scratch_pd pd;
	struct ibv_comp_channel *channel;
	struct event *completions;
	unsigned int probes;

	/* For selftest.c. */
	enum verdict verdict;
	unsigned int tests;
	usec_t next_test;
};

struct device *devices_find(struct daemon *daemon, const char *name);
/* The core's name for the device of another context, such as a CM id's. */
const char *devices_name_of(struct daemon *daemon, struct ibv_context *context);
/* The scan runs in this turn of the main loop, before any reply has left. */
void devices_rescan(struct daemon *daemon);
/* Sets `exact` for each address. */
void selftest_mark_addresses(struct daemon *daemon, struct inventory *inventory);
