/* What the device's completions mean for the rings, and the completions the application gets. */
#include "lib/client/conn.h"
#include "lib/client/managed/replay_queue.h"

static bool has_news(const struct replay_queue *replay)
{
	return replay->send.head != replay->send.done || replay->recv.head != replay->recv.done;
}

void replay_queue_offer(struct replay_queue *replay)
{
	if (has_news(replay) && list_empty(&replay->ready_node))
		list_append(&replay->group->ready, &replay->ready_node);
}

void replay_queue_advance(struct replay_queue *replay, uint32_t end)
{
	struct ring *ring = &replay->send;
	uint32_t before = ring->done;

	while (end != ring->tail && send_at(replay, end)->decided)
		end++;
	ring->done = end;
	if (ring->posted - before < end - before)
		ring->posted = end;
}

/* These would fail again on any QP. Others are the fabric's or the device's. */
static bool is_own_error(enum ibv_wc_status status)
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

static void note_own_error(struct replay_queue *replay, const struct ibv_wc *wc)
{
	if (!replay->own_error.reason)
		replay->own_error = fault_from_completion(REASON_BAD_REQUEST, wc);
}

/* Soft-RoCE refuses a good READ whose response it once failed to send, as when a link goes down. */
static bool gets_second_try(const struct replay_queue *replay, struct send_request *request,
			    const struct ibv_wc *wc)
{
	if (!replay->soft_roce || request->refused || !request_is(request, OP(RDMA_READ)) ||
	    wc->status != IBV_WC_REM_ACCESS_ERR)
		return false;
	request->refused = true;
	return true;
}

/* Only the first failure says anything: the unsignalled sends before it were acknowledged. */
static void fail_send(struct replay_queue *replay, uint32_t index, const struct ibv_wc *wc)
{
	struct send_request *request = send_at(replay, index);
	bool local = wc->status < IBV_WC_REM_INV_REQ_ERR;

	if (replay->send_failed)
		return;
	if (is_own_error(wc->status) && !gets_second_try(replay, request, wc)) {
		note_own_error(replay, wc);
		request->status = wc->status;
		request->decided = true;
		/*
		 * Nothing passes a refused request, but a READ may be refused only when it is
		 * repeated. A response that cannot be stored stops none.
		 */
		if (!request_is(request, local ? OPS_FETCHING : OP(RDMA_READ)))
			replay->send.posted = index + 1;
	}
	replay_queue_advance(replay, index);
}

/* Whoever was refused may poll, get nothing, and go to sleep. */
static void made_room_silently(struct replay_queue *replay)
{
	if (!replay->starved)
		return;
	replay->starved = false;
	replay->group->has_room = true;
	group_announce(replay->group);
}

static bool complete_send(struct replay_queue *replay, uint32_t slot, struct ibv_wc *wc,
			  bool may_deliver)
{
	struct ring *ring = &replay->send;
	uint32_t index = ring->done + ((slot - ring->done) & ring->mask);
	const struct send_request *request = &replay->sends[slot];

	if (wc->status) {
		fail_send(replay, index, wc);
		return false;
	}
	may_deliver &= ring->head == ring->done;
	replay->psn_done = request->psn_end;
	replay_queue_advance(replay, index + 1);
	/* Those that it passes over were unsignalled, or they would have come first. */
	if (!may_deliver)
		return false;
	ring->head = index + 1;
	wc->wr_id = request->wr_id;
	if (!request->signalled)
		made_room_silently(replay);
	return request->signalled;
}

static bool complete_recv(struct replay_queue *replay, struct ibv_wc *wc, bool may_deliver)
{
	struct ring *ring = &replay->recv;
	struct recv_request *request = recv_at(replay, ring->done);

	if (wc->status && !is_own_error(wc->status))
		return false;
	if (wc->status)
		note_own_error(replay, wc);
	else
		replay->receives++;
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

bool replay_queue_complete(struct replay_queue *replay, struct ibv_wc *wc, bool may_deliver)
{
	enum work_kind kind = work_of(wc->wr_id).kind;
	bool delivered = false;

	if (kind == WORK_SEND) {
		delivered =
			complete_send(replay, work_of(wc->wr_id).offset / sizeof(*replay->sends),
				      wc, may_deliver);
	} else if (kind == WORK_RECV) {
		delivered = complete_recv(replay, wc, may_deliver);
	} else if (kind == WORK_LOOKUP && !wc->status) {
		lookup_finish(replay);
	} else if (!wc->status) {
		replay->checkpointing = false;
		replay->psn_done = replay->checkpoint_psn;
		replay_queue_advance(replay, replay->checkpoint);
	}
	if (wc->status) {
		replay->send.qp = NULL;
		replay->send_failed |= kind == WORK_SEND;
	} else if (replay->blocked) {
		replay_queue_pump_sends(replay);
	}
	replay_queue_offer(replay);
	return delivered;
}

static struct ibv_wc outcome(const struct replay_queue *replay, uint64_t wr_id, uint8_t status)
{
	struct ibv_wc wc = { .wr_id = wr_id, .status = status, .qp_num = replay->qpn };

	if (status == RDMAC_WC_NOT_RUN || status == RDMAC_WC_UNKNOWN)
		wc.vendor_err = replay->ending_errno;
	else if (status && status == replay->own_error.status)
		wc.vendor_err = replay->own_error.vendor_err;
	return wc;
}

static int report_sends(struct replay_queue *replay, int count, struct ibv_wc *wc)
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

	while (stored < count && replay->send.head != replay->send.done) {
		const struct send_request *request = send_at(replay, replay->send.head++);

		if (!request->signalled && !request->status)
			continue;
		wc[stored] = outcome(replay, request->wr_id, request->status);
		wc[stored].opcode = opcodes[request->wr.opcode];
		wc[stored++].byte_len = request->length;
	}
	return stored;
}

static int report_recvs(struct replay_queue *replay, int count, struct ibv_wc *wc)
{
	int stored = 0;

	for (; stored < count && replay->recv.head != replay->recv.done; stored++) {
		const struct recv_request *request = recv_at(replay, replay->recv.head++);

		wc[stored] = outcome(replay, request->wr_id, request->status);
		wc[stored].opcode = request->status ? IBV_WC_RECV : request->opcode;
		if (request->status)
			continue;
		wc[stored].wc_flags = request->wc_flags;
		wc[stored].byte_len = request->byte_len;
		wc[stored].imm_data = request->imm_data;
	}
	return stored;
}

int replay_queue_report(struct replay_queue *replay, int count, struct ibv_wc *wc)
{
	uint32_t head = replay->send.head;
	int stored = report_sends(replay, count, wc);

	if (!stored && head != replay->send.head)
		made_room_silently(replay);
	stored += report_recvs(replay, count - stored, wc + stored);
	list_remove(&replay->ready_node);
	replay_queue_offer(replay);
	if (replay->conn->close_waits && !has_news(replay))
		group_release_close(replay->conn);
	return stored;
}
