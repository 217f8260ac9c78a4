/*
 * Managed mode keeps every request until its outcome is known, and posts again on the next QP
 * whatever a failed QP left undone. This header has the steps that take a connection from one
 * generation to the next. replay_queue.h has the queues, and fast_path.h the usual way through
 * them.
 *
 * A generation is attached to the replay queue just before its probe. When it ends, it is moved to
 * ERR, drained and finalized: the number of receives that it completed, and its rq_psn, become this
 * end's rx_state. The two ends exchange their rx_states in the next handshake, and each reconciles
 * its sends with the other's before it probes. One rx_state is therefore enough, however many
 * attempts fail in between.
 *
 * Unless a comment says otherwise, the caller holds the client's lock, and these take the group's.
 */
#pragma once

#include "lib/client/conn.h"
#include "lib/client/error.h"
#include "lib/client/managed/replay_queue.h"
#include "lib/client/managed/stats.h"

struct managed {
	struct replay_queue replay_queue;

	/* Of the latest finalized generation. */
	struct rx_state rx_state;
	/* The attempt whose QP was given sends that are not reconciled yet, or 0. */
	uint32_t unreconciled_attempt;
	bool both_exact; /* both ends of that attempt can be reconciled by PSN */
	/* These three detect a connection whose QPs keep failing without progress. */
	uint32_t done_at_start;
	usec_t attached_at;
	unsigned int local_failures;
	bool psns_shifted; /* Soft-RoCE repeated packets: see used_extra_psns() */
	bool incomplete;   /* a send ended without success */

	/* `quiet`: the daemon's PAUSE has been answered. */
	bool closing, quiet;
	usec_t linger_until, pause_until;

	bool uses_atomics;
	usec_t atomic_held_until; /* 0 unless this generation has held one back */

	struct stats_sampler sampler;
};

/* lifecycle.c */
int managed_new(struct rdmac_conn *conn);
/* Outstanding requests are dropped without completions. Does nothing for a raw connection. */
void managed_free(struct rdmac_conn *conn);
/* The connection has closed. Refuses new requests, and calls managed_finish() if it can. */
void managed_shut(struct rdmac_conn *conn);
/* Gives every request its outcome. The last QP is finalized. Returns the true ending. */
struct fault managed_end_requests(struct rdmac_conn *conn, struct fault ending);
/* The same, for a connection that has closed. */
void managed_finish(struct rdmac_conn *conn);
/* Returns conn_error(), or -ENOTCONN for a redial. The caller holds no lock. */
int managed_close_error(struct rdmac_conn *conn);

/* The slow path of the public calls, in lifecycle.c and post.c. The caller holds no lock. */
int managed_poll(struct rdmac_conn *conn, int count, struct ibv_wc *wc);
int managed_post_send(struct rdmac_conn *conn, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int managed_post_recv(struct rdmac_conn *conn, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

/* resume.c, in the order of a generation's life. */
int managed_prepare(struct rdmac_lease *generation, bool exact);
/*
 * Decides from the peer's rx_state which sends ran. Returns why the connection must close, if so.
 */
struct fault managed_reconcile(struct rdmac_conn *conn, const struct rx_state *peer);
/* Before the probe: attaches the generation to the replay queue, and posts the receives. */
void managed_attach(struct rdmac_lease *generation, unsigned int probe_psns);
/* At the handover: posts the sends. */
void managed_start_sends(struct rdmac_lease *generation);
/* Before the move to ERR: stops posting. Returns whether the generation must be finalized. */
bool managed_stop(struct rdmac_lease *generation);
/* After the drain: records the rx_state. Returns why the connection must close, if it must. */
struct fault managed_finalize(struct rdmac_lease *generation, bool drained);
/* Whether a flushed send has a bad lkey or range, which Soft-RoCE reports in no other way. */
bool managed_flushed_bad_memory(const struct replay_queue *queue);
bool managed_is_finalized(const struct rdmac_conn *conn);

/* quiesce.c */
void managed_pause(struct rdmac_conn *conn);
/* Posts a checkpoint if the latest send is unsignalled, while the path still works. */
void managed_confirm_sends(struct rdmac_lease *generation);
void managed_begin_close(struct rdmac_conn *conn);
/* Checks whether a pause or a graceful close has finished waiting. It may close the connection. */
void managed_quiesce(struct rdmac_conn *conn);

/* atomics.c. Before the handover: whether the new generation holds atomics back. */
void managed_hold_atomics(struct rdmac_conn *conn, bool hold);
void managed_report_atomics(struct rdmac_conn *conn);
/* Returns whether a report is due. The caller holds the group's lock too. */
bool managed_check_held_atomic(struct managed *managed);

static inline int managed_check(const struct rdmac_conn *conn)
{
	if (conn && conn->managed && !conn->client->forked)
		return 0;
	if (conn && conn->client->forked)
		return client_check(conn->client);
	return error_set(-EINVAL,
			 "this call needs a connection that was opened with RDMAC_OPT_MANAGED");
}
