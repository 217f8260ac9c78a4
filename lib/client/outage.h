/*
 * Closes a connection that makes no progress for too long, although its QP may never fail. The
 * limit is RDMAC_OPT_STALL_MS, or for an adopted QP that of --give-up. The agent looks at the
 * connection four times in that period, and the data path does nothing for it. It counts the checks
 * that find no progress, not the time, so that a pause of this process is not taken for an outage.
 *
 * A managed connection is watched all the time, and needs no daemon for that. When no send is about
 * to complete, the library posts a checkpoint as a keepalive. So something is always outstanding,
 * and the peer's adapter completes it for as long as it can be reached.
 *
 * The library posts nothing of its own to a raw connection, or to a program's own QP. Those are
 * watched only while the daemon says that the path is silent, while they recover, or while an
 * adopted send waits for the peer. Their progress shows in the QP's PSNs.
 *
 * The caller holds the client's lock.
 */
#pragma once

#include "lib/base/timer.h"

struct rdmac_conn;

struct outage {
	struct timer timer;
	unsigned int failed_checks; /* since it began, or progress was last seen */
	uint64_t progress;	    /* a number that changes with any progress, at the last check */
	bool has_progress;
	uint32_t keepalives; /* that have completed */
	bool awaits_keepalive;
};

void outage_init(struct rdmac_conn *conn);
/* A generation has been handed over. */
void outage_on_ready(struct rdmac_conn *conn);
/* The daemon has found the path silent. */
void outage_on_stall(struct rdmac_conn *conn);
/* The current generation is about to be ended. */
void outage_on_fault(struct rdmac_conn *conn);
/* Begins one if an adopted send waits for the answer about an rkey, or for the peer's return. */
void outage_check_sends(struct rdmac_conn *conn);
void outage_end(struct rdmac_conn *conn);
