/* The engine's view of requests that went through the lane, against one kept here. */
#include <stdio.h>

#include "tests/sim/scene.h"

/* What the engine must know of the sends, however they were posted. Each wr_id is its last PSN. */
static void check_books(uint32_t psn_next, uint32_t psn_done, uint64_t messages)
{
	struct engine *engine = &ours->conn->managed->engine;
	uint32_t unsignalled = 0;

	group_lock(engine->group);
	CHECK(engine->psn_next == psn_next && engine->messages == messages);
	CHECK(engine->psn_done - psn_done <= psn_next - psn_done);
	for (uint32_t index = engine->send.done; index != engine->send.tail; index++) {
		const struct send_request *request = send_at(engine, index);
		bool signalled = request->wr.send_flags & IBV_SEND_SIGNALED;

		CHECK(request->psn_end == request->wr_id);
		CHECK(signalled || !request_is(request, OPS_FETCHING));
		unsignalled = signalled ? 0 : unsignalled + 1;
	}
	CHECK(engine->unsignalled == unsignalled && unsignalled <= QUEUE / 2);
	group_unlock(engine->group);
}

static void lane_keeps_the_engines_books(void)
{
	static uint8_t memory[2][5000];
	uint32_t psn_next, psn_done, through_lane = 0;
	struct rdmac_mr *mrs[2];
	uint64_t messages = 0;
	struct ibv_wc wc;

	for (int i = 0; i < 2; i++)
		MUST(rdmac_reg_mr(rdmac_default_domain(actors[i].process.client), memory[i],
				  sizeof(memory[i]), ACCESS | IBV_ACCESS_REMOTE_READ, &mrs[i]));
	MUST(dial());
	MUST(post(IBV_WR_RDMA_WRITE)); /* which looks both keys up */
	EXPECT(ours, OK);
	check_books(ours->conn->managed->engine.psn_next, ours->conn->managed->engine.psn_done, 0);
	psn_next = psn_done = ours->conn->managed->engine.psn_next;
	for (int round = 0; round < 300; round++) {
		struct ibv_sge from = { (uintptr_t)memory[0], roll(sizeof(memory[0])),
					rdmac_mr_key(mrs[0]) };
		struct ibv_sge to = { (uintptr_t)memory[1], sizeof(memory[1]),
				      rdmac_mr_key(mrs[1]) };
		uint32_t packets = MAX(howmany(from.length, ours->conn->current->mtu), 1);
		struct ibv_send_wr wr = { .wr_id = psn_next + packets,
					  .sg_list = &from,
					  .num_sge = 1,
					  .opcode = roll(IBV_WR_RDMA_READ + 1),
					  .send_flags = roll(3) ? IBV_SEND_SIGNALED : 0,
					  .wr.rdma = { to.addr, to.lkey } };
		uint64_t before = ours->conn->lane.send.tail;

		while (rdmac_poll(theirs->conn, 1, &wc) == 1)
			CHECK(!wc.status);
		while (!rdmac_post_recv(
			theirs->conn, &(struct ibv_recv_wr){ .sg_list = &to, .num_sge = 1 }, NULL))
			continue;
		if (!rdmac_post_send(ours->conn, &wr, NULL)) {
			psn_next += packets;
			messages += OPS_MESSAGE >> wr.opcode & 1;
			through_lane += ours->conn->lane.send.first <= before &&
					ours->conn->lane.send.tail == before + 1;
		}
		world_run(roll(3) ? 0 : MSEC);
		for (int polls = roll(4); polls-- && rdmac_poll(ours->conn, 1, &wc) == 1;
		     psn_done = wc.wr_id)
			CHECK(!wc.status);
		if (!roll(5))
			check_books(psn_next, psn_done, messages);
	}
	CHECK(through_lane > 30);
}

static void run(uint64_t seed)
{
	static void (*const scenes[])(void) = {
		lane_keeps_the_engines_books,
		NULL,
	};

	play_scenes(seed, scenes);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - the lane leaves the engine what it needs");
	return 0;
}
