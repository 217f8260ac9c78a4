/* Implements verbs_srq.h. */
#include "verbs_srq.h"

#include <string.h>

#include "say.h"

struct receive {
	uint64_t wr_id;
	struct ibv_sge sges[CHECKER_RECV_SGE];
};

static struct queue {
	uint32_t qp_num;
	unsigned int posted, completed;
	struct receive receives[CHECKER_DEPTH];
} queues[SRQ_QPS_MAX];

static struct ibv_srq *shared;
static const struct ibv_mr *region;
static bool is_posted[SRQ_BUFFERS];

void srq_start(struct ibv_srq *srq, const struct ibv_mr *memory)
{
	shared = srq;
	region = memory;
}

static struct queue *queue_of(uint32_t qp_num)
{
	for (struct queue *queue = queues; queue < queues + SRQ_QPS_MAX; queue++)
		if (!queue->qp_num || queue->qp_num == qp_num) {
			queue->qp_num = qp_num;
			return queue;
		}
	die("the SRQ has too many QPs");
}

static char *buffer_at(uint64_t index)
{
	return (char *)region->addr + index * SRQ_BUFFER_SIZE;
}

int srq_post(uint32_t qp_num, const struct ibv_recv_wr *wr)
{
	struct queue *queue = queue_of(qp_num);
	struct receive *receive = &queue->receives[queue->posted++ % CHECKER_DEPTH];
	struct ibv_sge sge = { .length = SRQ_BUFFER_SIZE, .lkey = region->lkey };
	struct ibv_recv_wr *bad, own = { .sg_list = &sge, .num_sge = 1 };

	*receive = (struct receive){ .wr_id = wr->wr_id };
	memcpy(receive->sges, wr->sg_list, wr->num_sge * sizeof(*wr->sg_list));
	while (is_posted[own.wr_id])
		own.wr_id++;
	is_posted[own.wr_id] = true;
	sge.addr = (uintptr_t)buffer_at(own.wr_id);
	return ibv_post_srq_recv(shared, &own, &bad);
}

void srq_complete(struct ibv_wc *wc)
{
	struct queue *queue = queue_of(wc->qp_num);
	const struct receive *receive = &queue->receives[queue->completed % CHECKER_DEPTH];
	size_t length = wc->opcode == IBV_WC_RECV ? wc->byte_len : 0, copied = 0;

	if (wc->wr_id >= (uint64_t)SRQ_BUFFERS || !is_posted[wc->wr_id] ||
	    queue->completed++ == queue->posted)
		die("a receive completed that was not posted");
	for (int i = 0; i < CHECKER_RECV_SGE && copied < length; i++) {
		size_t part = length - copied < receive->sges[i].length ? length - copied
									: receive->sges[i].length;

		memcpy((void *)(uintptr_t)receive->sges[i].addr, buffer_at(wc->wr_id) + copied,
		       part);
		copied += part;
	}
	is_posted[wc->wr_id] = false;
	wc->wr_id = receive->wr_id;
}
