/* Turns what a device or the client library reports for a QP into what verbs would have reported.
 */
#include "lib/adopt/qp.h"

static uint64_t pack_error(const struct ibv_wc *wc)
{
	return (uint64_t)wc->vendor_err << 32 | wc->status;
}

/* A flush stands for the error until a real one comes. */
static void note_error(struct adopted_qp *qp, const struct ibv_wc *wc)
{
	uint64_t known = qp->error;

	if (!qp->is_watched || (known && ((uint32_t)known != IBV_WC_WR_FLUSH_ERR ||
					  wc->status == IBV_WC_WR_FLUSH_ERR)))
		return;
	qp->error = pack_error(wc);
	qp_report_soon(qp);
}

/* For a request that was posted before the QP was given back. Returns whether the program gets it.
 */
static bool restore_wr_id(const struct adopted_qp *qp, struct ibv_wc *wc)
{
	const struct replay_queue *queue = &qp->recorder->managed->replay_queue;
	union work_id work = work_of(wc->wr_id);

	if (work.kind == WORK_RECV && work.offset <= queue->recv.mask * sizeof(*queue->recvs)) {
		wc->wr_id = queue->recvs[work.offset / sizeof(*queue->recvs)].wr_id;
	} else if (work.kind == WORK_SEND &&
		   work.offset <= queue->send.mask * sizeof(*queue->sends)) {
		const struct send_request *request = &queue->sends[work.offset / sizeof(*request)];

		wc->wr_id = request->wr_id;
		return request->signalled || wc->status;
	}
	return true;
}

bool qp_take_completion(struct cq_member *member, const struct adopted_cq *cq, struct ibv_wc *wc)
{
	struct adopted_qp *qp = member->qp;

	if (member->generation && wc->status && !qp_keeps_errors(qp))
		recording_bypass(qp);
	if (member->generation) {
		bool is_programs = group_dispatch_foreign(member->generation, wc);

		wc->qp_num = qp->own.qpn;
		return is_programs;
	}
	if (qp->datagrams)
		return datagrams_take_completion(qp, wc);
	if (wc->status && !qp_is_recorded(qp))
		note_error(qp, wc);
	if (member->srq && !srq_take_other(member, cq, wc))
		return false;
	if (qp_is_recorded(qp))
		return !wr_id_is_ours(wc->wr_id);
	return qp->recording == RECORDING_OFF || restore_wr_id(qp, wc);
}

/* In verbs one send fails with a reason, and all that follow it are flushed. */
static void set_send_status(struct adopted_qp *qp, struct ibv_wc *wc)
{
	bool has_no_reason = wc->status == RDMAC_WC_NOT_RUN || wc->status == RDMAC_WC_UNKNOWN ||
			     wc->status == RDMAC_WC_RESULT_LOST;

	if (qp->has_failed_send || has_no_reason) {
		wc->status = qp->has_failed_send ? IBV_WC_WR_FLUSH_ERR : qp->first_failure;
		wc->vendor_err = 0;
	}
	qp->has_failed_send |= wc->status != IBV_WC_SUCCESS;
}

void qp_deliver(struct adopted_qp *qp, struct ibv_wc *wc)
{
	bool is_receive = wc->opcode & IBV_WC_RECV;

	if (!is_receive)
		set_send_status(qp, wc);
	else if (wc->status == RDMAC_WC_NOT_RUN)
		wc->vendor_err = 0;
	wc->qp_num = qp->own.qpn;
	if (!wc->status || !qp->is_abandoned)
		cq_deliver(is_receive ? qp->recv_cq : qp->send_cq, wc);
}

void qp_flush_kept_receives(struct adopted_qp *qp)
{
	qp->recording = RECORDING_ENDED;
	qp_release_last_wqe(qp);
	replay_queue_cancel_recvs(&qp->recorder->managed->replay_queue);
	cq_set_deliver(qp->send_cq->set);
}

/* Whether the peer's QP has ended in a way that a real QP would not have noticed. */
static bool peer_has_ended_alone(const struct fault *ending)
{
	bool we_refused =
		ending->status >= IBV_WC_REM_INV_REQ_ERR && ending->status <= IBV_WC_REM_OP_ERR;

	return fault_peer_has_left(ending) ||
	       (ending->remote && ending->reason == REASON_BAD_REQUEST && !we_refused);
}

/*
 * A real QP does not notice that its peer has left until it sends. A program that is about to
 * finish too would take flushed receives for a failure.
 */
bool qp_take_ending(struct rdmac_conn *conn)
{
	const struct replay_queue *queue = &conn->managed->replay_queue;
	const struct fault *ending = &conn->ending;
	struct adopted_qp *qp = conn->context;

	if (qp->recording != RECORDING_ON)
		return false;
	if (qp->first_failure != IBV_WC_WR_FLUSH_ERR && peer_has_ended_alone(ending) &&
	    !conn->managed->incomplete) {
		qp->recording = RECORDING_PEER_GONE;
		return true;
	}
	qp->recording = RECORDING_ENDED;
	qp_release_last_wqe(qp);
	if (qp->first_failure == IBV_WC_WR_FLUSH_ERR || ending->remote)
		return false;
	if (ending->reason == REASON_BAD_REQUEST)
		qp->first_failure = queue->error_unplaced ? ending->status : IBV_WC_WR_FLUSH_ERR;
	else if (ending->reason == REASON_QP_FAILED)
		qp->first_failure = IBV_WC_LOC_QP_OP_ERR;
	else if (ending->reason == REASON_KEEPS_FAILING)
		qp->first_failure = ending->status ? ending->status : IBV_WC_WR_FLUSH_ERR;
	return false;
}

void qp_fail_soon(struct adopted_qp *qp, struct fault failure)
{
	if (!qp->failure.reason)
		qp->failure = failure;
	qp_report_soon(qp);
}

void qp_handle_failure(struct adopted_qp *qp)
{
	struct fault failure;

	if (qp->is_dying)
		return;
	if (qp->datagrams)
		datagrams_revive(qp);
	if (!qp->srq)
		return;
	cq_lock(qp->recv_cq);
	failure = qp->failure;
	qp->failure = FAULT(REASON_NONE);
	cq_unlock(qp->recv_cq);
	if (failure.reason && qp_can_heal(qp))
		conn_close(qp->recorder, failure);
	else if (failure.reason)
		qp_move_to_error(qp->verbs);
}
