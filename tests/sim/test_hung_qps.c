/* Checks when the daemon replaces a Soft-RoCE QP that hangs, and that it keeps one that works. */
#include <stdio.h>

#include "daemon/core/connection/machine.h"
#include "tests/sim/endpoints.h"

/* Longer than a hung QP with the default ACK timeout takes to be replaced. */
#define UNTIL_REPLACED (12 * SECOND)

static struct model_qp *qp_of(const struct endpoint *endpoint)
{
	return model_qp(endpoint->conn->current->qp);
}

static bool has_generation(uint32_t generation)
{
	return at_daemon(ours)->state == CONN_READY && ours->conn->generation == generation;
}

static void post_at(struct endpoint *self, enum ibv_wr_opcode opcode)
{
	const struct endpoint *other = self == ours ? theirs : ours;
	struct ibv_sge sge = { (uintptr_t)self->memory, 8, rdmac_mr_key(self->mr) };
	struct ibv_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)&other->memory[1], rdmac_mr_key(other->mr) },
	};

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = rdmac_mr_key(other->mr);
	}
	MUST(rdmac_post_send(self->conn, &wr, NULL));
}

/* Each end writes once, so that its later requests need no lookup of the rkey. */
static void connect_on(bool soft_roce)
{
	MUST(dial());
	for (struct endpoint *self = ours; self <= theirs; self++) {
		self->conn->current->pd->device->soft_roce = soft_roce;
		post_at(self, IBV_WR_RDMA_WRITE);
		EXPECT(self, OK);
	}
}

/* The atomic keeps that end's library from answering QUIET. */
static void hang_with_an_atomic(struct endpoint *self)
{
	qp_of(self)->hangs = true;
	post_at(self, IBV_WR_ATOMIC_FETCH_AND_ADD);
	world_run(2 * SECOND); /* a stopped library would not see how old its send is */
}

/* The QP outlasts this: the peer's library is stopped, so it cannot agree to a move. */
static void flap_link_of(struct host *host)
{
	struct nic *nic = &host->nics[0];

	theirs->process.stopped = true;
	nic->up = false;
	host_changed(host);
	world_run(SHORT_WAIT);
	CHECK(at_daemon(ours)->state == CONN_STALLED);
	nic->up = true;
	host_changed(host);
	world_run(2 * SECOND);
	theirs->process.stopped = false;
	CHECK(has_generation(1));
}

static void hang_through_a_flap(void)
{
	connect_on(true);
	hang_with_an_atomic(ours);
	flap_link_of(&world.hosts[0]);
}

static void let_our_qp_work(void)
{
	qp_of(ours)->hangs = false;
	timer_kick(&qp_of(ours)->timer);
}

static void a_hung_qp_is_replaced_with_the_stalls_cause(void)
{
	hang_through_a_flap();
	world_run(UNTIL_REPLACED);
	CHECK(has_generation(2) && at_daemon(ours)->last_error.reason == REASON_LINK_DOWN);
	EXPECT(ours, OK);
	CHECK(theirs->memory[1] == 1);
}

static void a_stall_that_the_peer_reported_counts_too(void)
{
	connect_on(true);
	hang_with_an_atomic(ours);
	flap_link_of(&world.hosts[1]);
	world_run(UNTIL_REPLACED);
	CHECK(has_generation(2));
}

static void two_hung_ends_do_not_wait_for_each_other(void)
{
	connect_on(true);
	hang_with_an_atomic(ours);
	hang_with_an_atomic(theirs);
	flap_link_of(&world.hosts[0]);
	world_run(2 * UNTIL_REPLACED);
	CHECK(has_generation(2));
}

static void an_adapters_qp_is_kept(void)
{
	connect_on(false);
	hang_with_an_atomic(ours);
	flap_link_of(&world.hosts[0]);
	world_run(2 * UNTIL_REPLACED);
	CHECK(has_generation(1));
}

static void a_qp_that_is_stuck_only_after_a_stall_is_kept(void)
{
	connect_on(true);
	flap_link_of(&world.hosts[0]);
	world_run(3 * SECOND);
	hang_with_an_atomic(ours);
	world_run(2 * UNTIL_REPLACED);
	CHECK(has_generation(1) && at_daemon(ours)->stats.hung);
}

static void a_wait_for_a_receive_costs_one_qp_and_loses_nothing(void)
{
	connect_on(true);
	MUST(post(IBV_WR_SEND));
	flap_link_of(&world.hosts[0]);
	world_run(3 * UNTIL_REPLACED);
	CHECK(has_generation(2));
	receive(8);
	EXPECT(ours, OK);
	EXPECT(theirs, OK);
}

/* With this timeout, the atomic is retransmitted every 8.6 s. Only the last retry is answered. */
static void a_qp_with_retries_left_is_kept(void)
{
	set_both(RDMAC_OPT_ACK_TIMEOUT, 21);
	connect_on(true);
	rc_faults.acks_left = 0;
	post_at(ours, IBV_WR_ATOMIC_FETCH_AND_ADD);
	flap_link_of(&world.hosts[0]);
	world_run(45 * SECOND);
	CHECK(has_generation(1) && at_daemon(ours)->stats.stuck);
	rc_faults.acks_left = -1;
	world_run(9 * SECOND);
	EXPECT(ours, OK);
}

/* The model counts a request's PSNs when it is posted, so the test counts as Soft-RoCE does. */
static void a_qp_that_sends_slowly_is_kept(void)
{
	const unsigned int packets = 15;

	hang_through_a_flap();
	qp_of(ours)->attr.sq_psn -= packets;
	for (unsigned int i = 0; i < packets; i++) {
		world_run(2 * SECOND);
		CHECK(has_generation(1));
		qp_of(ours)->attr.sq_psn++;
	}
	let_our_qp_work();
	EXPECT(ours, OK);
}

static void a_qp_is_kept_while_posts_may_postpone_its_retries(void)
{
	uint32_t sq_psn;

	hang_through_a_flap();
	sq_psn = qp_of(ours)->attr.sq_psn;
	for (int i = 1; i < QUEUE; i++) {
		post_at(ours, IBV_WR_RDMA_WRITE);
		qp_of(ours)->attr.sq_psn = sq_psn; /* it has sent no packet */
		world_run(3 * SECOND);
		CHECK(has_generation(1));
	}
	CHECK(at_daemon(ours)->stats.stuck);
}

static void a_hung_qp_is_kept_while_its_peer_is_frozen(void)
{
	hang_through_a_flap();
	theirs->process.stopped = true;
	world_run(2 * UNTIL_REPLACED);
	CHECK(has_generation(1));
	theirs->process.stopped = false;
	world_run(UNTIL_REPLACED);
	CHECK(has_generation(2));
}

static void a_qp_is_kept_if_its_sends_complete_before_it_can_be_replaced(void)
{
	hang_through_a_flap();
	daemon_kill(&world.hosts[1]);
	world_run(UNTIL_REPLACED);
	CHECK(at_daemon(ours)->move.request == REQUEST_FOR_HUNG_QP);
	let_our_qp_work();
	world_run(2 * SECOND);
	daemon_start(&world.hosts[1]);
	world_run(2 * UNTIL_REPLACED);
	CHECK(has_generation(1));
}

static bool peer_has_paused(void)
{
	return at_daemon(ours)->move.step == MOVE_ASKING_LIBRARY;
}

static void a_daemon_that_was_held_up_asks_the_peer_again(void)
{
	uint32_t pauses;

	hang_through_a_flap();
	CHECK(world_run_until(peer_has_paused, UNTIL_REPLACED));
	pauses = at_daemon(ours)->move.own_number;
	world_run(SHORT_WAIT);
	daemon_pause(&world.hosts[0], true);
	world_run(SECOND);
	daemon_pause(&world.hosts[0], false);
	world_run(UNTIL_REPLACED);
	CHECK(has_generation(2) && at_daemon(ours)->move.own_number > pauses);
}

static void an_operators_reconnect_needs_its_own_answer_from_the_peers_daemon(void)
{
	hang_through_a_flap();
	theirs->process.stopped = true;
	world_run(UNTIL_REPLACED);
	CHECK(at_daemon(ours)->move.request == REQUEST_FOR_HUNG_QP && !at_daemon(ours)->sync.token);
	daemon_pause(&world.hosts[1], true);
	connection_reconnect(at_daemon(ours));
	world_run(UNTIL_REPLACED);
	CHECK(has_generation(1));
	daemon_pause(&world.hosts[1], false);
	theirs->process.stopped = false;
	world_run(UNTIL_REPLACED);
	CHECK(has_generation(2));
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		a_hung_qp_is_replaced_with_the_stalls_cause,
		a_stall_that_the_peer_reported_counts_too,
		two_hung_ends_do_not_wait_for_each_other,
		an_adapters_qp_is_kept,
		a_qp_that_is_stuck_only_after_a_stall_is_kept,
		a_wait_for_a_receive_costs_one_qp_and_loses_nothing,
		a_qp_with_retries_left_is_kept,
		a_qp_that_sends_slowly_is_kept,
		a_qp_is_kept_while_posts_may_postpone_its_retries,
		a_hung_qp_is_kept_while_its_peer_is_frozen,
		a_qp_is_kept_if_its_sends_complete_before_it_can_be_replaced,
		a_daemon_that_was_held_up_asks_the_peer_again,
		an_operators_reconnect_needs_its_own_answer_from_the_peers_daemon,
		NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - a QP that hangs is replaced, and one that works is kept");
	return 0;
}
