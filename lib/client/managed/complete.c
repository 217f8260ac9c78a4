/*
 * Applies the device's completions to the replay queue, and builds the application's completions.
 */
#include "lib/client/conn.h"
#include "lib/client/managed/replay_queue.h"

static bool has_unpolled(const struct replay_queue *queue)
{
	return queue->send.head != queue->send.done || queue->recv.head != queue->recv.done;
}

void replay_queue_mark_ready(struct replay_queue *queue)
{
	if (has_unpolled(queue) && list_empty(&queue->ready_node))
		list_append(&queue->group->ready, &queue->ready_node);
}

void replay_queue_advance(struct replay_queue *queue, uint32_t end)
{
	struct ring *ring = &queue->send;
	uint32_t before = ring->done;

	while (end != ring->tail && send_at(queue, end)->decided)
		end++;
	ring->done = end;
	if (ring->posted - before < end - before)
		ring->posted = end;
}

void replay_queue_cancel_recvs(struct replay_queue *queue)
{
	for (; queue->recv.done != queue->recv.tail; queue->recv.done++)
		recv_at(queue, queue->recv.done)->status = RDMAC_WC_NOT_RUN;
	replay_queue_mark_ready(queue);
}

/* A request with one of these errors would fail again on any QP. Other errors are recoverable. */
static bool is_request_error(enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_LOC_LEN_ERR:
	case IBV_WC_LOC_PROT_ERR:
	case IBV_WC_LOC_ACCESS_ERR:
	case IBV_WC_REM_INV_REQ_ERR:
	case IBV_WC_REM_ACCESS_ERR:
	case IBV_WC_REM_OP_ERR:
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return true;
	default:
		return false;
	}
}

static void note_request_error(struct replay_queue *queue, const struct ibv_wc *wc)
{
	if (!queue->request_error.reason)
		queue->request_error = fault_from_completion(REASON_BAD_REQUEST, wc);
}

/* Soft-RoCE refuses a good READ whose response it once failed to send, as when a link goes down. */
static bool gets_second_try(const struct replay_queue *queue, struct send_request *request,
			    const struct ibv_wc *wc)
{
	if (!queue->soft_roce || request->refused || !request_is(request, OP(RDMA_READ)) ||
	    wc->status != IBV_WC_REM_ACCESS_ERR)
		return false;
	request->refused = true;
	return true;
}

static bool is_local_error(const struct ibv_wc *wc)
{
	return wc->status < IBV_WC_REM_INV_REQ_ERR;
}

/*
 * Finds the last send that can have caused an error which was reported for the send at `index`.
 * Returns false if the cause can also be a request of the library's own.
 *
 * Some devices report it for the oldest send that has had no completion. The peer's refusal
 * acknowledges all before the refused send, so none of those was signalled. A local error can
 * overtake any number of sends.
 */
static bool find_last_suspect(const struct replay_queue *queue, uint32_t index,
			      const struct ibv_wc *wc, uint32_t *last)
{
	*last = index;
	if (queue->generation->pd->device->names_failed_send)
		return true;
	for (; index != queue->send.posted; index++) {
		const struct send_request *request = send_at(queue, index);

		if (request->decided)
			continue;
		*last = index;
		if (!is_local_error(wc) && (request->wr.send_flags & IBV_SEND_SIGNALED))
			return true;
	}
	return !queue->looking_up && !queue->checkpointing;
}

/* The connection will close. If several sends are suspects, reconcile() finds them in doubt. */
static void blame_send(struct replay_queue *queue, uint32_t index, const struct ibv_wc *wc)
{
	uint32_t last;
	bool bounded = find_last_suspect(queue, index, wc, &last);

	note_request_error(queue, wc);
	queue->error_unplaced = !bounded || last != index;
	if (!queue->error_unplaced) {
		send_at(queue, index)->status = wc->status;
		send_at(queue, index)->decided = true;
	}
	/*
	 * No later send ran after a refused one, with two exceptions. A READ may be refused only
	 * when it is retransmitted. And a response that cannot be stored locally does not stop the
	 * peer from running later sends.
	 */
	if (!request_is(send_at(queue, last), is_local_error(wc) ? OPS_FETCHING : OP(RDMA_READ)))
		queue->send.posted = last + 1;
}

/* Only the first failed send is informative: the unsignalled sends before it were acknowledged. */
static void fail_send(struct replay_queue *queue, uint32_t index, const struct ibv_wc *wc)
{
	if (queue->send_failed)
		return;
	if (is_request_error(wc->status) && !gets_second_try(queue, send_at(queue, index), wc))
		blame_send(queue, index, wc);
	replay_queue_advance(queue, index);
}

/* Slots were freed with no completion, so wake a thread that waits for room in the send queue. */
static void announce_room(struct replay_queue *queue)
{
	if (!queue->send_was_full)
		return;
	queue->send_was_full = false;
	queue->group->has_room = true;
	group_update_fd(queue->group);
}

static bool complete_send(struct replay_queue *queue, uint32_t slot, struct ibv_wc *wc,
			  bool may_deliver)
{
	struct ring *ring = &queue->send;
	uint32_t index = ring->done + ((slot - ring->done) & ring->mask);
	const struct send_request *request = &queue->sends[slot];

	if (wc->status) {
		fail_send(queue, index, wc);
		return false;
	}
	may_deliver &= ring->head == ring->done;
	queue->psn_done = request->psn_end;
	replay_queue_advance(queue, index + 1);
	/*
	 * The sends that this one passes over were unsignalled, or they would have completed first.
	 */
	if (!may_deliver)
		return false;
	ring->head = index + 1;
	wc->wr_id = request->wr_id;
	if (!request->signalled)
		announce_room(queue);
	return request->signalled;
}

/* The device has accepted a message for memory that is not registered: see divert_bad_sges(). */
static void refuse_recv(struct replay_queue *queue, struct ibv_wc *wc)
{
	wc->status = IBV_WC_LOC_PROT_ERR;
	wc->vendor_err = 0;
	note_request_error(queue, wc);
	wc_summary_add(&queue->generation->wc_summary, wc);
	queue->generation->failing = true;
	group_alert_agent(queue->generation);
}

/*
 * Soft-RoCE gives a short or unregistered buffer this status. An adopted program must see it, and a
 * pool must not give that buffer to the next QP.
 */
static bool is_receive_error(const struct replay_queue *queue, enum ibv_wc_status status)
{
	return is_request_error(status) ||
	       (queue->soft_roce && status == IBV_WC_LOC_QP_OP_ERR &&
		(queue->conn->options.adopted || queue->generation->pool_srq));
}

bool replay_queue_count_receive(struct replay_queue *queue, const struct ibv_wc *wc)
{
	queue->recv_failed |= wc->status != IBV_WC_SUCCESS;
	if (wc->status && !is_receive_error(queue, wc->status))
		return false;
	if (wc->status)
		note_request_error(queue, wc);
	else
		replay_queue_count_message(queue, wc);
	return true;
}

static bool complete_recv(struct replay_queue *queue, struct ibv_wc *wc, bool may_deliver)
{
	struct ring *ring = &queue->recv;
	struct recv_request *request = recv_at(queue, ring->done);

	/* Soft-RoCE reports a bad lkey as an internal error. */
	if (wc->status == IBV_WC_LOC_QP_OP_ERR && recv_reached_bad_key(request, UINT32_MAX))
		wc->status = IBV_WC_LOC_PROT_ERR;
	if (!replay_queue_count_receive(queue, wc))
		return false;
	if (!wc->status && wc->opcode == IBV_WC_RECV && recv_reached_bad_key(request, wc->byte_len))
		refuse_recv(queue, wc);
	if (ring->done++ == ring->head && may_deliver && !wc->status) {
		ring->head++;
		wc->wr_id = request->wr_id;
		return true;
	}
	request->status = wc->status;
	request->opcode = wc->opcode;
	request->wc_flags = wc->wc_flags;
	request->byte_len = wc->byte_len;
	request->imm_data = wc->imm_data;
	return false;
}

bool replay_queue_complete(struct replay_queue *queue, struct ibv_wc *wc, bool may_deliver)
{
	enum work_kind kind = work_of(wc->wr_id).kind;
	bool delivered = false;

	if (kind == WORK_SEND) {
		delivered = complete_send(queue, work_of(wc->wr_id).offset / sizeof(*queue->sends),
					  wc, may_deliver);
	} else if (kind == WORK_RECV) {
		delivered = complete_recv(queue, wc, may_deliver);
	} else if (kind == WORK_LOOKUP && !wc->status) {
		lookup_finish(queue);
	} else if (!wc->status) {
		queue->checkpointing = false;
		queue->psn_done = queue->checkpoint_psn;
		replay_queue_advance(queue, queue->checkpoint);
	}
	if (wc->status) {
		queue->send.qp = NULL;
		queue->send_failed |= kind == WORK_SEND;
	} else if (queue->blocked) {
		replay_queue_post_sends(queue);
	}
	replay_queue_mark_ready(queue);
	return delivered;
}

static struct ibv_wc outcome(const struct replay_queue *queue, uint64_t wr_id, uint8_t status)
{
	struct ibv_wc wc = { .wr_id = wr_id, .status = status, .qp_num = queue->qpn };

	if (status == RDMAC_WC_NOT_RUN || status == RDMAC_WC_UNKNOWN)
		wc.vendor_err = queue->ending_errno;
	else if (status && status == queue->request_error.status)
		wc.vendor_err = queue->request_error.vendor_err;
	return wc;
}

static int report_sends(struct replay_queue *queue, int count, struct ibv_wc *wc)
{
	static const enum ibv_wc_opcode opcodes[] = {
		[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
		[IBV_WR_SEND] = IBV_WC_SEND,
		[IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
		[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
	};
	int stored = 0;

	while (stored < count && queue->send.head != queue->send.done) {
		const struct send_request *request = send_at(queue, queue->send.head++);

		if (!request->signalled && !request->status)
			continue;
		wc[stored] = outcome(queue, request->wr_id, request->status);
		wc[stored].opcode = opcodes[request->wr.opcode];
		wc[stored++].byte_len = request->length;
	}
	return stored;
}

static int report_recvs(struct replay_queue *queue, int count, struct ibv_wc *wc)
{
	int stored = 0;

	for (; stored < count && queue->recv.head != queue->recv.done; stored++) {
		const struct recv_request *request = recv_at(queue, queue->recv.head++);

		wc[stored] = outcome(queue, request->wr_id, request->status);
		wc[stored].opcode = request->status ? IBV_WC_RECV : request->opcode;
		if (request->status)
			continue;
		wc[stored].wc_flags = request->wc_flags;
		wc[stored].byte_len = request->byte_len;
		wc[stored].imm_data = request->imm_data;
	}
	return stored;
}

int replay_queue_report(struct replay_queue *queue, int count, struct ibv_wc *wc)
{
	uint32_t head = queue->send.head;
	int stored = report_sends(queue, count, wc);

	if (!stored && head != queue->send.head)
		announce_room(queue);
	stored += report_recvs(queue, count - stored, wc + stored);
	list_remove(&queue->ready_node);
	replay_queue_mark_ready(queue);
	if (queue->conn->close_deferred && !has_unpolled(queue))
		group_allow_close(queue->conn);
	return stored;
}
