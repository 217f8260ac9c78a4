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

static void make_sends(struct engine *engine)
{
	struct layout layout = lay_out(&engine->send, sizeof(*engine->sends));

	engine->sends = layout.requests;
	for (size_t slot = 0; engine->sends && slot <= engine->send.mask; slot++) {
		struct send_request *request = &engine->sends[slot];

		request->wr.wr_id = work_id(WORK_SEND, slot * sizeof(*request));
		request->successor = send_at(engine, slot + 1);
		request->inline_copy = engine->inline_data + slot * engine->inline_size;
		request->wr.sg_list = layout.sges + slot * engine->send.sges;
		request->lkeys = layout.lkeys + slot * engine->send.sges;
	}
}

static void make_recvs(struct engine *engine)
{
	struct layout layout = lay_out(&engine->recv, sizeof(*engine->recvs));

	engine->recvs = layout.requests;
	for (size_t slot = 0; engine->recvs && slot <= engine->recv.mask; slot++) {
		struct recv_request *request = &engine->recvs[slot];

		request->wr.wr_id = work_id(WORK_RECV, slot * sizeof(*request));
		request->successor = recv_at(engine, slot + 1);
		request->wr.sg_list = layout.sges + slot * engine->recv.sges;
		request->lkeys = layout.lkeys + slot * engine->recv.sges;
	}
}

int engine_init(struct engine *engine, struct rdmac_conn *conn)
{
	const int32_t *value = conn->options.value;

	engine->conn = conn;
	engine->group = conn->options.group;
	list_init(&engine->ready_node);
	list_init(&engine->lane_node);
	lane_init(&conn->lane);
	engine->send = ring_of(value[RDMAC_OPT_SEND_DEPTH], value[RDMAC_OPT_SEND_SGE]);
	engine->recv = ring_of(value[RDMAC_OPT_RECV_DEPTH], value[RDMAC_OPT_RECV_SGE]);
	engine->inline_size = value[RDMAC_OPT_INLINE_SIZE];
	engine->inline_data = malloc(((size_t)engine->send.mask + 1) * engine->inline_size + 1);
	if (!engine->inline_data)
		return -ENOMEM;
	make_sends(engine);
	make_recvs(engine);
	return engine->sends && engine->recvs ? 0 : -ENOMEM;
}

void engine_release(struct engine *engine)
{
	sem_destroy(&engine->conn->lane.vacated);
	free(engine->sends);
	free(engine->recvs);
	free(engine->inline_data);
	free(engine->peer_keys);
}
