/*
 * What this host's RDMA ports have been, which rdmactl health compares them with. It does no I/O.
 *
 * A port gets a record when it first works. The record keeps its best speed and its latest
 * link-downs, and stays when the port disappears. Only a reset lowers what is expected.
 *
 * A record follows its adapter by the node GUID, because names shift when one adapter is missing at
 * boot. If no adapter has that GUID, it passes to one with its name, which has replaced the old
 * one.
 */
#pragma once

#include "daemon/config/config.h"
#include "daemon/core/common/state.h"

#define PORT_RECORDS_MAX 256

struct port_record {
	char device[DEVICE_NAME_SIZE];
	uint8_t number;
	uint64_t guid;
	uint32_t best_speed; /* in Mb/s */
	bool had_address;
	usec_t link_downs[FLAPS_MAX]; /* the latest first; 0 where there is none */

	/* These are not saved. */
	uint32_t device_id;
	bool present, up;
};

struct port_history {
	struct port_record records[PORT_RECORDS_MAX];
	unsigned int count;
};

/* A port as the latest scan found it. */
struct port_sample {
	uint64_t guid;		    /* 0 if the device has none */
	struct port_record *record; /* set by history_observe(); it may be NULL */
	struct port port;
	uint32_t bond;	/* the index of the bond that its interface is in, or 0 */
	bool addressed; /* it has an IP address that a QP can use now */
	bool transient; /* it comes and goes by design, so it gets no record */
	bool elsewhere; /* its interface is in another network namespace */
};

/* Whether a job can use it. Programs on InfiniBand need no IP address. */
bool port_sample_works(const struct port_sample *sample);

/* Takes all the ports of one scan. Returns whether anything that is saved has changed. */
bool history_observe(struct port_history *history, struct port_sample *samples, unsigned int count,
		     usec_t now);
/* For a link-down that may be over before the next scan. Returns false if it was known. */
bool port_record_went_down(struct port_record *record, usec_t now);
unsigned int port_record_count_downs(const struct port_record *record, usec_t since);
