/* Implements adapter_queue.h. */
#include "tests/lab/programs/adapter_queue.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/util.h"

#define SGES_MAX 8
#define INLINE_MAX 512
/* What Soft-RoCE is given for every send. They complete in order. */
#define SEND_WR_ID 0xada97e25e4d00000
/* A QP that works has this long after its retries to report the timeout itself. */
#define TIMEOUT_MARGIN (2 * SECOND)

struct shadow_send {
	struct ibv_send_wr wr;
	struct ibv_sge sges[SGES_MAX];
	uint8_t inline_data[INLINE_MAX];
};

/* A completion that the application has yet to poll. */
struct completion {
	struct list node;
	struct ibv_cq *cq;
	struct ibv_wc wc;
};

const struct adapter *adapter;
struct ibv_context_ops soft_roce;
struct list shadow_qps = { &shadow_qps, &shadow_qps };
struct shadow_counts counts;
bool kernel_hangs_qps;
static struct list completions = { &completions, &completions };

void require(bool condition, const char *message)
{
	if (condition)
		return;
	fprintf(stderr, "adapter.so: %s\n", message);
	_Exit(125);
}

void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	require(memory, "out of memory");
	return memory;
}

void shadow_add(struct ibv_qp *verbs, uint32_t depth)
{
	struct shadow_qp *qp = allocate(sizeof(*qp));

	qp->verbs = verbs;
	qp->depth = depth;
	qp->sends = allocate(depth * sizeof(*qp->sends));
	list_init(&qp->node);
	list_append(&shadow_qps, &qp->node);
}

static void completion_free(struct completion *completion)
{
	list_remove(&completion->node);
	free(completion);
}

/* The adapters purge a destroyed QP's completions. */
void shadow_remove(struct shadow_qp *qp)
{
	list_each(completion, &completions, struct completion, node)
		if (completion->wc.qp_num == qp->verbs->qp_num &&
		    (completion->cq == qp->verbs->send_cq || completion->cq == qp->verbs->recv_cq))
			completion_free(completion);
	list_remove(&qp->node);
	free(qp->sends);
	free(qp);
}

static struct shadow_qp *find(const struct ibv_context *context, uint32_t qpn)
{
	list_each(qp, &shadow_qps, struct shadow_qp, node)
		if (qp->verbs->qp_num == qpn && qp->verbs->context == context)
			return qp;
	return NULL;
}

struct shadow_qp *shadow_of(const struct ibv_qp *verbs)
{
	struct shadow_qp *qp = find(verbs->context, verbs->qp_num);

	require(qp, "only QPs from ibv_create_qp() are supported");
	return qp;
}

static struct shadow_send *send_at(const struct shadow_qp *qp, uint64_t index)
{
	return &qp->sends[index % qp->depth];
}

static bool is_fetch(const struct ibv_send_wr *wr)
{
	return wr->opcode >= IBV_WR_RDMA_READ;
}

static void pass_on(struct shadow_qp *qp)
{
	for (; qp->passed_on != qp->posted && !qp->stuck; qp->passed_on++) {
		struct ibv_send_wr wr = send_at(qp, qp->passed_on)->wr, *bad;

		if (is_fetch(&wr) && qp->finished != qp->passed_on && !qp->failed)
			return;
		if (qp->finished == qp->passed_on)
			qp->oldest_since = system_now();
		wr.wr_id = SEND_WR_ID;
		wr.next = NULL;
		wr.send_flags |= IBV_SEND_SIGNALED;
		require(!soft_roce.post_send(qp->verbs, &wr, &bad), "Soft-RoCE refused a send");
	}
}

void shadow_move_to_error(struct shadow_qp *qp)
{
	qp->failed = qp->moved_to_error = true;
	pass_on(qp);
}

static void count_post(const struct shadow_qp *qp, const struct ibv_send_wr *wr)
{
	bool behind_fence = false;

	for (uint64_t index = qp->finished; is_fetch(wr) && index != qp->posted; index++)
		behind_fence |= send_at(qp, index)->wr.send_flags & IBV_SEND_FENCE;
	counts.fetches_behind_fence += behind_fence;
	counts.atomics_behind += wr->opcode > IBV_WR_RDMA_READ && qp->finished != qp->posted;
}

static void copy_send(struct shadow_send *send, const struct ibv_send_wr *wr)
{
	uint8_t *data = send->inline_data;

	require(wr->num_sge <= SGES_MAX, "too many SGEs");
	send->wr = *wr;
	send->wr.sg_list = send->sges;
	for (int i = 0; i < wr->num_sge; i++) {
		struct ibv_sge *sge = &send->sges[i];

		*sge = wr->sg_list[i];
		if (!(wr->send_flags & IBV_SEND_INLINE) || !sge->length)
			continue;
		require(data - send->inline_data + sge->length <= INLINE_MAX,
			"too much inline data");
		memcpy(data, (void *)(uintptr_t)sge->addr, sge->length);
		sge->addr = (uintptr_t)data;
		data += sge->length;
	}
}

int shadow_post(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct shadow_qp *qp = shadow_of(verbs);

	qp->stuck |= adapter->loses_flushes && qp->failed && !qp->moved_to_error &&
		     qp->reported == qp->posted;
	for (; wr && qp->posted - qp->reported < qp->depth; wr = wr->next) {
		count_post(qp, wr);
		copy_send(send_at(qp, qp->posted++), wr);
	}
	pass_on(qp);
	*bad = wr;
	return wr ? ENOMEM : 0;
}

static void add_completion(struct ibv_cq *cq, const struct ibv_wc *wc)
{
	struct completion *completion = allocate(sizeof(*completion));

	completion->cq = cq;
	completion->wc = *wc;
	list_init(&completion->node);
	list_append(&completions, &completion->node);
}

static void finish_send(struct shadow_qp *qp, struct ibv_wc wc)
{
	const struct ibv_send_wr *wr = &send_at(qp, qp->finished++)->wr;

	qp->oldest_since = system_now();
	if (wc.status && qp->owes_timeout) {
		wc.status = IBV_WC_RETRY_EXC_ERR;
		qp->owes_timeout = false;
	}
	if (wc.status == IBV_WC_REM_ACCESS_ERR && wr->opcode == IBV_WR_RDMA_READ)
		wc.status = IBV_WC_RETRY_EXC_ERR;
	if (wc.status == IBV_WC_RETRY_EXC_ERR && adapter->timeout_raises)
		raise_timeout_event(qp);
	if (!wc.status && !(wr->send_flags & IBV_SEND_SIGNALED))
		return;
	if (!wc.status || !adapter->blames_oldest)
		qp->reported = qp->finished - 1;
	counts.finished_flushed += qp->finished - 1 - qp->reported;
	while (qp->reported != qp->finished) {
		wc.wr_id = send_at(qp, qp->reported++)->wr.wr_id;
		add_completion(qp->verbs->send_cq, &wc);
		wc.status = IBV_WC_WR_FLUSH_ERR;
	}
}

static void take_completion(struct ibv_cq *cq, const struct ibv_wc *wc)
{
	struct shadow_qp *qp = find(cq->context, wc->qp_num);

	if (!qp)
		return;
	qp->failed |= wc->status != IBV_WC_SUCCESS;
	if (wc->wr_id == SEND_WR_ID)
		finish_send(qp, *wc);
	else
		add_completion(cq, wc);
	pass_on(qp);
}

static bool has_outlived_retries(const struct shadow_qp *qp)
{
	return qp->retry_duration && !qp->failed && qp->finished != qp->passed_on &&
	       system_now() > qp->oldest_since + qp->retry_duration + TIMEOUT_MARGIN;
}

/* Call it when the real CQ is empty. */
static void time_out_hung_qps(const struct ibv_cq *cq)
{
	list_each(qp, &shadow_qps, struct shadow_qp, node) {
		if (qp->verbs->send_cq != cq || !has_outlived_retries(qp))
			continue;
		qp->failed = qp->owes_timeout = true;
		fail_real_qp(qp->verbs);
	}
}

int shadow_poll(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	struct ibv_wc real;
	int stored = 0;

	while (soft_roce.poll_cq(cq, 1, &real) > 0)
		take_completion(cq, &real);
	if (kernel_hangs_qps)
		time_out_hung_qps(cq);
	list_each(completion, &completions, struct completion, node) {
		if (completion->cq != cq || stored == count)
			continue;
		wc[stored++] = completion->wc;
		completion_free(completion);
	}
	return stored;
}
