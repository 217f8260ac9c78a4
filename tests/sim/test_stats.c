/* Checks what the daemon learns of a connection's requests, and when it finds it blocked. */
#include <stdio.h>

#include "daemon/core/connection/blocking.h"
#include "daemon/core/connection/machine.h"
#include "tests/sim/endpoints.h"

/* A sample's interval, the agent's, and the message's delay. */
#define UNTIL_SAMPLED (1400 * MSEC)
#define UNTIL_BLOCKED (7 * SECOND)
#define CHAIN_MAX 6
#define ROUNDS 200

static const struct queue_stats *stats_of(const struct endpoint *endpoint)
{
	return &at_daemon(endpoint)->stats;
}

static usec_t oldest_age(void)
{
	return stats_of(ours)->oldest_ms * MSEC + world.now - at_daemon(ours)->stats_at;
}

static bool is_blocked_by(const struct endpoint *endpoint, struct fault fault)
{
	const struct connection *conn = at_daemon(endpoint);

	return connection_is_blocked(conn) && conn->blocked.reason == fault.reason &&
	       conn->blocked.remote == fault.remote;
}

static bool neither_is_blocked(void)
{
	return !connection_is_blocked(at_daemon(ours)) && !connection_is_blocked(at_daemon(theirs));
}

struct totals {
	uint64_t sent, messages, in_messages;
};

/* It may overfill the queue, which sends the whole chain from the fast path to the slow one. */
static void post_random_chain(struct totals *totals)
{
	unsigned int count = 1 + random_below(CHAIN_MAX);
	struct ibv_send_wr wrs[CHAIN_MAX], *bad = NULL;
	struct ibv_sge sges[CHAIN_MAX][2];

	for (unsigned int i = 0; i < count; i++) {
		for (int j = 0; j < 2; j++)
			sges[i][j] =
				(struct ibv_sge){ (uintptr_t)ours->memory, 1 + random_below(16),
						  rdmac_mr_key(ours->mr) };
		wrs[i] = (struct ibv_send_wr){
			.next = i + 1 < count ? &wrs[i + 1] : NULL,
			.sg_list = sges[i],
			.num_sge = 1 + chance(30),
			.opcode = chance(50) ? IBV_WR_SEND : IBV_WR_RDMA_WRITE,
			.send_flags = (chance(70) ? IBV_SEND_SIGNALED : 0) |
				      (chance(30) ? IBV_SEND_INLINE : 0),
			.wr.rdma = { (uintptr_t)theirs->memory, rdmac_mr_key(theirs->mr) },
		};
	}
	rdmac_post_send(ours->conn, wrs, &bad);
	for (const struct ibv_send_wr *wr = wrs; wr != bad; wr = wr->next) {
		uint32_t length = wr->sg_list[0].length + (wr->num_sge - 1) * wr->sg_list[1].length;

		totals->sent += length;
		totals->messages += wr->opcode == IBV_WR_SEND;
		totals->in_messages += wr->opcode == IBV_WR_SEND ? length : 0;
	}
}

static uint64_t poll_both(void)
{
	struct ibv_wc wc[QUEUE];
	int received = rdmac_poll(theirs->conn, QUEUE, wc);

	MUST(received);
	for (int i = 0; i < received; i++)
		receive(64);
	MUST(rdmac_poll(ours->conn, QUEUE, wc));
	return received;
}

static void bytes_are_exact_through_full_queues_and_reconnects(void)
{
	struct totals totals = { 0 };
	uint64_t received = 0;

	set_both(RDMAC_OPT_SEND_SGE, 2);
	set_both(RDMAC_OPT_INLINE_SIZE, 32);
	MUST(dial());
	for (int i = 0; i < QUEUE; i++)
		receive(64);
	for (int round = 0; round < ROUNDS; round++) {
		post_random_chain(&totals);
		if (round % 50 == 25)
			connection_reconnect(at_daemon(ours));
		world_run(random_below(40) * MSEC);
		received += chance(70) ? poll_both() : 0;
	}
	for (int round = 0; round < 10; round++) {
		world_run(SHORT_WAIT);
		received += poll_both();
	}
	world_run(2 * UNTIL_SAMPLED);
	CHECK(ours->conn->generation > 2 && received == totals.messages && received > ROUNDS / 4);
	CHECK(stats_of(ours)->sent_bytes == totals.sent && !stats_of(ours)->received_bytes);
	CHECK(stats_of(theirs)->received_bytes == totals.in_messages);
	CHECK(!stats_of(ours)->sends && stats_of(theirs)->receives == QUEUE);
}

static void sends_without_a_receive_grow_old_and_block(void)
{
	usec_t first, second;

	MUST(dial());
	MUST(post(IBV_WR_SEND));
	first = world.now;
	world_run(3 * SECOND);
	MUST(post(IBV_WR_SEND));
	second = world.now;
	world_run(UNTIL_SAMPLED);
	CHECK(stats_of(ours)->sends == 2 && neither_is_blocked());
	world_run(3 * SECOND);
	CHECK(oldest_age() <= world.now - first &&
	      oldest_age() > world.now - first - UNTIL_SAMPLED);
	CHECK(is_blocked_by(ours, FAULT(REASON_SENDS_STUCK)));

	receive(8);
	world_run(UNTIL_SAMPLED);
	CHECK(stats_of(ours)->sends == 1 && neither_is_blocked());
	CHECK(oldest_age() <= world.now - second &&
	      oldest_age() > world.now - second - UNTIL_SAMPLED);
}

static void a_send_that_nobody_polls_for_is_not_outstanding(void)
{
	MUST(dial());
	receive(8);
	MUST(post(IBV_WR_SEND));
	world_run(UNTIL_BLOCKED);
	CHECK(stats_of(ours)->sent_bytes == 8 && !stats_of(ours)->sends && neither_is_blocked());
	EXPECT(ours, OK);
}

static void an_old_unsignalled_send_does_not_age_a_new_one(void)
{
	MUST(dial());
	receive(8);
	MUST(post_flags(IBV_WR_SEND, 0));
	world_run(UNTIL_BLOCKED);
	CHECK(stats_of(ours)->counted && !stats_of(ours)->sends && neither_is_blocked());
	MUST(post(IBV_WR_SEND));
	world_run(UNTIL_SAMPLED);
	CHECK(stats_of(ours)->sends && oldest_age() < UNTIL_SAMPLED && neither_is_blocked());
}

static void sends_age_during_an_outage_but_are_not_stuck(void)
{
	MUST(dial());
	receive(8);
	world.hosts[1].nics[0].drops_rdma = world.hosts[1].nics[1].drops_rdma = true;
	MUST(post(IBV_WR_SEND));
	world_run(20 * SECOND);
	CHECK(stats_of(ours)->sends == 1 && oldest_age() > 18 * SECOND && !stats_of(ours)->stuck);
}

static void expect_theirs_to_be_frozen(void)
{
	CHECK(is_blocked_by(theirs, FAULT(REASON_APPLICATION_SLOW)));
	CHECK(is_blocked_by(ours, FAULT_REMOTE(REASON_APPLICATION_SLOW)));
}

static void a_frozen_peer_blocks_an_idle_raw_connection(void)
{
	set_both(RDMAC_OPT_MANAGED, 0);
	MUST(dial());
	theirs->process.stopped = true;
	world_run(3 * SECOND);
	CHECK(neither_is_blocked());
	world_run(UNTIL_BLOCKED - 3 * SECOND);
	expect_theirs_to_be_frozen();
	CHECK(!stats_of(ours)->counted);
	theirs->process.stopped = false;
	world_run(SHORT_WAIT);
	CHECK(neither_is_blocked() && ours->conn->generation == 1);
}

static void lost_and_late_messages_leave_no_false_alarm(void)
{
	MUST(dial());
	world.lose = 20;
	world.repeat = world.delay = 50;
	for (int i = 0; i < 5; i++) {
		theirs->process.stopped = true;
		while (!at_daemon(theirs)->client->frozen)
			world_run(MSEC);
		world_run(random_below(100) * MSEC);
		theirs->process.stopped = false;
		world_run(random_below(500) * MSEC);
	}
	world.lose = world.repeat = world.delay = 0;
	world_run(20 * SECOND);
	CHECK(!at_daemon(ours)->peer_frozen);
}

static void a_restarted_daemon_learns_it_all_again(void)
{
	MUST(dial());
	MUST(post(IBV_WR_SEND));
	theirs->process.stopped = true;
	world_run(UNTIL_BLOCKED);
	daemon_kill(&world.hosts[0]);
	daemon_start(&world.hosts[0]);
	world_run(4 * SECOND);
	expect_theirs_to_be_frozen();
	CHECK(stats_of(ours)->sent_bytes == 8 && oldest_age() > 9 * SECOND);
}

static void a_stopped_daemon_blames_no_application(void)
{
	MUST(dial());
	for (int i = 0; i < 5; i++) {
		world_run(random_below(2000) * MSEC);
		daemon_pause(&world.hosts[0], true);
		world_run(20 * SECOND);
		daemon_pause(&world.hosts[0], false);
		world_run(SECOND);
	}
	CHECK(!at_daemon(ours)->blocked_at);
}

static void a_released_daemon_is_sent_no_stats(void)
{
	MUST(dial());
	ours->process.client->daemon_features &= ~(uint64_t)BROKER_FEATURE_STATS;
	MUST(post(IBV_WR_SEND));
	world_run(UNTIL_BLOCKED);
	CHECK(!stats_of(ours)->sent_bytes);
}

static void a_planned_move_keeps_the_last_failure(void)
{
	MUST(dial());
	world.hosts[1].nics[0].silent = true;
	world_run(3 * SECOND);
	world.hosts[1].nics[0].silent = false;
	world_run(15 * SECOND);
	CHECK(at_daemon(ours)->last_error.reason == REASON_MOVED_BACK);
	CHECK(connection_last_failure(at_daemon(ours)).reason == REASON_PATH_SILENT);
	CHECK(at_daemon(ours)->path->outages == 1);
}

static void restarts_of_the_peers_daemon_are_no_outages(void)
{
	MUST(dial());
	for (int i = 0; i < 8; i++) {
		daemon_kill(&world.hosts[1]);
		world_run(random_below(3000) * MSEC);
		daemon_start(&world.hosts[1]);
		world_run(4 * SECOND);
	}
	CHECK(at_daemon(ours)->path->failures >= 8 && !at_daemon(ours)->path->outages);
}

/* Returns whether both queues were left alone, once their last change had been sampled. */
static bool idles_unsampled(void)
{
	const struct stats_sampler *samplers[] = { &ours->conn->managed->sampler,
						   &theirs->conn->managed->sampler };
	usec_t since;

	world_run(2 * UNTIL_SAMPLED);
	since = world.now;
	world_run(2 * UNTIL_SAMPLED);
	return samplers[0]->progress_at <= since && samplers[1]->progress_at <= since;
}

static void an_idle_queue_is_not_sampled_until_it_changes(void)
{
	MUST(dial());
	for (uint64_t round = 1; round <= 2; round++) {
		CHECK(idles_unsampled());
		receive(8);
		CHECK(idles_unsampled() && stats_of(theirs)->receives == 1);
		MUST(post(IBV_WR_SEND));
		CHECK(idles_unsampled() && stats_of(ours)->sent_bytes == 8 * round);
		EXPECT(ours, OK);
		EXPECT(theirs, OK);
		CHECK(idles_unsampled() && !stats_of(theirs)->receives);
		CHECK(stats_of(theirs)->received_bytes == 8 * round && !stats_of(ours)->sends);
	}
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		bytes_are_exact_through_full_queues_and_reconnects,
		sends_without_a_receive_grow_old_and_block,
		a_send_that_nobody_polls_for_is_not_outstanding,
		an_old_unsignalled_send_does_not_age_a_new_one,
		sends_age_during_an_outage_but_are_not_stuck,
		a_frozen_peer_blocks_an_idle_raw_connection,
		lost_and_late_messages_leave_no_false_alarm,
		a_restarted_daemon_learns_it_all_again,
		a_stopped_daemon_blames_no_application,
		a_released_daemon_is_sent_no_stats,
		an_idle_queue_is_not_sampled_until_it_changes,
		a_planned_move_keeps_the_last_failure,
		restarts_of_the_peers_daemon_are_no_outages,
		NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - the daemon knows each queue's numbers, and who holds a connection up");
	return 0;
}
