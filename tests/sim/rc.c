/*
 * The RC transport. Each run of a QP sends every packet that is not acknowledged, in order, until
 * one is lost; then the acknowledgements come back, until one of those is. So requests can have
 * run at the responder, whole or in part, without the requester knowing.
 *
 * Under reordering a packet is held back, and the responder refuses those that overtake it with a
 * NAK. It arrives before a later run or after its own retransmission, and at the latest just before
 * the responder enters ERR, which can be long after the requester has flushed its request.
 */
#include "tests/sim/rc.h"

#include <errno.h>
#include <string.h>

#include "lib/verbs/vendor.h"

#define RNR_DELAY (30 * MSEC)
#define NAK_DELAY_MAX (20 * MSEC)
#define VENDOR_TIMEOUT 129

struct rc_faults rc_faults;
unsigned int rc_last_wqe_percent = 50;
struct rc_reordering rc_reordering;
struct rc_empty_requests rc_empty_requests;

/* The library takes this vendor to name the send that failed, as the model does. */
#define NO_HABITS                                                                                  \
	{                                                                                          \
		.name = "no adapter", .vendor_id = MELLANOX_VENDOR                                 \
	}

struct adapter rc_adapter = NO_HABITS;

void rc_use_adapter(const struct adapter *adapter)
{
	rc_adapter = adapter ? *adapter : (struct adapter)NO_HABITS;
}

enum outcome {
	TAKEN,
	LOST,
	OVERTAKEN,
	NOT_READY,
	REFUSED,
};

static bool is_atomic(const struct work *work)
{
	return work->wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ||
	       work->wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

static bool has_response(const struct work *work)
{
	return work->wr.opcode == IBV_WR_RDMA_READ || is_atomic(work);
}

static bool is_write(const struct work *work)
{
	return work->wr.opcode == IBV_WR_RDMA_WRITE ||
	       work->wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* How far `to` is ahead of `from`, or behind it if negative. */
static int32_t psn_distance(uint32_t from, uint32_t to)
{
	return (int32_t)((to - from) << 8) / 256;
}

/* Copies between a buffer and a request's SGEs. With a NULL buffer it only checks the keys. */
static bool copy(struct ibv_pd *pd, struct work *work, size_t offset, uint8_t *buffer, size_t size,
		 bool into_work)
{
	if (work->wr.send_flags & IBV_SEND_INLINE) {
		if (buffer)
			memcpy(buffer, work->inline_data + offset, size);
		return true;
	}
	for (const struct ibv_sge *sge = work->sges; size; sge++) {
		size_t part = offset < sge->length ? MIN(size, sge->length - offset) : 0;
		uint8_t *memory = model_memory(pd, sge->lkey, sge->addr + offset, part,
					       into_work ? IBV_ACCESS_LOCAL_WRITE : 0);

		if (part && !memory)
			return false;
		if (part && buffer) {
			memmove(into_work ? memory : buffer, into_work ? buffer : memory, part);
			buffer += part;
		}
		offset -= MIN(offset, sge->length);
		size -= part;
	}
	return true;
}

static bool store_message(struct model_qp *responder, const struct work *message, size_t offset,
			  uint8_t *payload, size_t size)
{
	if (message->length > rc_adapter.scatter_max)
		return copy(responder->verbs.pd, responder->current_receive, offset, payload, size,
			    true);
	for (const struct ibv_sge *sge = responder->current_receive->sges; size; sge++) {
		size_t part = MIN(size, sge->length);

		if (part)
			memcpy((void *)(uintptr_t)sge->addr, payload, part);
		payload += part;
		size -= part;
	}
	return true;
}

/* Only wr_id, status and qp_num are valid in a failed completion, so the rest is garbage. */
static struct ibv_wc failure(const struct model_qp *qp, const struct work *work,
			     enum ibv_wc_status status)
{
	return (struct ibv_wc){ .wr_id = work->wr.wr_id,
				.status = status,
				.qp_num = qp->verbs.qp_num,
				.opcode = random_below(2) ? IBV_WC_RECV : IBV_WC_SEND,
				.byte_len = random_below(9999),
				.vendor_err = status == IBV_WC_RETRY_EXC_ERR ? VENDOR_TIMEOUT : 0 };
}

void rc_free_works(struct list *works)
{
	struct work *work;

	while ((work = list_pop(works, struct work, node)))
		object_free(work);
}

/* Fails the unsignalled sends that had finished. Returns the status that is left for the next. */
static enum ibv_wc_status fail_finished(struct model_qp *qp, enum ibv_wc_status status)
{
	struct work *work;

	while ((work = list_pop(&qp->finished, struct work, node))) {
		struct ibv_wc wc = failure(qp, work, status);

		model_complete(qp->verbs.send_cq, &wc, 1);
		qp->unsignalled--;
		object_free(work);
		status = IBV_WC_WR_FLUSH_ERR;
	}
	return status;
}

static void finish_send(struct model_qp *qp, struct work *work, enum ibv_wc_status status)
{
	static const enum ibv_wc_opcode opcodes[] = {
		IBV_WC_RDMA_WRITE, IBV_WC_RDMA_WRITE, IBV_WC_SEND,	IBV_WC_SEND,
		IBV_WC_RDMA_READ,  IBV_WC_COMP_SWAP,  IBV_WC_FETCH_ADD,
	};
	struct ibv_wc wc = { .wr_id = work->wr.wr_id,
			     .opcode = opcodes[work->wr.opcode],
			     .byte_len = work->length,
			     .qp_num = qp->verbs.qp_num };

	if (status)
		wc = failure(qp, work, fail_finished(qp, status));
	qp->unsignalled++;
	if (status || (work->wr.send_flags & IBV_SEND_SIGNALED)) {
		model_complete(qp->verbs.send_cq, &wc, qp->unsignalled);
		qp->unsignalled = 0;
		rc_free_works(&qp->finished);
	} else if (rc_adapter.blames_oldest) {
		list_append(&qp->finished, &work->node);
		return;
	}
	list_remove(&work->node);
	object_free(work);
}

static struct queue *receive_queue(struct model_qp *qp)
{
	return qp->verbs.srq ? &((struct model_srq *)qp->verbs.srq)->queue : &qp->receives;
}

static void finish_receive(struct model_qp *qp, struct ibv_wc wc)
{
	model_complete(qp->verbs.recv_cq, &wc, 0);
	receive_queue(qp)->used--;
	object_free(qp->current_receive);
	qp->current_receive = NULL;
}

static void flush(struct model_qp *qp)
{
	fail_finished(qp, IBV_WC_WR_FLUSH_ERR);
	if (!qp->sends.stuck)
		list_each(work, &qp->sends.works, struct work, node)
			finish_send(qp, work, IBV_WC_WR_FLUSH_ERR);
	if (!qp->flush_receives || qp->receives.stuck)
		return;
	qp->flush_receives = false;
	if (qp->verbs.srq && qp->current_receive &&
	    (rc_faults.soft_roce || rc_adapter.drops_shared_receive)) { /* with no completion */
		receive_queue(qp)->used--;
		object_free(qp->current_receive);
		qp->current_receive = NULL;
	}
	while (qp->current_receive ||
	       (qp->current_receive = list_pop(&qp->receives.works, struct work, node)))
		finish_receive(qp, failure(qp, qp->current_receive, IBV_WC_WR_FLUSH_ERR));
	if (qp->verbs.srq && !qp->reached_last_wqe && chance(rc_last_wqe_percent))
		model_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
	qp->reached_last_wqe = true;
}

static void deliver_late_packet(struct model_qp *responder);

void rc_enter_error(struct model_qp *qp)
{
	deliver_late_packet(qp);
	qp->state = qp->verbs.state = IBV_QPS_ERR;
	qp->flush_receives = true;
	timer_start(&qp->timer, 1 + random_below(200));
}

static enum outcome refuse(struct model_qp *responder, struct work *work, enum ibv_wc_status status)
{
	work->refusal = status;
	responder->has_late = false;
	rc_enter_error(responder);
	if (status == IBV_WC_REM_ACCESS_ERR)
		model_raise(responder, IBV_EVENT_QP_ACCESS_ERR);
	return REFUSED;
}

static enum outcome run_atomic(struct model_qp *responder, struct work *work)
{
	uint64_t *word = model_memory(responder->verbs.pd, work->wr.wr.atomic.rkey,
				      work->wr.wr.atomic.remote_addr, 8, IBV_ACCESS_REMOTE_ATOMIC);

	if (!word || !(responder->access & IBV_ACCESS_REMOTE_ATOMIC))
		return refuse(responder, work, IBV_WC_REM_ACCESS_ERR);
	work->atomic_result = *word;
	if (work->wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		*word += work->wr.wr.atomic.compare_add;
	else if (*word == work->wr.wr.atomic.compare_add)
		*word = work->wr.wr.atomic.swap;
	return TAKEN;
}

static uint8_t *remote_memory(struct model_qp *responder, const struct work *work)
{
	unsigned int access = is_write(work) ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;
	static uint8_t nothing;

	if (!(responder->access & access))
		return NULL;
	if (!work->length && !rc_empty_requests.checked)
		return &nothing;
	if (!work->length && model_cq(responder->verbs.send_cq)->watcher)
		return &nothing;
	return model_memory(responder->verbs.pd, work->wr.wr.rdma.rkey,
			    work->wr.wr.rdma.remote_addr, work->length, access);
}

static void deliver(struct model_qp *responder, const struct work *work)
{
	bool immediate = work->wr.opcode != IBV_WR_SEND;

	finish_receive(
		responder,
		(struct ibv_wc){ .wr_id = responder->current_receive->wr.wr_id,
				 .opcode = is_write(work) ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
				 .byte_len = work->length,
				 .imm_data = immediate ? work->wr.imm_data : 0,
				 .wc_flags = immediate ? IBV_WC_WITH_IMM : 0,
				 .qp_num = responder->verbs.qp_num });
}

static enum outcome take_data(struct model_qp *responder, struct work *work, uint32_t packet,
			      uint8_t *payload)
{
	uint32_t mtu = responder->mtu;
	size_t offset = (size_t)packet * mtu, size = MIN(work->length - offset, mtu);
	bool last = packet + 1 == work->packets;
	bool needs_receive = is_write(work) ? last && work->wr.opcode != IBV_WR_RDMA_WRITE : true;
	uint8_t *target = is_write(work) ? remote_memory(responder, work) : payload;

	if (!target)
		return refuse(responder, work, IBV_WC_REM_ACCESS_ERR);
	if (needs_receive && !responder->current_receive)
		responder->current_receive =
			list_pop(&receive_queue(responder)->works, struct work, node);
	if (needs_receive && !responder->current_receive)
		return NOT_READY;
	if (is_write(work)) {
		memcpy(target + offset, payload, size);
	} else {
		bool fits = offset + size <= responder->current_receive->length;

		if (!fits || !store_message(responder, work, offset, payload, size)) {
			finish_receive(responder,
				       failure(responder, responder->current_receive,
					       fits ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_LEN_ERR));
			return refuse(responder, work,
				      fits ? IBV_WC_REM_OP_ERR : IBV_WC_REM_INV_REQ_ERR);
		}
	}
	responder->got_full_size |= last && packet && work->length >= 2 * mtu;
	if (last && needs_receive)
		deliver(responder, work);
	return TAKEN;
}

static void miscount(struct model_qp *responder, const struct work *work, uint32_t packet,
		     enum outcome outcome)
{
	if (rc_faults.psn_mode == PSN_READ_AS_ONE && has_response(work))
		responder->psn_error -= work->packets - 1;
	else if (rc_faults.psn_mode == PSN_WITHOUT_ATOMICS)
		responder->psn_error -= is_atomic(work);
	else if (rc_faults.psn_mode == PSN_WITH_REFUSALS)
		responder->psn_error = outcome == NOT_READY;
	else if (rc_faults.psn_mode == PSN_WHOLE_REQUESTS && !has_response(work))
		responder->psn_error = -((packet + 1) % work->packets);
}

/* Runs a packet at the responder. It must be the next in sequence. */
static enum outcome take_packet(struct model_qp *responder, struct work *work, uint32_t packet,
				uint8_t *payload)
{
	uint32_t psns = has_response(work) ? work->packets : 1;
	enum outcome outcome = TAKEN;

	if (is_atomic(work))
		outcome = run_atomic(responder, work);
	else if (!has_response(work))
		outcome = take_data(responder, work, packet, payload);
	else if (!remote_memory(responder, work))
		outcome = refuse(responder, work, IBV_WC_REM_ACCESS_ERR);
	miscount(responder, work, packet, outcome);
	if (outcome == TAKEN)
		responder->attr.rq_psn = (responder->attr.rq_psn + psns) & PSN_MASK;
	return outcome;
}

static void deliver_late_packet(struct model_qp *responder)
{
	struct late_packet *late = &responder->late;
	struct model_qp *requester;

	if (!responder->has_late)
		return;
	responder->has_late = false;
	if (psn_distance(late->request.psn + late->index, responder->attr.rq_psn) ||
	    !model_device_lives(responder->verbs.context))
		return;
	rc_reordering.late_packets_run +=
		take_packet(responder, &late->request, late->index, late->payload) == TAKEN;
	/* The model keeps the responder's answer with the request. */
	requester = model_find_qp(responder->attr.dest_qp_num);
	if (!requester || requester->attr.dest_qp_num != responder->verbs.qp_num)
		return;
	list_each(work, &requester->sends.works, struct work, node)
		if (work->psn == late->request.psn) {
			work->atomic_result = late->request.atomic_result;
			work->refusal = late->request.refusal;
		}
}

/* This draws no random number when reordering is off. */
static bool is_reordered(void)
{
	return rc_reordering.percent && chance(rc_reordering.percent);
}

static enum outcome hold_back(struct model_qp *responder, const struct work *work, uint32_t packet,
			      const uint8_t *payload, size_t size)
{
	responder->late.request = *work;
	responder->late.index = packet;
	memcpy(responder->late.payload, payload, size);
	responder->has_late = true;
	return OVERTAKEN;
}

static bool spend(const struct model_qp *qp, long *left)
{
	if (*left < 0 || model_cq(qp->verbs.send_cq)->watcher)
		return true;
	if (!*left)
		return false;
	--*left;
	return true;
}

static bool is_dropped_as_empty(const struct model_qp *qp, const struct work *work)
{
	return rc_empty_requests.dropped && work->wr.opcode == IBV_WR_RDMA_WRITE && !work->length &&
	       !model_cq(qp->verbs.send_cq)->watcher;
}

static enum outcome lose_packet(struct model_qp *qp, struct model_qp *responder, struct work *work,
				uint32_t packet)
{
	size_t next = (size_t)(packet + 1) * qp->mtu;

	if (rc_faults.psn_mode == PSN_OUT_OF_ORDER && is_write(work) && next < work->length)
		copy(qp->verbs.pd, work, next, remote_memory(responder, work) + next,
		     work->length - next, false);
	return LOST;
}

static enum outcome send_work(struct model_qp *qp, struct model_qp *responder, struct work *work)
{
	int32_t done = psn_distance(work->psn, responder->attr.rq_psn);
	enum outcome outcome = done < 0 ? LOST : TAKEN;

	if (work->refusal)
		return REFUSED;
	while (outcome == TAKEN && (uint32_t)done < work->packets) {
		size_t size = has_response(work) ? 0 : MIN(work->length - done * qp->mtu, qp->mtu);
		uint8_t payload[MTU_MAX];

		if (responder->state == IBV_QPS_ERR || is_dropped_as_empty(qp, work) ||
		    !rdma_passes(qp->nic, responder->nic, size) ||
		    !spend(qp, &rc_faults.packets_left))
			return lose_packet(qp, responder, work, done);
		copy(qp->verbs.pd, work, (size_t)done * qp->mtu, payload, size, false);
		outcome = is_reordered() ? hold_back(responder, work, done, payload, size)
					 : take_packet(responder, work, done, payload);
		done += has_response(work) ? work->packets : 1;
	}
	return outcome;
}

/* A READ whose response was lost is run again, and sees the memory as it is then. */
static bool acknowledge(struct model_qp *qp, struct model_qp *responder, struct work *work)
{
	bool reads = work->wr.opcode == IBV_WR_RDMA_READ;
	uint8_t *source = reads ? remote_memory(responder, work) : (uint8_t *)&work->atomic_result;

	/* ACKs are cumulative, so reordering loses only a response that carries data. */
	if (!source || (has_response(work) && is_reordered()) ||
	    !rdma_passes(responder->nic, qp->nic, reads ? MIN(work->length, qp->mtu) : 0) ||
	    !spend(qp, &rc_faults.acks_left))
		return false;
	if (has_response(work))
		copy(qp->verbs.pd, work, 0, source, work->length, true);
	qp->sent_full_size |= is_write(work) && work->length >= 2 * qp->mtu;
	finish_send(qp, work, IBV_WC_SUCCESS);
	return true;
}

static bool is_addressed(const struct model_qp *qp)
{
	return qp->attr.ah_attr.grh.sgid_index == qp->nic->gid_index &&
	       model_device_lives(qp->verbs.context);
}

static struct model_qp *responder_of(const struct model_qp *qp)
{
	struct model_qp *other = model_find_qp(qp->attr.dest_qp_num);

	if (!other || !other->mtu || other->attr.dest_qp_num != qp->verbs.qp_num ||
	    other->first_rq_psn != qp->first_sq_psn || !is_addressed(qp) || !is_addressed(other) ||
	    !nic_is_addressed(other->nic, &qp->attr.ah_attr))
		return NULL;
	REQUIRE(other->mtu == qp->mtu, "the two ends have MTUs %u and %u", qp->mtu, other->mtu);
	return other;
}

static void fail_oldest(struct model_qp *qp, enum ibv_wc_status status)
{
	finish_send(qp, list_first(&qp->sends.works, struct work, node), status);
	rc_enter_error(qp);
	if (status == IBV_WC_RETRY_EXC_ERR && rc_adapter.timeout_raises)
		model_raise(qp, rc_adapter.timeout_event);
}

static bool keys_are_good(struct model_qp *qp, struct work *work)
{
	return copy(qp->verbs.pd, work, 0, NULL, work->length, has_response(work));
}

static bool has_bad_keys(struct model_qp *qp)
{
	list_each(work, &qp->sends.works, struct work, node)
		if (!keys_are_good(qp, work))
			return true;
	return false;
}

/* Returns how many requests have run whole, and what stopped the next. */
static unsigned int send_all(struct model_qp *qp, struct model_qp *responder, enum outcome *outcome)
{
	bool awaits_response = false;
	unsigned int whole = 0;

	list_each(work, &qp->sends.works, struct work, node) {
		if (((work->wr.send_flags & IBV_SEND_FENCE) && awaits_response) ||
		    !keys_are_good(qp, work))
			break;
		*outcome = send_work(qp, responder, work);
		if (*outcome != TAKEN)
			break;
		awaits_response |= has_response(work);
		whole++;
	}
	return whole;
}

void rc_run(void *owner)
{
	struct model_qp *qp = owner, *responder;
	struct work *oldest = list_first(&qp->sends.works, struct work, node);
	enum outcome outcome = LOST;
	unsigned int whole = 0, acknowledged = 0;
	bool answers;

	if (model_is_cut_off(qp->verbs.context))
		return;
	if (qp->state == IBV_QPS_ERR)
		flush(qp);
	if (qp->state != IBV_QPS_RTS || !oldest || qp->hangs)
		return;
	if (qp->retries > qp->attr.retry_cnt || !keys_are_good(qp, oldest)) {
		fail_oldest(qp,
			    keys_are_good(qp, oldest) ? IBV_WC_RETRY_EXC_ERR : IBV_WC_LOC_PROT_ERR);
		return;
	}
	responder = responder_of(qp);
	if (responder && responder->has_late && chance(50))
		deliver_late_packet(responder);
	answers = responder && responder->state != IBV_QPS_ERR &&
		  rdma_passes(qp->nic, responder->nic, 0);
	if (answers)
		whole = send_all(qp, responder, &outcome);
	while (acknowledged < whole &&
	       acknowledge(qp, responder, list_first(&qp->sends.works, struct work, node)))
		acknowledged++;
	if (acknowledged)
		qp->retries = 0;
	answers = answers && acknowledged == whole && rc_faults.acks_left &&
		  rdma_passes(responder->nic, qp->nic, 0);
	if (qp->retries || (answers && outcome == NOT_READY))
		qp->nic->retransmitted_at = world.now;

	/* An adapter that blames the oldest send does not wait for the sends ahead of a bad key. */
	if (rc_adapter.blames_oldest && has_bad_keys(qp))
		fail_oldest(qp, IBV_WC_LOC_PROT_ERR);
	else if (answers && outcome == REFUSED)
		fail_oldest(qp, list_first(&qp->sends.works, struct work, node)->refusal);
	else if (answers && outcome == NOT_READY)
		/* With a fixed delay, one QP of an SRQ could always come second. */
		timer_start(&qp->timer,
			    RNR_DELAY + (responder->verbs.srq ? random_below(RNR_DELAY) : 0));
	else if (acknowledged && acknowledged == whole && outcome == TAKEN) {
		if (!list_empty(&qp->sends.works))
			timer_start(&qp->timer, 1 + random_below(200));
	} else {
		qp->retries++;
		timer_start(&qp->timer, answers && outcome == OVERTAKEN
						? 1 + random_below(NAK_DELAY_MAX)
						: (4096LL << MAX(qp->attr.timeout,
								 rc_adapter.ack_timeout_min)) /
							  1000);
	}
}

static struct work *work_new(struct queue *queue, const struct ibv_sge *sges, int count)
{
	struct work *work;

	REQUIRE(count || !sges || !sges->length,
		"a request with no SGEs has a buffer in its list, which irdma would use");
	if (queue->used == queue->depth || count > MODEL_SGES)
		return NULL;
	work = object_new(sizeof(*work));
	for (int i = 0; i < count; i++) {
		work->sges[i] = sges[i];
		work->length += sges[i].length;
	}
	list_init(&work->node);
	list_append(&queue->works, &work->node);
	queue->used++;
	return work;
}

static void gather_inline(struct work *work)
{
	size_t offset = 0;

	REQUIRE(work->length <= MODEL_INLINE, "too much inline data");
	for (const struct ibv_sge *sge = work->sges; sge < work->sges + work->wr.num_sge; sge++) {
		memcpy(work->inline_data + offset, (void *)(uintptr_t)sge->addr, sge->length);
		offset += sge->length;
	}
}

static void check_soft_roce_can_retry(const struct model_qp *qp, const struct work *newest)
{
	bool atomic = newest->wr.opcode > IBV_WR_RDMA_READ;
	bool long_read = !atomic && newest->length > qp->mtu;

	/* What a program posts to its own QP is its own affair. */
	if (!rc_faults.soft_roce || qp->owner || newest->wr.opcode < IBV_WR_RDMA_READ)
		return;
	list_each(work, &qp->sends.works, struct work, node) {
		if (work == newest)
			break;
		REQUIRE(!(work->wr.send_flags & IBV_SEND_FENCE), "a fence could stick");
		REQUIRE(!atomic || work->wr.opcode >= IBV_WR_RDMA_READ,
			"an atomic could lose its result");
		REQUIRE(!long_read || work->wr.opcode >= IBV_WR_RDMA_READ,
			"a READ could be cut short");
	}
}

static void note_post(const struct model_qp *qp, struct queue *queue)
{
	queue->stuck |= rc_adapter.loses_flushes && qp->state == IBV_QPS_ERR &&
			!qp->moved_to_error && !queue->used;
}

int rc_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct model_qp *model = model_qp(qp);

	REQUIRE(model->state >= IBV_QPS_RTS, "a send was posted in state %d", model->state);
	note_post(model, &model->sends);
	for (; wr; wr = wr->next) {
		struct work *work = work_new(&model->sends, wr->sg_list, wr->num_sge);
		uint32_t mtu = MAX(model->mtu, MTU_MIN);

		if (!work) {
			*bad = wr;
			return ENOMEM;
		}
		work->wr = *wr;
		work->wr.send_flags |= model->signals_all ? IBV_SEND_SIGNALED : 0;
		check_soft_roce_can_retry(model, work);
		if (wr->send_flags & IBV_SEND_INLINE)
			gather_inline(work);
		work->psn = model->attr.sq_psn;
		work->packets = MAX((work->length + mtu - 1) / mtu, 1);
		if (model->state == IBV_QPS_RTS)
			model->attr.sq_psn = (work->psn + work->packets) & PSN_MASK;
		if (!timer_running(&model->timer))
			timer_start(&model->timer, 1 + random_below(200));
	}
	return 0;
}

static int post_receives(struct queue *queue, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	for (; wr; wr = wr->next) {
		struct work *work = work_new(queue, wr->sg_list, wr->num_sge);

		if (!work) {
			*bad = wr;
			return ENOMEM;
		}
		work->wr.wr_id = wr->wr_id;
	}
	return 0;
}

int rc_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	REQUIRE(!qp->srq, "a receive was posted to a QP that has an SRQ");
	note_post(model_qp(qp), &model_qp(qp)->receives);
	return post_receives(&model_qp(qp)->receives, wr, bad);
}

int rc_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return post_receives(&((struct model_srq *)srq)->queue, wr, bad);
}
