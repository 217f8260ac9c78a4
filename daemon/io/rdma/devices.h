/*
 * Opens this host's RDMA devices, and keeps the core's inventory of ports and addresses current.
 *
 * Netlink messages and asynchronous verbs events only trigger a scan, and their contents are not
 * read, so a lost or misread event cannot leave the inventory wrong. A timer also triggers one,
 * because adding or removing a device may raise no event at all. A host can have thousands of
 * addresses and hundreds of idle ports, so most timed scans take those from the scan before.
 */
#pragma once

#include "daemon/daemon.h"
#include "lib/verbs/destroyer.h"
#include "lib/verbs/selftest.h"

struct device {
	struct devices *devices;
	struct list node;
	struct ibv_context *context;
	char name[DEVICE_NAME_SIZE];	  /* the same as in the core's inventory */
	char next_name[DEVICE_NAME_SIZE]; /* what the scan in progress has read */
	uint8_t port_count;
	uint64_t guid;
	bool virtual_function; /* of an adapter in this host, which may give it to a guest or a pod
				*/
	bool local_atomics;    /* it has atomics, and they are atomic only within it */
	struct event *async;
	bool listed; /* libibverbs listed it in the latest scan */
	bool dead;   /* removed or failed; it is closed once its probe QPs are freed */

	/* For probe_qp.c, which creates these when it first needs them. */
	struct scratch_pd pd;
	struct ibv_comp_channel *channel;
	struct event *completions;
	unsigned int probe_qp_count;
	struct destroyer *destroyer; /* NULL except on Soft-RoCE */

	/* For selftest.c. */
	enum verdict verdict;
	unsigned int tests;
	usec_t next_test;
};

struct device *devices_find(struct daemon *daemon, const char *name);
/* Returns the core's name for the device behind any context, such as a CM id's. */
const char *devices_name_of(struct daemon *daemon, struct ibv_context *context);
/* Scans again in this turn of the main loop, before any reply is sent. */
void devices_rescan(struct daemon *daemon);
/* Runs the self-tests that are due, and sets `exact` for each address from its device's result. */
void selftest_mark_addresses(struct daemon *daemon, struct inventory *inventory);
