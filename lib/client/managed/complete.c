/* What the device's completions mean for the rings, and the completions the application gets. */
#include "lib/client/agent.h"
#include "lib/client/conn.h"
#include "lib/client/managed/replay_queue.h"

static bool has_news(const struct engine *engine)
{
	return engine->send.head != engine->send.done || engine->recv.head != engine->recv.done;
}

void engine_offer(struct engine *engine)
{
	if (has_news(engine) && list_empty(&engine->ready_node))
		list_append(&engine->group->ready, &engine->ready_node);
}

void engine_advance(struct engine *engine, uint32_t end)
{
	struct ring *ring = &engine->send;
	uint32_t before = ring->done;

	while (end != ring->tail && send_at(engine, end)->decided)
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

static void note_own_error(struct engine *engine, const struct ibv_wc *wc)
{
	if (!engine->own_error.reason)
		engine->own_error = fault_from_completion(REASON_BAD_REQUEST, wc);
}

/* Soft-RoCE refuses a good READ whose response it once failed to send, as when a link goes down. */
static bool gets_second_try(const struct engine *engine, struct send_request *request,
			    const struct ibv_wc *wc)
{
	if (!engine->soft_roce || request->refused || !request_is(request, OP(RDMA_READ)) ||
	    wc->status != IBV_WC_REM_ACCESS_ERR)
		return false;
	request->refused = true;
	return true;
}

/* Only the first failure says anything: the unsignalled sends before it were acknowledged. */
static void fail_send(struct engine *engine, uint32_t index, const struct ibv_wc *wc)
{
	struct send_request *request = send_at(engine, index);
	bool local = wc->status < IBV_WC_REM_INV_REQ_ERR;

	if (engine->send_failed)
		return;
	if (is_own_error(wc->status) && !gets_second_try(engine, request, wc)) {
		note_own_error(engine, wc);
		request->status = wc->status;
		request->decided = true;
		/*
		 * Nothing passes a refused request, but a READ may be refused only when it is
		 * repeated. A response that cannot be stored stops none.
		 */
		if (!request_is(request, local ? OPS_FETCHING : OP(RDMA_READ)))
			engine->send.posted = index + 1;
	}
	engine_advance(engine, index);
}

/* Whoever was refused may poll, get nothing, and go to sleep. */
static void made_room_silently(struct engine *engine)
{
	if (!engine->starved)
		return;
	engine->starved = false;
	engine->group->has_room = true;
	group_announce(engine->group);
}

static bool complete_send(struct engine *engine, uint32_t slot, struct ibv_wc *wc, bool may_deliver)
{
	struct ring *ring = &engine->send;
	uint32_t index = ring->done + ((slot - ring->done) & ring->mask);
	const struct send_request *request = &engine->sends[slot];

	if (wc->status) {
		fail_send(engine, index, wc);
		return false;
	}
	may_deliver &= ring->head == ring->done;
	engine->psn_done = request->psn_end;
	engine_advance(engine, index + 1);
	/* Those that it passes over were unsignalled, or they would have come first. */
	if (!may_deliver)
		return false;
	ring->head = index + 1;
	wc->wr_id = request->wr_id;
	if (!request->signalled)
		made_room_silently(engine);
	return request->signalled;
}

static bool complete_recv(struct engine *engine, struct ibv_wc *wc, bool may_deliver)
{
	struct ring *ring = &engine->recv;
	struct recv_request *request = recv_at(engine, ring->done);

	if (wc->status && !is_own_error(wc->status))
		return false;
	if (wc->status)
		note_own_error(engine, wc);
	else
		engine->receives++;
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

bool engine_complete(struct engine *engine, struct ibv_wc *wc, bool may_deliver)
{
	enum work_kind kind = work_of(wc->wr_id).kind;
	bool delivered = false;

	if (kind == WORK_SEND) {
		delivered =
			complete_send(engine, work_of(wc->wr_id).offset / sizeof(*engine->sends),
				      wc, may_deliver);
	} else if (kind == WORK_RECV) {
		delivered = complete_recv(engine, wc, may_deliver);
	} else if (kind == WORK_LOOKUP && !wc->status) {
		lookup_finish(engine);
	} else if (!wc->status) {
		engine->checkpointing = false;
		engine->psn_done = engine->checkpoint_psn;
		engine_advance(engine, engine->checkpoint);
	}
	if (wc->status) {
		engine->send.qp = NULL;
		engine->send_failed |= kind == WORK_SEND;
	} else if (engine->blocked) {
		engine_pump_sends(engine);
	}
	engine_offer(engine);
	return delivered;
}

static struct ibv_wc outcome(const struct engine *engine, uint64_t wr_id, uint8_t status)
{
	struct ibv_wc wc = { .wr_id = wr_id, .status = status, .qp_num = engine->qpn };

	if (status == RDMAC_WC_NOT_RUN || status == RDMAC_WC_UNKNOWN)
		wc.vendor_err = engine->ending_errno;
	else if (status && status == engine->own_error.status)
		wc.vendor_err = engine->own_error.vendor_err;
	return wc;
}

static int report_sends(struct engine *engine, int count, struct ibv_wc *wc)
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

	while (stored < count && engine->send.head != engine->send.done) {
		const struct send_request *request = send_at(engine, engine->send.head++);

		if (!request->signalled && !request->status)
			continue;
		wc[stored] = outcome(engine, request->wr_id, request->status);
		wc[stored].opcode = opcodes[request->wr.opcode];
		wc[stored++].byte_len = request->length;
	}
	return stored;
}

static int report_recvs(struct engine *engine, int count, struct ibv_wc *wc)
{
	int stored = 0;

	for (; stored < count && engine->recv.head != engine->recv.done; stored++) {
		const struct recv_request *request = recv_at(engine, engine->recv.head++);

		wc[stored] = outcome(engine, request->wr_id, request->status);
		wc[stored].opcode = request->status ? IBV_WC_RECV : request->opcode;
		if (request->status)
			continue;
		wc[stored].wc_flags = request->wc_flags;
		wc[stored].byte_len = request->byte_len;
		wc[stored].imm_data = request->imm_data;
	}
	return stored;
}

int engine_report(struct engine *engine, int count, struct ibv_wc *wc)
{
	uint32_t head = engine->send.head;
	int stored = report_sends(engine, count, wc);

	if (!stored && head != engine->send.head)
		made_room_silently(engine);
	stored += report_recvs(engine, count - stored, wc + stored);
	list_remove(&engine->ready_node);
	engine_offer(engine);
	if (engine->conn->close_waits && !has_news(engine))
		group_release_close(engine->conn);
	return stored;
}
