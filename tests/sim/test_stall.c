/*
 * Checks RDMAC_OPT_STALL_MS: in scripted cases, and with the checker under random faults. In half
 * of those seeds only the daemons and TCP fail, and then no connection may end.
 */
#include <stdio.h>

#include "daemon/core/connection/machine.h"
#include "lib/client/watch.h"
#include "tests/sim/checker_pair.h"
#include "tests/sim/endpoints.h"

#define LIMIT_MS 2000
#define LIMIT (LIMIT_MS * MSEC)
/* The last progress is seen up to a quarter of the limit late. */
#define LATEST (LIMIT + LIMIT / 4 + 10 * MSEC)
/* The daemon needs this long to find a path silent. */
#define DETECTION (2 * SECOND)

static struct host *const hosts = world.hosts;

static void limit(const struct endpoint *endpoint, int ms)
{
	MUST(rdmac_options_set(endpoint->options, RDMAC_OPT_STALL_MS, ms));
}

static void dial_and_wait(void)
{
	MUST(dial());
	world_run(random_below(2 * LIMIT));
}

static void expect_expiry(const struct rdmac_conn *conn, usec_t latest)
{
	/* The last answer may have come a moment before the fault. */
	world_run(LIMIT - 50 * MSEC);
	CHECK(conn->state != RDMAC_CLOSED);
	world_run(latest - LIMIT + 50 * MSEC);
	CHECK(conn->ending.reason == REASON_NO_PROGRESS && !conn->ending.remote);
	world_run(SHORT_WAIT);
}

static void cut_off(struct host *host, bool cut)
{
	host->powered = !cut;
}

static void expect_untouched(void)
{
	world_run(10 * LIMIT);
	for (int i = 0; i < 2; i++)
		CHECK(endpoints[i].conn->state == RDMAC_READY &&
		      endpoints[i].conn->generation == 1);
}

static void a_server_expires_a_vanished_client_which_later_learns_why(void)
{
	struct ibv_wc wc;

	limit(theirs, LIMIT_MS);
	dial_and_wait();
	receive(64);
	cut_off(&hosts[0], true);
	expect_expiry(theirs->conn, LATEST);
	CHECK(rdmac_poll(theirs->conn, 1, &wc) == 1);
	CHECK(wc.status == RDMAC_WC_NOT_RUN && wc.vendor_err == ETIMEDOUT);
	CHECK(ended(theirs, -ETIMEDOUT) && hosts[1].ending.reason == REASON_NO_PROGRESS);
	cut_off(&hosts[0], false);
	world_run(20 * SECOND);
	CHECK(ours->conn->ending.reason == REASON_NO_PROGRESS && ours->conn->ending.remote);
}

static void that_needs_no_daemon(void)
{
	limit(theirs, LIMIT_MS);
	dial_and_wait();
	daemon_kill(&hosts[0]);
	daemon_kill(&hosts[1]);
	expect_untouched();
	cut_off(&hosts[0], true);
	expect_expiry(theirs->conn, LATEST);
}

static void a_raw_server_expires_a_vanished_client(void)
{
	set_both(RDMAC_OPT_MANAGED, 0);
	limit(theirs, LIMIT_MS);
	dial_and_wait();
	cut_off(&hosts[0], true);
	expect_expiry(theirs->conn, LIMIT + DETECTION);
}

static void the_time_of_a_recovery_counts(void)
{
	set_both(RDMAC_OPT_MANAGED, world.seed % 2);
	limit(ours, LIMIT_MS);
	dial_and_wait();
	theirs->process.stopped = true;
	reconnect_abruptly(&hosts[0]);
	expect_expiry(ours->conn, LATEST + SHORT_WAIT);
	theirs->process.stopped = false;
}

static void a_send_that_the_peer_never_takes_ends_it(void)
{
	bool signalled = world.seed % 2;

	limit(ours, LIMIT_MS);
	dial_and_wait();
	MUST(post_flags(IBV_WR_SEND, signalled ? IBV_SEND_SIGNALED : 0));
	expect_expiry(ours->conn, LATEST);
	EXPECT(ours, RDMAC_WC_UNKNOWN);
	CHECK(ended(ours, -ETIMEDOUT) && ended(theirs, -ETIMEDOUT) && theirs->conn->ending.remote);
}

static void reconnects_are_no_progress_for_such_a_send(void)
{
	limit(ours, LIMIT_MS);
	dial_and_wait();
	MUST(post_flags(world.seed / 2 % 2 ? IBV_WR_SEND : IBV_WR_RDMA_WRITE_WITH_IMM,
			world.seed % 2 ? IBV_SEND_SIGNALED : 0));
	for (int i = 0; i < 7; i++) {
		reconnect_abruptly(&hosts[0]);
		world_run(LIMIT / 4);
	}
	CHECK(ours->conn->generation > 3 && ours->conn->ending.reason == REASON_NO_PROGRESS);
}

static void no_keepalive_overtakes_a_send_that_waits_for_its_rkey(void)
{
	const struct replay_queue *queue;

	limit(ours, LIMIT_MS);
	dial_and_wait();
	queue = &ours->conn->managed->replay_queue;
	generation_peek(ours->conn->current);
	process_enter(&ours->process);
	MUST(post(IBV_WR_RDMA_WRITE_WITH_IMM));
	watch_deadline(ours->process.client, &ours->conn->outage.timer, world.now);
	watch_run(ours->process.client);
	CHECK(queue->looking_up &&
	      (!queue->checkpointing || queue->checkpoint_psn != queue->psn_next));
	expect_expiry(ours->conn, LATEST);
}

static void a_slow_receiver_is_progress_even_if_nobody_polls(void)
{
	limit(ours, LIMIT_MS);
	dial_and_wait();
	for (int i = 0; i < QUEUE; i++)
		MUST(post(IBV_WR_SEND));
	for (int i = 0; i < QUEUE; i++) {
		world_run(LIMIT * 3 / 4);
		receive(64);
	}
	expect_untouched();
	EXPECT(ours, OK, OK, OK, OK, OK, OK, OK, OK);
}

static void an_idle_connection_outlasts_daemons_tcp_and_stopped_processes(void)
{
	set_both(RDMAC_OPT_MANAGED, world.seed % 2);
	set_both(RDMAC_OPT_STALL_MS, LIMIT_MS);
	dial_and_wait();
	expect_untouched();
	ours->process.stopped = true;
	expect_untouched();
	ours->process.stopped = false;
	for (int i = 0; i <= NICS; i++)
		hosts[1].nics[i].drops_tcp = true;
	expect_untouched();
	faults_heal();
	for (int i = 0; i < 2; i++) {
		expect_untouched();
		daemon_kill(&hosts[i]);
	}
	expect_untouched();
	if (ours->conn->managed)
		EXPECT(ours, NO_MORE);
}

/* Without TCP, the end of the daemon's probe QP looks to its peer like a dead cable. */
static void make_the_path_seem_silent(void)
{
	for (int i = 0; i <= NICS; i++)
		hosts[1].nics[i].drops_tcp = true;
	daemon_kill(&hosts[0]);
}

static void a_path_that_only_seems_silent_ends_no_managed_connection(void)
{
	set_both(RDMAC_OPT_STALL_MS, LIMIT_MS);
	dial_and_wait();
	make_the_path_seem_silent();
	expect_untouched();
	CHECK(theirs->conn->stalled);
}

static void nor_a_raw_one_with_traffic_in_either_direction(void)
{
	const struct endpoint *sender = &endpoints[world.seed % 2];
	struct ibv_wc wc;

	set_both(RDMAC_OPT_MANAGED, 0);
	set_both(RDMAC_OPT_STALL_MS, LIMIT_MS);
	dial_and_wait();
	make_the_path_seem_silent();
	for (int i = 0; i < 20; i++) {
		MUST(generation_post_marker(sender->conn->current, 0));
		world_run(LIMIT / 2);
		CHECK(theirs->conn->state == RDMAC_READY);
		CHECK(ibv_poll_cq(sender->conn->current->send_cq, 1, &wc) == 1 && !wc.status);
	}
	CHECK(theirs->conn->stalled);
}

static void sends_that_are_held_for_a_move_are_not_stuck(void)
{
	limit(ours, 200);
	dial_and_wait();
	daemon_kill(&hosts[0]);
	managed_pause(ours->conn);
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, NO_MORE);
	expect_untouched();
	EXPECT(ours, OK);
}

static void short_outages_do_not_add_up(void)
{
	set_both(RDMAC_OPT_MANAGED, world.seed % 2);
	set_both(RDMAC_OPT_STALL_MS, 4 * LIMIT_MS);
	dial_and_wait();
	for (int i = 0; i < 6; i++) {
		cut_off(&hosts[0], true);
		world_run(LIMIT);
		CHECK(theirs->conn->stalled || theirs->conn->state == RDMAC_RECOVERING);
		cut_off(&hosts[0], false);
		world_run(3 * LIMIT);
	}
	CHECK(ours->conn->state == RDMAC_READY && theirs->conn->state == RDMAC_READY);
}

static void the_time_that_a_process_was_stopped_does_not_count(void)
{
	set_both(RDMAC_OPT_MANAGED, world.seed % 2);
	limit(ours, LIMIT_MS);
	dial_and_wait();
	theirs->process.stopped = true;
	reconnect_abruptly(&hosts[0]);
	world_run(LIMIT / 8);
	CHECK(ours->conn->state == RDMAC_RECOVERING);
	ours->process.stopped = true;
	world_run(3 * LIMIT / 2);
	ours->process.stopped = theirs->process.stopped = false;
	world_run(10 * LIMIT);
	CHECK(ours->conn->state == RDMAC_READY);
}

static void nor_for_a_raw_connection_whose_path_returned_meanwhile(void)
{
	set_both(RDMAC_OPT_MANAGED, 0);
	limit(ours, 2 * LIMIT_MS);
	dial_and_wait();
	cut_off(&hosts[1], true);
	world_run(DETECTION);
	CHECK(ours->conn->stalled);
	ours->process.stopped = true;
	cut_off(&hosts[1], false);
	world_run(10 * LIMIT);
	ours->process.stopped = false;
	process_enter(&ours->process);
	watch_run(ours->process.client); /* the agent may do this before it reads its socket */
	expect_untouched();
}

static void an_unsignalled_send_is_confirmed_after_a_long_recovery(void)
{
	limit(ours, LIMIT_MS);
	dial_and_wait();
	theirs->process.stopped = true;
	reconnect_abruptly(&hosts[0]);
	world_run(LIMIT / 8);
	MUST(post_flags(IBV_WR_RDMA_WRITE, 0));
	world_run(LIMIT * 3 / 4);
	CHECK(ours->conn->state == RDMAC_RECOVERING);
	theirs->process.stopped = false;
	world_run(10 * LIMIT);
	CHECK(ours->conn->state == RDMAC_READY);
}

static void a_restart_of_the_daemon_does_not_save_a_vanished_raw_client(void)
{
	set_both(RDMAC_OPT_MANAGED, 0);
	limit(theirs, 4 * LIMIT_MS);
	dial_and_wait();
	cut_off(&hosts[0], true);
	world_run(DETECTION);
	CHECK(theirs->conn->stalled);
	daemon_kill(&hosts[1]);
	world_run(SHORT_WAIT);
	daemon_start(&hosts[1]);
	world_run(6 * LIMIT);
	CHECK(theirs->conn->ending.reason == REASON_NO_PROGRESS);
}

static void without_the_option_nothing_is_sent_and_nothing_ends(void)
{
	uint32_t psn;

	CHECK(rdmac_options_set(ours->options, RDMAC_OPT_STALL_MS, 99) == -EINVAL);
	dial_and_wait();
	psn = theirs->conn->managed->replay_queue.psn_next;
	cut_off(&hosts[0], true);
	expect_untouched();
	CHECK(theirs->conn->managed->replay_queue.psn_next == psn);
}

static struct checker_pair pair;

static bool both_are_ready(void)
{
	return pair_is_ready(&pair);
}

static bool both_are_closed(void)
{
	return pair_is_closed(&pair);
}

static void run_checker(uint64_t seed)
{
	bool harmless = seed % 2;
	unsigned int profile = seed / 2 % (2 * (unsigned int)ADAPTER_COUNT);
	struct workload workload = { .forces_fallback = chance(25),
				     .repeats_writes = chance(50),
				     .loses_results = true,
				     .idle_max = 100 * MSEC,
				     .stall_ms = LIMIT_MS };

	world_begin(seed);
	rc_use_adapter(profile < ADAPTER_COUNT ? &adapters[profile] : NULL);
	devices_run_selftest(PSN_EXACT);
	faults_begin();
	world.after_step = check_daemons;
	pair_start(&pair, &hosts[0], &hosts[1], "10.0.0.2", 7000, &workload);
	pair.may_doubt |= rc_adapter.initial_rq_psn;
	pair.may_expire = !harmless;
	CHECK(world_run_until(both_are_ready, 20 * SECOND));
	for (int faults = 0; faults < 15; faults++) {
		pair.sides[random_below(2)].to_post = chance(30) ? -1 : 0;
		if (harmless || chance(20))
			disturb_daemon();
		else
			(chance(80) ? disturb_network : disturb_acks)();
		world_run(random_below(chance(50) ? 30 * MSEC : 2 * LIMIT));
	}
	CHECK(!harmless || pair_is_ready(&pair));
	pair.may_expire = true;
	cut_off(&hosts[0], true);
	/* A recovery can find sends done, and a drain and the application's turn take time. */
	CHECK(world_run_until(both_are_closed, 2 * LATEST + SECOND));
	pair_verify(&pair);
	world_end();
	rc_use_adapter(NULL);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		a_server_expires_a_vanished_client_which_later_learns_why,
		that_needs_no_daemon,
		a_raw_server_expires_a_vanished_client,
		the_time_of_a_recovery_counts,
		a_send_that_the_peer_never_takes_ends_it,
		reconnects_are_no_progress_for_such_a_send,
		no_keepalive_overtakes_a_send_that_waits_for_its_rkey,
		a_slow_receiver_is_progress_even_if_nobody_polls,
		an_idle_connection_outlasts_daemons_tcp_and_stopped_processes,
		a_path_that_only_seems_silent_ends_no_managed_connection,
		nor_a_raw_one_with_traffic_in_either_direction,
		sends_that_are_held_for_a_move_are_not_stuck,
		short_outages_do_not_add_up,
		the_time_that_a_process_was_stopped_does_not_count,
		nor_for_a_raw_connection_whose_path_returned_meanwhile,
		an_unsignalled_send_is_confirmed_after_a_long_recovery,
		a_restart_of_the_daemon_does_not_save_a_vanished_raw_client,
		without_the_option_nothing_is_sent_and_nothing_ends,
		NULL,
	};

	if (seed % 10 < 2)
		run_cases(seed, cases);
	run_checker(seed);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - the stall limit ends stuck connections, and no others");
	return 0;
}
