/* Implements datagram.h. */
#include "lib/adopt/datagram.h"

#include <stdlib.h>

#include "lib/adopt/qp.h"

#define SOFT_ROCE_PORT 1 /* its only one */
#define MASK_INIT (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)

/* The lock of the QP's CQs guards it. */
struct datagram_log {
	struct request_log receives;
	struct request_log sends; /* only the wr_ids of the signalled ones */
	bool is_stopped;	  /* errors are the program's to see */
	bool awaits_revival;
	bool has_room; /* in its CQs, for a flush; the client's lock guards this */
};

static void log_free(struct datagram_log *log)
{
	request_log_release(&log->receives);
	request_log_release(&log->sends);
	free(log);
}

/* Without the room a flush may overrun a CQ, as it would on bare verbs. */
static void make_room(const struct adopted_qp *qp)
{
	qp->datagrams->has_room = !cqs_reserve(qp->send_cq, qp->recv_cq, &qp->cap).reason;
}

void datagrams_start(struct adopted_qp *qp)
{
	struct datagram_log *log;

	if (qp->verbs->qp_type != IBV_QPT_UD || !qp->context->device->soft_roce || qp->verbs->srq ||
	    !qp->send_cq || !qp->recv_cq)
		return;
	log = calloc(1, sizeof(*log));
	if (!log)
		return;
	if (request_log_init(&log->receives, qp->cap.max_recv_wr, qp->cap.max_recv_sge) ||
	    request_log_init(&log->sends, qp->cap.max_send_wr, 0) ||
	    cqs_join(qp->send_cq, qp->recv_cq).reason) {
		log_free(log);
		return;
	}
	cq_lock(qp->send_cq);
	qp->datagrams = log;
	cq_unlock(qp->send_cq);
	if (qp->context->has_matched)
		make_room(qp);
}

void datagrams_allow_revival(struct adopted_context *context)
{
	if (context->has_matched)
		return;
	context->has_matched = true;
	list_each(qp, &context->qps, struct adopted_qp, node)
		if (qp->datagrams && !qp->is_dying)
			make_room(qp);
}

static void complete_all(struct adopted_qp *qp, struct request_log *log, struct adopted_cq *cq,
			 struct ibv_wc wc)
{
	request_log_recall_all(log);
	wc.qp_num = qp->own.qpn;
	while (log->waiting_count) {
		wc.wr_id = request_log_take(log)->wr_id;
		cq_deliver(cq, &wc);
	}
}

/* The flushes that were hidden are due after all. */
static void give_up(struct adopted_qp *qp)
{
	struct ibv_wc flush = { .status = IBV_WC_WR_FLUSH_ERR };

	complete_all(qp, &qp->datagrams->sends, qp->send_cq, flush);
	complete_all(qp, &qp->datagrams->receives, qp->recv_cq, flush);
	qp->datagrams->is_stopped = true;
}

static int post_again(void *queue, struct ibv_recv_wr *wr)
{
	const struct adopted_qp *qp = queue;
	struct ibv_recv_wr *bad;

	return qp->context->ops.post_recv(qp->verbs, wr, &bad);
}

static int move_to(struct ibv_qp *qp, struct ibv_qp_attr attr, enum ibv_qp_state state, int mask)
{
	attr.qp_state = state;
	return -ibv_modify_qp(qp, &attr, mask);
}

int datagram_qp_bring_up(struct ibv_qp *qp, struct ibv_qp_attr attr)
{
	int error = move_to(qp, attr, IBV_QPS_INIT, MASK_INIT);

	if (!error)
		error = move_to(qp, attr, IBV_QPS_RTR, IBV_QP_STATE);
	return error ? error : move_to(qp, attr, IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

void datagrams_revive(struct adopted_qp *qp)
{
	struct datagram_log *log = qp->datagrams;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = { 0 };
	bool is_due, is_up;

	cq_lock(qp->send_cq);
	is_due = log->awaits_revival;
	cq_unlock(qp->send_cq);
	if (!is_due)
		return;
	cq_prepare_events(qp->send_cq);
	cq_prepare_events(qp->recv_cq);
	cq_lock(qp->send_cq);
	cq_drain(qp->recv_cq); /* it may have the error behind the flushes */
	is_up = !log->is_stopped &&
		!ibv_query_qp(qp->verbs, &attr, MASK_INIT | IBV_QP_SQ_PSN, &init) &&
		!move_to(qp->verbs, attr, IBV_QPS_RESET, IBV_QP_STATE);
	cq_drain(qp->send_cq);
	cq_drain(qp->recv_cq);
	log->awaits_revival = false;
	if (is_up && !datagram_qp_bring_up(qp->verbs, attr)) {
		complete_all(qp, &log->sends, qp->send_cq,
			     (struct ibv_wc){ .opcode = IBV_WC_SEND });
		request_log_recall_all(&log->receives);
		request_log_post(&log->receives, 0, post_again, qp);
	} else {
		give_up(qp);
	}
	cq_set_deliver(qp->send_cq->set);
	cq_unlock(qp->send_cq);
}

void datagrams_stop(struct adopted_qp *qp)
{
	if (!qp->datagrams)
		return;
	datagrams_revive(qp);
	cq_lock(qp->send_cq);
	qp->datagrams->is_stopped = true;
	cq_unlock(qp->send_cq);
}

void datagrams_free(struct adopted_qp *qp)
{
	if (!qp->datagrams)
		return;
	if (qp->datagrams->has_room)
		cqs_unreserve(qp->send_cq, qp->recv_cq, &qp->cap);
	log_free(qp->datagrams);
}

/* A bad lkey gives only flushes too, and the program must see those. */
static bool has_good_memory(const struct adopted_qp *qp, const struct ibv_send_wr *wr)
{
	struct adopted_pd *pd = object_find(qp->verbs->pd);
	struct region region;

	for (int i = 0; i < wr->num_sge && !(wr->send_flags & IBV_SEND_INLINE); i++)
		if (wr->sg_list[i].length &&
		    !(pd && pd_find_region(pd, wr->sg_list[i].lkey, &region) &&
		      region_covers(&region, &wr->sg_list[i], 0)))
			return false;
	return true;
}

int datagrams_post_send(const struct adopted_qp *qp, struct ibv_send_wr *wr,
			struct ibv_send_wr **bad_wr)
{
	int error, cancel_state = cancellation_off();

	cq_lock(qp->send_cq);
	error = qp->context->ops.post_send(qp->verbs, wr, bad_wr);
	for (; wr && !(error && (!bad_wr || wr == *bad_wr)); wr = wr->next) {
		qp->datagrams->is_stopped |= !has_good_memory(qp, wr);
		if (qp->signals_all || (wr->send_flags & IBV_SEND_SIGNALED))
			request_log_add_posted(&qp->datagrams->sends,
					       &(struct ibv_recv_wr){ .wr_id = wr->wr_id }, 0,
					       NULL);
	}
	cq_unlock(qp->send_cq);
	cancellation_restore(cancel_state);
	return error;
}

int datagrams_post_recv(const struct adopted_qp *qp, struct ibv_recv_wr *wr,
			struct ibv_recv_wr **bad_wr)
{
	int error;

	cq_lock(qp->recv_cq);
	error = qp->context->ops.post_recv(qp->verbs, wr, bad_wr);
	request_log_add_posted(&qp->datagrams->receives, wr, error, bad_wr);
	cq_unlock(qp->recv_cq);
	return error;
}

/*
 * Linux 6.12 flushes a send that has no route, and 6.1 gives it this status. A bad receive gets
 * the same status, and only the wr_id or the port's state tells the two apart.
 */
static bool is_unrouted_send(const struct adopted_qp *qp, const struct ibv_wc *wc)
{
	const struct logged_request *receive =
		list_first(&qp->datagrams->receives.posted, struct logged_request, node);
	struct ibv_port_attr port;

	if (wc->status != IBV_WC_LOC_QP_OP_ERR)
		return false;
	return !receive || receive->wr_id != wc->wr_id ||
	       (!ibv_query_port(qp->verbs->context, SOFT_ROCE_PORT, &port) &&
		port.state != IBV_PORT_ACTIVE);
}

bool datagrams_take_completion(struct adopted_qp *qp, const struct ibv_wc *wc)
{
	struct datagram_log *log = qp->datagrams;
	bool may_hide = wc->status == IBV_WC_WR_FLUSH_ERR || is_unrouted_send(qp, wc);

	if (!wc->status) {
		request_log_complete(wc->opcode & IBV_WC_RECV ? &log->receives : &log->sends,
				     wc->wr_id);
	} else if (log->awaits_revival && !may_hide) {
		log->is_stopped = true;
		if (!request_log_complete(&log->receives, wc->wr_id))
			request_log_complete(&log->sends, wc->wr_id);
	} else if (!log->is_stopped && !log->awaits_revival) {
		log->awaits_revival = may_hide && qp->context->has_matched;
		log->is_stopped = !log->awaits_revival;
		if (log->awaits_revival)
			qp_report_soon(qp);
	}
	return !may_hide || !log->awaits_revival;
}
