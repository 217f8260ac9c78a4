/*
 * Tells the daemon how many bytes a replay queue has carried, how many of its requests are
 * outstanding, and how old the oldest send is.
 *
 * The data path only adds the bytes up, and never reads the clock. The agent samples each queue
 * once a second, and notes the time in each send that it finds outstanding. An age is therefore up
 * to a second too low. A sample is sent only if it differs from the last, or says that the QP is
 * hung. A queue that had no sends at its last sample is skipped until one of its indexes moves.
 *
 * The caller holds the client's lock, and these take the group's.
 */
#pragma once

#include "lib/client/conn.h"

struct stats_sampler {
	struct rdmac_conn *conn;
	struct list node; /* in client->sampled, which is in the order of `due` */
	usec_t due;
	/* At the last sample: the send ring's `done`, and the end of the sends that have a time. */
	uint32_t done, seen_end;
	bool was_empty;	    /* every send had completed then */
	uint32_t index_sum; /* see sum_of_indexes() */
	usec_t progress_at; /* when a sample last found no send waiting in vain */
	/* The send ring's `posted` and a Soft-RoCE QP's PSN, and when either last changed. */
	uint32_t posted, sq_psn;
	usec_t sending_at;
	struct queue_stats sent;
	bool daemon_knows; /* the present daemon has `sent` */
};

void stats_start(struct rdmac_conn *conn);
/* Sends a last sample. The connection is about to close. */
void stats_finish(struct rdmac_conn *conn);
/* The numbers as they are now. It tells nobody, and leaves `stuck` and `hung` unset. */
struct queue_stats stats_read(struct rdmac_conn *conn);
/* Samples a limited number of the queues that are due. */
void stats_run(struct rdmac *client);
