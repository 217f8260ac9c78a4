/* The lane: what it leaves to the engine, and when it must stay closed. */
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

static struct engine *engine(void)
{
	return &ours->conn->managed->engine;
}

static void run_until_reads_are_posted_again(void)
{
	for (int i = 0; ours->conn->generation < 2 || engine()->send.posted != engine()->send.tail;
	     i++) {
		CHECK(i < SECOND);
		world_run(1);
	}
}

static void send_that_ran_is_reported_after_reads_that_run_again(void)
{
	struct ibv_wc wc;

	rdmac_dereg_mr(theirs->mr);
	MUST(rdmac_reg_mr(rdmac_default_domain(theirs->process.client), theirs->memory,
			  sizeof(theirs->memory), ACCESS | IBV_ACCESS_REMOTE_READ, &theirs->mr));
	MUST(dial());
	receive(8);
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
	rc_faults.acks_left = 0;
	MUST(post_flags(IBV_WR_RDMA_READ, 0));
	MUST(post(IBV_WR_RDMA_READ));
	MUST(post(IBV_WR_SEND));
	world_run(20 * MSEC);
	reconnect_abruptly(world.hosts);
	rc_faults.acks_left = -1;
	run_until_reads_are_posted_again();
	rc_faults.acks_left = 1; /* the first READ completes alone */
	world_run(MSEC);
	CHECK(!rdmac_poll(ours->conn, 1, &wc));
	rc_faults.acks_left = -1;
	EXPECT(theirs, OK);
	EXPECT(ours, OK, OK);
}

/* Stands for a second thread that runs while the first waits for the group's lock. */
static void (*interloper)(void);
int __real_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
	void (*run)(void) = interloper;

	interloper = NULL;
	if (run)
		run();
	return __real_pthread_mutex_lock(mutex);
}

static void post_half_a_queue(void)
{
	for (int i = 0; i < QUEUE / 2; i++)
		MUST(post_flags(IBV_WR_RDMA_WRITE, 0));
}

static void queue_of_unsignalled_sends_empties(void)
{
	MUST(dial());
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
	post_half_a_queue();
	interloper = post_half_a_queue;
	CHECK(post_flags(IBV_WR_RDMA_WRITE, 0) == -ENOMEM);
	world_run(10 * SECOND);
	expect(ours, __LINE__, (const int[]){ NO_MORE });
	MUST(post(IBV_WR_RDMA_WRITE));
}

static void room_that_no_completion_tells_of_ends_a_wait(void)
{
	MUST(dial());
	while (!post_flags(IBV_WR_RDMA_WRITE, 0))
		continue;
	CHECK(!engine()->group->backlog_notifier.set);
	expect(ours, __LINE__, (const int[]){ NO_MORE });
	CHECK(engine()->group->backlog_notifier.set);
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
	CHECK(!engine()->group->backlog_notifier.set);
}

static void run(uint64_t seed)
{
	static void (*const scenes[])(void) = {
		lane_keeps_the_engines_books,
		send_that_ran_is_reported_after_reads_that_run_again,
		queue_of_unsignalled_sends_empties,
		room_that_no_completion_tells_of_ends_a_wait,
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
