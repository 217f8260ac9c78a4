/* Managed mode's edges, one scene each: how it refuses, how it ends, and when it moves. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "daemon/core/drain.h"
#include "lib/managed/managed.h"
#include "tests/sim/faults.h"
#include "tests/sim/sockets.h"

#define MUST(call) REQUIRE((call) >= 0, "%s: %s", #call, rdmac_last_error())
#define CHECK(condition) REQUIRE(condition, "line %d: %s", __LINE__, #condition)
#define QUEUE 8
#define SETTLE (300 * MSEC)
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define OK IBV_WC_SUCCESS
#define NO_MORE (-1)

struct actor {
	struct process process;
	struct rdmac_options *options;
	struct rdmac_conn *conn;
	struct rdmac_mr *mr;
	uint64_t memory[64];
};

static struct actor actors[2], *const ours = &actors[0], *const theirs = &actors[1];

static void set_both(enum rdmac_option option, int value)
{
	MUST(rdmac_options_set(ours->options, option, value));
	MUST(rdmac_options_set(theirs->options, option, value));
}

static void begin(uint64_t seed)
{
	world_begin(seed);
	devices_test_themselves(PSN_EXACT);
	for (int i = 0; i < 2; i++) {
		struct actor *actor = &actors[i];

		*actor = (struct actor){ 0 };
		daemon_start(&world.hosts[i]);
		process_start(&actor->process, &world.hosts[i]);
		MUST(rdmac_options_new(&actor->options));
		MUST(rdmac_reg_mr(rdmac_default_domain(actor->process.client), actor->memory,
				  sizeof(actor->memory), ACCESS, &actor->mr));
	}
	set_both(RDMAC_OPT_MANAGED, 1);
	set_both(RDMAC_OPT_SEND_DEPTH, QUEUE);
	set_both(RDMAC_OPT_RECV_DEPTH, QUEUE);
}

static void end(void)
{
	for (int i = 0; i < 2; i++) {
		rdmac_options_free(actors[i].options);
		process_end(&actors[i].process);
	}
	world_end();
}

/* Returns what the accept did. */
static int dial(void)
{
	struct rdmac_listener *listener;
	struct rdmac_request *request;
	int result;

	MUST(rdmac_listen_start(theirs->process.client, 7000, NULL, &listener));
	world_run(SETTLE);
	MUST(rdmac_connect_start(ours->process.client, "10.0.0.2", 7000, ours->options,
				 &ours->conn));
	world_run(SECOND);
	MUST(rdmac_next_request(listener, 0, &request));
	result = rdmac_accept_start(request, theirs->options, &theirs->conn);
	world_run(SECOND);
	return result;
}

static int post_with(enum ibv_wr_opcode opcode, uint32_t length, uint32_t lkey, uint32_t rkey)
{
	struct ibv_sge sge = { (uintptr_t)ours->memory, length, lkey };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = opcode,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { (uintptr_t)theirs->memory, rkey } };

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = rkey;
	}
	return rdmac_post_send(ours->conn, &wr, NULL);
}

static int post(enum ibv_wr_opcode opcode)
{
	return post_with(opcode, 8, rdmac_mr_key(ours->mr), rdmac_mr_key(theirs->mr));
}

static void receive(uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)theirs->memory, length, rdmac_mr_key(theirs->mr) };

	MUST(rdmac_post_recv(theirs->conn, &(struct ibv_recv_wr){ .sg_list = &sge, .num_sge = 1 },
			     NULL));
}

#define EXPECT(actor, ...) expect(actor, __LINE__, (const int[]){ __VA_ARGS__, NO_MORE })
static void expect(struct actor *actor, int line, const int *statuses)
{
	struct ibv_wc wc = { 0 };

	world_run(SETTLE);
	for (; *statuses != NO_MORE; statuses++)
		REQUIRE(rdmac_poll(actor->conn, 1, &wc) == 1 && (int)wc.status == *statuses,
			"line %d: status %d, not %d", line, wc.status, *statuses);
	REQUIRE(rdmac_poll(actor->conn, 1, &wc) <= 0, "line %d: one completion too many", line);
}

static bool ended(struct actor *actor, int error)
{
	struct ibv_wc wc;

	return rdmac_poll(actor->conn, 1, &wc) == error;
}

/* After a first WRITE, so that the key has been looked up. */
static void dial_and_lose_acknowledgements(void)
{
	MUST(dial());
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
	rc_faults.acks_left = 0;
}

static void recover(void)
{
	world_run(20 * MSEC);
	reconnect_abruptly(world.hosts);
	rc_faults.acks_left = rc_faults.packets_left = -1;
	world_run(SETTLE);
}

static void bad_rkey_ends_it_once(void)
{
	uint32_t stale = rdmac_mr_key(theirs->mr);

	rdmac_dereg_mr(theirs->mr);
	MUST(rdmac_reg_mr(rdmac_default_domain(theirs->process.client), theirs->memory, 8, ACCESS,
			  &theirs->mr));
	MUST(dial());
	MUST(post(IBV_WR_RDMA_WRITE));
	MUST(post_with(IBV_WR_RDMA_WRITE, 8, rdmac_mr_key(ours->mr), chance(50) ? stale : 0));
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK, IBV_WC_REM_ACCESS_ERR, RDMAC_WC_NOT_RUN);
	CHECK(ended(ours, -EREMOTEIO) && ended(theirs, -EREMOTEIO) &&
	      post(IBV_WR_SEND) == -EREMOTEIO);
}

static void bad_lkey_ends_it_once(void)
{
	MUST(dial());
	MUST(post_with(IBV_WR_SEND, 8, roll(2) * 12345, 0));
	MUST(post(IBV_WR_SEND));
	EXPECT(ours, IBV_WC_LOC_PROT_ERR, RDMAC_WC_NOT_RUN);
	CHECK(ended(ours, -EREMOTEIO));
}

static void short_buffer_fails_at_both_ends(void)
{
	MUST(dial());
	receive(4);
	receive(8);
	MUST(post(IBV_WR_SEND));
	EXPECT(ours, IBV_WC_REM_INV_REQ_ERR);
	EXPECT(theirs, IBV_WC_LOC_LEN_ERR, RDMAC_WC_NOT_RUN);
}

static void dead_peer_leaves_the_sent_unknown_and_the_queued_not_run(void)
{
	struct ibv_wc wc;

	dial_and_lose_acknowledgements();
	MUST(post(IBV_WR_RDMA_WRITE));
	MUST(post(IBV_WR_SEND));
	theirs->process.stopped = true;
	recover();
	MUST(post(IBV_WR_SEND));
	process_end(&theirs->process);
	world_run(SECOND);
	CHECK(rdmac_poll(ours->conn, 1, &wc) == 1 && wc.status == RDMAC_WC_UNKNOWN &&
	      wc.vendor_err == ECONNRESET);
	EXPECT(ours, RDMAC_WC_UNKNOWN, RDMAC_WC_NOT_RUN);
	CHECK(ended(ours, -ECONNRESET));
}

static void lost_result_ends_it_unless_allowed(void)
{
	dial_and_lose_acknowledgements();
	MUST(post(IBV_WR_ATOMIC_FETCH_AND_ADD));
	MUST(post(IBV_WR_SEND));
	recover();
	EXPECT(ours, RDMAC_WC_RESULT_LOST, RDMAC_WC_NOT_RUN);
	CHECK(ended(ours, -ENODATA) && theirs->memory[0] == 1);
}

static void write_in_doubt_ends_it(void)
{
	MUST(rdmac_options_set(theirs->options, RDMAC_OPT_GUARANTEE, RDMAC_GUARANTEE_MESSAGES));
	dial_and_lose_acknowledgements();
	receive(8);
	MUST(post(IBV_WR_RDMA_WRITE));
	MUST(post(IBV_WR_SEND));
	MUST(post(IBV_WR_RDMA_WRITE));
	MUST(post(IBV_WR_SEND));
	MUST(post(IBV_WR_RDMA_WRITE));
	recover();
	EXPECT(ours, OK, OK, RDMAC_WC_UNKNOWN, RDMAC_WC_NOT_RUN, RDMAC_WC_NOT_RUN);
	CHECK(ended(ours, -ENOTRECOVERABLE));
}

static void old_unsignalled_write_is_not_in_doubt(void)
{
	struct ibv_sge sge = { (uintptr_t)ours->memory, 8, rdmac_mr_key(ours->mr) };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .wr.rdma = { (uintptr_t)theirs->memory,
					       rdmac_mr_key(theirs->mr) } };

	set_both(RDMAC_OPT_GUARANTEE, RDMAC_GUARANTEE_MESSAGES);
	MUST(dial());
	ours->memory[0] = 7;
	MUST(rdmac_post_send(ours->conn, &wr, NULL));
	world_run(SETTLE); /* nobody polls, so the library's thread must see to the lookup */
	CHECK(theirs->memory[0] == 7);
	recover();
	CHECK(ours->conn->state == RDMAC_READY && ours->conn->generation == 2);
}

static void planned_move_loses_no_result(void)
{
	MUST(dial());
	MUST(post(IBV_WR_ATOMIC_FETCH_AND_ADD));
	EXPECT(ours, OK);
	rc_faults.acks_left = 0;
	MUST(post(IBV_WR_ATOMIC_FETCH_AND_ADD));
	MUST(drain_begin(world.hosts[roll(2)].core, "rxe0"));
	world_run(100 * MSEC);
	CHECK(ours->conn->generation == 1 && ours->conn->state == RDMAC_READY);
	rc_faults.acks_left = -1;
	world_run(SETTLE);
	EXPECT(ours, OK);
	CHECK(!strcmp(ours->conn->binding.device, "rxe1") && theirs->memory[0] == 2);
}

static void missing_message_is_data_lost(void)
{
	MUST(dial());
	receive(8);
	MUST(post(IBV_WR_SEND));
	EXPECT(ours, OK);
	EXPECT(theirs, OK);
	theirs->conn->managed->engine.receives--;
	recover();
	CHECK(ended(ours, -EBADMSG) && ended(theirs, -EBADMSG));
}

static void qp_that_always_fails_is_no_loop(void)
{
	int failures = 0;

	MUST(dial());
	MUST(post(IBV_WR_SEND));
	for (int i = 0; i < 100 && ours->conn->state != RDMAC_CLOSED; i++) {
		if (ours->conn->state == RDMAC_READY) {
			rc_enter_error(model_qp(ours->conn->current->qp));
			failures++;
		}
		world_run(SECOND);
	}
	EXPECT(ours, RDMAC_WC_UNKNOWN);
	CHECK(ended(ours, -EIO) && failures == 8);
}

static void psn_span_is_bounded(void)
{
	const struct model_qp *qp;
	struct rdmac_mr *huge;

	world.hosts[0].nics[0].mtu = 256;
	host_changed(world.hosts);
	MUST(dial());
	/* No packet leaves, so the model never touches the memory. */
	rc_faults.packets_left = 0;
	MUST(rdmac_reg_mr(rdmac_default_domain(ours->process.client), ours->memory, 1U << 29, 0,
			  &huge));
	for (int i = 0; i < QUEUE; i++)
		MUST(post_with(IBV_WR_SEND, 1U << 29, rdmac_mr_key(huge), 0));
	qp = model_qp(ours->conn->current->qp);
	CHECK(qp->sends.used == 2);
}

static void outage_queues_up_to_the_depth(void)
{
	set_both(RDMAC_OPT_MOVE, 0);
	MUST(dial());
	world.hosts[1].nics[0].silent = true;
	recover();
	for (int i = 0; i < QUEUE; i++)
		MUST(post(IBV_WR_ATOMIC_FETCH_AND_ADD));
	CHECK(post(IBV_WR_SEND) == -ENOMEM && rdmac_disconnect(ours->conn, 0) == -EINPROGRESS);
	world_run(2 * SECOND);
	CHECK(rdmac_conn_state(ours->conn) == RDMAC_CLOSING && !theirs->memory[0]);
	world.hosts[1].nics[0].silent = false;
	world_run(2 * SECOND);
	EXPECT(ours, OK, OK, OK, OK, OK, OK, OK, OK);
	CHECK(!rdmac_disconnect(ours->conn, 0) && theirs->memory[0] == QUEUE &&
	      ended(theirs, -ESHUTDOWN));
}

static void linger_limits_a_close(void)
{
	MUST(dial());
	MUST(post(IBV_WR_SEND));
	CHECK(rdmac_disconnect(ours->conn, 0) == -EINPROGRESS);
	world_run(5 * SECOND);
	EXPECT(ours, RDMAC_WC_UNKNOWN);
	CHECK(rdmac_disconnect(ours->conn, 0) == -ECONNABORTED);
}

static void bad_requests_are_refused(void)
{
	struct ibv_sge sges[2] = { { (uintptr_t)ours->memory, 8, rdmac_mr_key(ours->mr) } };
	struct ibv_send_wr second = { .sg_list = sges, .num_sge = 2, .opcode = IBV_WR_SEND }, *bad;
	struct ibv_send_wr first = { .next = &second,
				     .opcode = IBV_WR_RDMA_WRITE,
				     .send_flags = IBV_SEND_SIGNALED };
	struct rdmac_lease *lease;

	MUST(dial());
	CHECK(rdmac_post_send(ours->conn, &first, &bad) == -EINVAL && bad == &second);
	second.num_sge = 1;
	second.send_flags = IBV_SEND_INLINE;
	CHECK(rdmac_post_send(ours->conn, &second, &bad) == -EINVAL);
	CHECK(post(IBV_WR_SEND_WITH_INV) == -EINVAL && post(99) == -EINVAL);
	CHECK(post_with(IBV_WR_ATOMIC_FETCH_AND_ADD, 4, 0, 0) == -EINVAL);
	CHECK(rdmac_acquire(ours->conn, 0, &lease) == -EINVAL);
	EXPECT(ours, OK);
}

static void modes_must_agree(void)
{
	MUST(rdmac_options_set(theirs->options, RDMAC_OPT_MANAGED, 0));
	CHECK(dial() == -EPROTOTYPE && ended(ours, -EPROTOTYPE));
}

static void exact_guarantee_can_be_required(void)
{
	world.hosts[1].core->settings.force_fallback = true;
	MUST(rdmac_options_set(ours->options, RDMAC_OPT_GUARANTEE, RDMAC_GUARANTEE_EXACT));
	MUST(dial());
	CHECK(ended(ours, -EOPNOTSUPP));
}

/* How long after the first rail's return the connection is back on it. */
static usec_t flap(void)
{
	usec_t returned;

	world.hosts[1].nics[0].silent = true;
	world_run(SECOND);
	CHECK(!strcmp(ours->conn->binding.device, "rxe1"));
	world.hosts[1].nics[0].silent = false;
	returned = world.now;
	while (!strcmp(ours->conn->binding.device, "rxe1") && world.now < returned + 60 * SECOND)
		world_run(100 * MSEC);
	world_run(SECOND);
	return world.now - SECOND - returned;
}

static void hold_down_doubles_and_is_forgotten(void)
{
	MUST(dial());
	for (usec_t hold = 2 * SECOND; hold <= 16 * SECOND; hold *= 2) {
		usec_t took = flap();

		CHECK(took >= hold && took < hold + 3 * SECOND);
	}
	world_run(FLAP_MEMORY);
	CHECK(flap() < 5 * SECOND);
}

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
		bad_rkey_ends_it_once,
		bad_lkey_ends_it_once,
		short_buffer_fails_at_both_ends,
		dead_peer_leaves_the_sent_unknown_and_the_queued_not_run,
		lost_result_ends_it_unless_allowed,
		write_in_doubt_ends_it,
		old_unsignalled_write_is_not_in_doubt,
		planned_move_loses_no_result,
		missing_message_is_data_lost,
		qp_that_always_fails_is_no_loop,
		psn_span_is_bounded,
		lane_keeps_the_engines_books,
		outage_queues_up_to_the_depth,
		linger_limits_a_close,
		bad_requests_are_refused,
		modes_must_agree,
		exact_guarantee_can_be_required,
		hold_down_doubles_and_is_forgotten,
	};

	for (size_t i = 0; i < ARRAY_SIZE(scenes); i++) {
		begin(seed);
		trace("scene %zu", i);
		scenes[i]();
		end();
	}
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - managed mode's edges");
	return 0;
}
