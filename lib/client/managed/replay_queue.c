/* Allocating the rings. The fields of a slot that never change are filled in here, once. */
#include "lib/client/managed/replay_queue.h"

#include <stdlib.h>

#include "lib/client/adopter.h"
#include "lib/client/conn.h"

static struct ring ring_of(uint32_t depth, uint32_t sges)
{
	struct ring ring = { .depth = depth, .sges = sges };

	while (ring.mask + 1 < depth)
		ring.mask = 2 * ring.mask + 1;
	return ring;
}

/* The requests, then their SGEs, then their keys, in one allocation. */
struct layout {
	void *requests;
	struct ibv_sge *sges;
	uint32_t *lkeys;
};

static struct layout lay_out(const struct ring *ring, size_t request_size)
{
	size_t slots = (size_t)ring->mask + 1, sges = slots * ring->sges;
	char *memory = calloc(1, slots * request_size +
					 sges * (sizeof(struct ibv_sge) + sizeof(uint32_t)));
	struct layout layout = { .requests = memory };

	if (memory) {
		layout.sges = (struct ibv_sge *)(memory + slots * request_size);
		layout.lkeys = (uint32_t *)(layout.sges + sges);
	}
	return layout;
}

static void make_sends(struct replay_queue *queue)
{
	struct layout layout = lay_out(&queue->send, sizeof(*queue->sends));

	queue->sends = layout.requests;
	for (size_t slot = 0; queue->sends && slot <= queue->send.mask; slot++) {
		struct send_request *request = &queue->sends[slot];

		request->wr.wr_id = work_id(WORK_SEND, slot * sizeof(*request));
		request->successor = send_at(queue, slot + 1);
		request->inline_copy = queue->inline_data + slot * queue->inline_size;
		request->wr.sg_list = layout.sges + slot * queue->send.sges;
		request->lkeys = layout.lkeys + slot * queue->send.sges;
	}
}

static void make_recvs(struct replay_queue *queue)
{
	struct layout layout = lay_out(&queue->recv, sizeof(*queue->recvs));

	queue->recvs = layout.requests;
	for (size_t slot = 0; queue->recvs && slot <= queue->recv.mask; slot++) {
		struct recv_request *request = &queue->recvs[slot];

		request->wr.wr_id = work_id(WORK_RECV, slot * sizeof(*request));
		request->successor = recv_at(queue, slot + 1);
		request->wr.sg_list = layout.sges + slot * queue->recv.sges;
		request->lkeys = layout.lkeys + slot * queue->recv.sges;
	}
}

int replay_queue_init(struct replay_queue *queue, struct rdmac_conn *conn)
{
	const int32_t *value = conn->options.value;

	queue->conn = conn;
	queue->group = conn->options.group;
	queue->keys = conn->client->adopter ? conn->client->adopter->keys : &library_keys;
	list_init(&queue->ready_node);
	list_init(&queue->fast_path_node);
	fast_path_init(&conn->fast_path);
	queue->send = ring_of(value[RDMAC_OPT_SEND_DEPTH], value[RDMAC_OPT_SEND_SGE]);
	queue->recv = queue->group->options.value[RDMAC_OPT_SRQ_DEPTH]
			      ? ring_of(0, 1)
			      : ring_of(value[RDMAC_OPT_RECV_DEPTH], value[RDMAC_OPT_RECV_SGE]);
	queue->inline_size = value[RDMAC_OPT_INLINE_SIZE];
	queue->inline_data = malloc(((size_t)queue->send.mask + 1) * queue->inline_size + 1);
	if (!queue->inline_data)
		return -ENOMEM;
	make_sends(queue);
	make_recvs(queue);
	return queue->sends && queue->recvs ? 0 : -ENOMEM;
}

void replay_queue_release(struct replay_queue *queue)
{
	sem_destroy(&queue->conn->fast_path.released);
	free(queue->sends);
	free(queue->recvs);
	free(queue->inline_data);
	key_index_free(&queue->peer_keys.index);
}

void replay_queue_set_psn(struct replay_queue *queue, uint32_t psn)
{
	queue->mtu_shift = __builtin_ctz(queue->generation->mtu);
	queue->psn_done = queue->psn_next = queue->psn_signalled = psn;
}

void replay_queue_lock(struct replay_queue *queue)
{
	group_lock_keeping_fast_paths(queue->group);
	fast_path_close(queue);
}

void replay_queue_unlock(struct replay_queue *queue)
{
	fast_path_open(queue);
	group_unlock(queue->group);
}

uint32_t replay_queue_outstanding_sends(const struct replay_queue *queue)
{
	uint32_t count = queue->send.tail - queue->send.done;

	return queue->send.posted == queue->send.tail ? count - MIN(count, queue->unsignalled)
						      : count;
}
