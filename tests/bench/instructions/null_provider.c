/* See null_provider.h. */
#include "tests/bench/instructions/null_provider.h"

#include <errno.h>

#include "lib/base/util.h"

/* A ring, whose indexes wrap by themselves. */
static uint64_t pending[UINT8_MAX + 1];
static uint8_t head, tail;
static enum ibv_wc_opcode opcode; /* only an SRQ's is read */
uint32_t null_qp_number;

int null_post_send(struct ibv_qp *qp UNUSED, struct ibv_send_wr *wr,
		   struct ibv_send_wr **bad UNUSED)
{
	for (; wr; wr = wr->next)
		if (wr->send_flags & IBV_SEND_SIGNALED)
			pending[tail++] = wr->wr_id;
	return 0;
}

int null_post_recv(struct ibv_qp *qp UNUSED, struct ibv_recv_wr *wr,
		   struct ibv_recv_wr **bad UNUSED)
{
	for (; wr; wr = wr->next)
		pending[tail++] = wr->wr_id;
	return 0;
}

int null_post_srq_recv(struct ibv_srq *srq UNUSED, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	opcode = IBV_WC_RECV;
	return null_post_recv(NULL, wr, bad);
}

int null_poll_cq(struct ibv_cq *cq UNUSED, int most, struct ibv_wc *wc)
{
	int count = MIN((uint8_t)(tail - head), most);

	for (int i = 0; i < count; i++) {
		wc[i].wr_id = pending[head++];
		wc[i].status = IBV_WC_SUCCESS;
		wc[i].opcode = opcode;
		wc[i].qp_num = null_qp_number;
	}
	return count;
}

static void wr_start(struct ibv_qp_ex *qp UNUSED)
{
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t rkey UNUSED, uint64_t address UNUSED)
{
	if (qp->wr_flags & IBV_SEND_SIGNALED)
		pending[tail++] = qp->wr_id;
}

static void wr_set_sge(struct ibv_qp_ex *qp UNUSED, uint32_t lkey UNUSED, uint64_t address UNUSED,
		       uint32_t length UNUSED)
{
}

static int wr_complete(struct ibv_qp_ex *qp UNUSED)
{
	return 0;
}

void null_extend_qp(struct ibv_qp_ex *qp)
{
	qp->wr_start = wr_start;
	qp->wr_rdma_write = wr_rdma_write;
	qp->wr_set_sge = wr_set_sge;
	qp->wr_complete = wr_complete;
}

static int next_poll(struct ibv_cq_ex *cq)
{
	if (head == tail)
		return ENOENT;
	cq->wr_id = pending[head++];
	cq->status = IBV_WC_SUCCESS;
	return 0;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr UNUSED)
{
	return next_poll(cq);
}

static void end_poll(struct ibv_cq_ex *cq UNUSED)
{
}

void null_extend_cq(struct ibv_cq_ex *cq)
{
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
	cq->end_poll = end_poll;
}
