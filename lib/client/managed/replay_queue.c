/* Making the rings. All that never changes in a request is filled in here, once. */
#include "lib/client/managed/replay_queue.h"

#include <stdlib.h>

#include "lib/client/conn.h"

static struct ring ring_of(uint32_t depth, uint32_t sges)
{
	struct ring ring = { .depth = depth, .sges = sges };

	while (ring.mask < depth - 1)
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

static void make_sends(struct replay_queue *replay)
{
	struct layout layout = lay_out(&replay->send, sizeof(*replay->sends));

	replay->sends = layout.requests;
	for (size_t slot = 0; replay->sends && slot <= replay->send.mask; slot++) {
		struct send_request *request = &replay->sends[slot];

		request->wr.wr_id = work_id(WORK_SEND, slot * sizeof(*request));
		request->successor = send_at(replay, slot + 1);
		request->inline_copy = replay->inline_data + slot * replay->inline_size;
		request->wr.sg_list = layout.sges + slot * replay->send.sges;
		request->lkeys = layout.lkeys + slot * replay->send.sges;
	}
}

static void make_recvs(struct replay_queue *replay)
{
	struct layout layout = lay_out(&replay->recv, sizeof(*replay->recvs));

	replay->recvs = layout.requests;
	for (size_t slot = 0; replay->recvs && slot <= replay->recv.mask; slot++) {
		struct recv_request *request = &replay->recvs[slot];

		request->wr.wr_id = work_id(WORK_RECV, slot * sizeof(*request));
		request->successor = recv_at(replay, slot + 1);
		request->wr.sg_list = layout.sges + slot * replay->recv.sges;
		request->lkeys = layout.lkeys + slot * replay->recv.sges;
	}
}

int replay_queue_init(struct replay_queue *replay, struct rdmac_conn *conn)
{
	const int32_t *value = conn->options.value;

	replay->conn = conn;
	replay->group = conn->options.group;
	list_init(&replay->ready_node);
	list_init(&replay->fast_path_node);
	fast_path_init(&conn->fast);
	replay->send = ring_of(value[RDMAC_OPT_SEND_DEPTH], value[RDMAC_OPT_SEND_SGE]);
	replay->recv = ring_of(value[RDMAC_OPT_RECV_DEPTH], value[RDMAC_OPT_RECV_SGE]);
	replay->inline_size = value[RDMAC_OPT_INLINE_SIZE];
	replay->inline_data = malloc(((size_t)replay->send.mask + 1) * replay->inline_size + 1);
	if (!replay->inline_data)
		return -ENOMEM;
	make_sends(replay);
	make_recvs(replay);
	return replay->sends && replay->recvs ? 0 : -ENOMEM;
}

void replay_queue_release(struct replay_queue *replay)
{
	sem_destroy(&replay->conn->fast.vacated);
	free(replay->sends);
	free(replay->recvs);
	free(replay->inline_data);
	free(replay->peer_keys);
}
