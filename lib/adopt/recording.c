/* Starting to record a QP's requests, and the ways in which that ends. */
#include "lib/adopt/qp.h"

static struct rdmac_options options_of(const struct adopted_qp *qp)
{
	struct rdmac_options options = qp_options(qp);
	int32_t *value = options.value;

	value[RDMAC_OPT_SEND_DEPTH] = MAX(qp->cap.max_send_wr, 1);
	value[RDMAC_OPT_RECV_DEPTH] = MAX(qp->cap.max_recv_wr, 1);
	value[RDMAC_OPT_SEND_SGE] = MAX(qp->cap.max_send_sge, 1);
	value[RDMAC_OPT_RECV_SGE] = MAX(qp->cap.max_recv_sge, 1);
	value[RDMAC_OPT_INLINE_SIZE] = qp->cap.max_inline_data;
	options.domain = qp->pd->domain;
	return options;
}

/* mlx5 takes no drain marker on a queue of no entries, or on a send queue before RTS. */
static void set_needs_marker(struct rdmac_lease *generation, enum own_request marker, bool needs)
{
	generation->posted[marker] = generation->wc_summary.returned[marker] = !needs;
}

static struct rdmac_conn *recorder_new(struct adopted_qp *qp)
{
	struct rdmac_options options = options_of(qp);
	struct rdmac_conn *conn = qp_conn_new(qp, &options);

	if (!conn)
		return NULL;
	/* A set's QPs may be in several PDs, which options_hold() does not allow for. */
	conn->options.group = qp->send_cq->set->group;
	conn->options.group->users++;
	if (!managed_new(conn))
		conn->current = generation_borrow(conn, qp->verbs);
	if (!conn->current) {
		conn_abandon(conn, REASON_ABORTED);
		return NULL;
	}
	qp_give_provider_calls(qp, conn->current);
	conn->current->context = &qp->own;
	conn->current->info.srq = qp->srq;
	set_needs_marker(conn->current, OWN_SEND_MARKER, false);
	set_needs_marker(conn->current, OWN_RECV_MARKER, qp->cap.max_recv_wr);
	conn->managed->replay_queue.signals_all = qp->signals_all;
	conn->managed->replay_queue.recv.depth = qp->cap.max_recv_wr; /* it may be 0 */
	managed_attach(conn->current, 0);
	return conn;
}

void recording_start(struct adopted_qp *qp)
{
	qp->obstacle = qp->unsupported;
	if (!qp->obstacle.reason)
		qp->obstacle = cqs_reserve(qp->send_cq, qp->recv_cq, &qp->cap);
	if (qp->obstacle.reason)
		return;
	qp->recorder = recorder_new(qp);
	if (!qp->recorder) {
		cqs_unreserve(qp->send_cq, qp->recv_cq, &qp->cap);
		qp->obstacle = FAULT_NO_MEMORY;
		return;
	}
	cq_lock(qp->send_cq);
	qp->own.generation = qp->recorder->current;
	qp->recording = RECORDING_ON;
	qp->matched = qp->may_send = qp->has_failed_send = false;
	qp->first_failure = IBV_WC_RETRY_EXC_ERR;
	cq_unlock(qp->send_cq);
	qp->posts_to = qp->recorder;
}

void recording_start_sends(struct adopted_qp *qp)
{
	struct rdmac_lease *generation = qp_is_borrowed(qp) ? qp->recorder->current : NULL;

	if (!qp->recorder)
		return;
	cq_lock(qp->send_cq);
	if (generation) {
		generation->sq_psn = qp->attr.sq_psn & PSN_MASK;
		generation->mtu = qp->claim.mtu;
		set_needs_marker(generation, OWN_SEND_MARKER, qp->cap.max_send_wr);
		replay_queue_set_psn(generation->replay_queue, generation->sq_psn);
	}
	qp->may_send = qp->cap.max_send_wr;
	cq_unlock(qp->send_cq);
	if (generation && qp->cap.max_send_wr)
		managed_start_sends(generation);
}

/* Only a pause for a move, or a very long run of packets, holds a send back on the program's QP. */
static void post_waiting_sends(const struct adopted_qp *qp, struct replay_queue *queue)
{
	for (; queue->send.posted != queue->send.tail; queue->send.posted++) {
		struct ibv_send_wr *bad, *wr = &send_at(queue, queue->send.posted)->wr;

		wr->next = NULL;
		qp->context->ops.post_send(qp->verbs, wr, &bad);
	}
}

static void empty_ring(struct ring *ring)
{
	ring->head = ring->done = ring->posted = ring->tail;
	ring->qp = NULL;
}

void recording_bypass(struct adopted_qp *qp)
{
	struct replay_queue *queue;
	struct ibv_wc wc;

	if (qp->recording != RECORDING_ON)
		return;
	queue = qp->own.generation->replay_queue;
	fast_path_close(queue);
	while (replay_queue_report(queue, 1, &wc))
		qp_deliver(qp, &wc);
	post_waiting_sends(qp, queue);
	empty_ring(&queue->send);
	empty_ring(&queue->recv);
	queue->blocked = queue->paused = false;
	qp->own.generation = NULL;
	qp->recording = RECORDING_GIVEN_BACK;
	qp_release_last_wqe(qp);
	qp->posts_to = NULL;
}

/* The peer's sends get their outcomes from the count of our receives. */
bool recording_detach(struct adopted_qp *qp)
{
	struct rdmac_conn *conn = qp->recorder;
	struct rdmac_lease *generation = conn->current;
	struct replay_queue *queue = generation->replay_queue;

	if (qp->srq && qp->own.srq == qp->srq->retiring && qp_can_heal(qp)) {
		conn_note_error(generation, FAULT(REASON_REQUESTED));
		return false;
	}
	group_lock(queue->group);
	if (qp_keeps_errors(qp) && generation->failing) {
		group_unlock(queue->group);
		return false;
	}
	recording_bypass(qp);
	if (qp->send_cq->set->needs_doorbells)
		cq_set_ring_doorbells(qp->send_cq->set);
	queue->generation = NULL;
	generation->replay_queue = NULL;
	conn->managed->rx_state =
		(struct rx_state){ .attempt = generation->attempt, .receives = queue->receives };
	group_unlock(queue->group);
	conn->managed->unreconciled_attempt = 0;
	conn->current = NULL;
	generation_destroy(generation);
	return true;
}

void recording_give_back(struct adopted_qp *qp, struct fault why)
{
	if (recording_detach(qp))
		qp_show_unhealable(qp, why);
}

void recording_stop(struct adopted_qp *qp)
{
	if (qp_is_borrowed(qp))
		recording_detach(qp);
	if (!qp->recorder)
		return;
	cq_lock(qp->send_cq);
	qp->first_failure = IBV_WC_WR_FLUSH_ERR;
	if (qp->recording == RECORDING_PEER_GONE)
		qp_flush_kept_receives(qp);
	cq_unlock(qp->send_cq);
	conn_close(qp->recorder, FAULT(REASON_CLOSED));
}

/* The program expects no more completions, so nothing waits for the flushes. */
void recording_abandon(struct adopted_qp *qp)
{
	struct rdmac_lease *attached;
	struct cq_member *member;

	srq_note_abandoned(qp);
	if (!qp->recorder)
		return;
	cq_lock(qp->send_cq);
	qp->is_abandoned = true;
	cq_unlock(qp->send_cq);
	recording_stop(qp);
	while (qp->recorder->in_command)
		wait_on(WAIT_FOREVER, &qp->recorder->changed, &process.client->lock);
	attached = qp->recorder->managed->replay_queue.generation;
	/* Soft-RoCE's is destroyed later, and RESET waits for its last completion. */
	if (attached && !attached->borrowed && qp->srq && attached->pd->device->soft_roce)
		ibv_modify_qp(attached->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
			      IBV_QP_STATE);
	if (attached) {
		generation_peek(attached);
		generation_on_drained(attached, false);
	}
	while ((member = list_first(&qp->generations, struct cq_member, node)))
		generation_destroy(member->generation);
	if (qp->own.generation)
		generation_destroy(qp->own.generation);
}

/* Adapters' providers remove such a QP's completions from its CQs. Soft-RoCE's does not. */
static void clean_cqs(const struct adopted_qp *qp)
{
	cq_drain(qp->send_cq);
	cq_drain(qp->recv_cq);
	cq_set_deliver(qp->send_cq->set); /* the replay queue may still hold some */
	if (qp->context->device->soft_roce)
		return;
	cq_purge(qp->send_cq, qp->own.qpn);
	cq_purge(qp->recv_cq, qp->own.qpn);
}

void recording_free(struct adopted_qp *qp)
{
	if (!qp->recorder)
		return;
	cq_lock(qp->send_cq);
	clean_cqs(qp);
	qp->recording = RECORDING_OFF;
	qp->is_abandoned = qp->hid_last_wqe = false;
	if (qp->srq)
		srq_drop_held(qp->srq, qp);
	key_map_clear(&qp->peer_rkeys);
	cq_unlock(qp->send_cq);
	key_map_clear(&qp->rkeys_told);
	cqs_unreserve(qp->send_cq, qp->recv_cq, &qp->cap);
	qp->posts_to = NULL;
	qp->recorder->context = NULL;
	conn_abandon(qp->recorder, REASON_CLOSED);
	qp->recorder = NULL;
}
