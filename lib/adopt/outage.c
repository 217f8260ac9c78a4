/*
 * The limit of --give-up, for an outage in which the QP does not fail. Its retries may never run
 * out, it may have nothing to send, or its next send may be waiting for the peer. The client
 * library has the same limit for a recovery.
 */
#include "lib/adopt/qp.h"
#include "lib/base/system.h"
#include "lib/client/watch.h"

#define CHECKS_PER_LIMIT 4

/* A number that changes whenever a request completes, or a packet arrives. */
static uint64_t progress_of(const struct adopted_qp *qp)
{
	const struct replay_queue *queue = &qp->recorder->managed->replay_queue;
	struct rdmac_lease *generation = qp->recorder->current;
	struct ibv_qp_attr attr = { 0 };
	struct ibv_qp_init_attr init;
	uint32_t done;

	if (generation && generation->stage == STAGE_READY) {
		generation_peek(generation);
		ibv_query_qp(generation->qp, &attr, IBV_QP_RQ_PSN, &init);
	}
	group_lock(queue->group);
	done = replay_queue_progress(queue);
	group_unlock(queue->group);
	return (uint64_t)attr.rq_psn << 32 | done;
}

static void check_later(struct adopted_qp *qp)
{
	usec_t limit = process.give_up_ms * MSEC;

	watch_deadline(process.client, &qp->outage.timer,
		       MIN(system_now() + limit / CHECKS_PER_LIMIT, qp->outage.since + limit));
}

/* Progress is not read yet, so that an outage which is soon over costs no query. */
void outage_begin(struct adopted_qp *qp)
{
	qp->outage.since = system_now();
	qp->outage.has_progress = false;
	check_later(qp);
}

void outage_end(struct adopted_qp *qp)
{
	timer_stop(&qp->outage.timer);
}

/* Returns the index of the send that waits for the peer, or UINT64_MAX. */
static uint64_t waiting_send(const struct adopted_qp *qp)
{
	const struct replay_queue *queue = &qp->recorder->managed->replay_queue;
	uint64_t index = UINT64_MAX;

	group_lock_keeping_fast_paths(queue->group);
	if (queue->blocked && (queue->looking_up || queue->peer_refuses_atomics))
		index = queue->send.posted;
	group_unlock(queue->group);
	return index;
}

void outage_check_sends(struct adopted_qp *qp)
{
	if (!timer_running(&qp->outage.timer) && waiting_send(qp) != UINT64_MAX)
		outage_begin(qp);
}

void outage_on_timer(void *owner)
{
	struct adopted_qp *qp = owner;
	struct rdmac_conn *conn = qp->recorder;
	struct outage *outage = &qp->outage;
	uint64_t progress = waiting_send(qp);

	if (conn->state == RDMAC_CLOSED)
		return;
	if (progress == UINT64_MAX && conn->state == RDMAC_READY && !conn->stalled)
		return;
	/* Without a daemon, nothing would say that the path has returned. */
	if (progress == UINT64_MAX && conn->state == RDMAC_READY && !process.client->registered)
		outage->since = system_now();
	if (progress == UINT64_MAX)
		progress = progress_of(qp);
	if (outage->has_progress && progress != outage->progress)
		outage->since = system_now();
	outage->progress = progress;
	outage->has_progress = true;
	if (system_now() < outage->since + process.give_up_ms * MSEC)
		check_later(qp);
	else
		conn_close(conn, fault_attribute(FAULT(REASON_GAVE_UP), &conn->stall));
}
