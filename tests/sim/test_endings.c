/* Checks what the daemons record of how a connection ended. */
#include <stdio.h>

#include "daemon/core/connection/machine.h"
#include "tests/sim/endpoints.h"

static struct host *const our_host = &world.hosts[0], *const their_host = &world.hosts[1];

static struct connection *at_our_daemon(void)
{
	return connection_find(our_host->core, &ours->conn->end);
}

static void dial_and_send(void)
{
	MUST(dial());
	receive(8);
	MUST(post(IBV_WR_SEND));
	EXPECT(ours, OK);
	EXPECT(theirs, OK);
}

static void close_theirs_without_the_message(void)
{
	theirs->conn->managed->replay_queue.receives--;
	rdmac_disconnect(theirs->conn, 0);
	world_run(SHORT_WAIT);
	CHECK(ended(ours, -EBADMSG));
}

static void a_clean_close_is_not_corrected(void)
{
	dial_and_send();
	rdmac_disconnect(theirs->conn, 0);
	world_run(SHORT_WAIT);
	for (const struct host *host = our_host; host <= their_host; host++)
		CHECK(host->ending.reason == REASON_CLOSED && !host->corrections &&
		      !host->unhealed.reason);
}

static void a_loss_that_the_peers_close_reveals_reaches_the_daemon(void)
{
	dial_and_send();
	close_theirs_without_the_message();
	CHECK(our_host->ending.reason == REASON_DATA_LOST && our_host->corrections == 1);
}

static void a_loss_whose_close_crosses_the_peers_reaches_the_daemon(void)
{
	dial_and_send();
	ours->conn->managed->psns_shifted = true;
	ours->process.stopped = true;
	rdmac_disconnect(theirs->conn, 0);
	world_run(SHORT_WAIT);
	CHECK(our_host->ending.reason == REASON_CLOSED);
	ours->process.stopped = false;
	MUST(rdmac_abort(ours->conn));
	world_run(SHORT_WAIT);
	CHECK(our_host->ending.reason == REASON_DATA_LOST && our_host->corrections == 1);
}

static void a_released_daemon_is_sent_no_ending(void)
{
	dial_and_send();
	ours->process.client->daemon_features &= ~(uint64_t)BROKER_FEATURE_ENDING;
	close_theirs_without_the_message();
	CHECK(our_host->ending.reason == REASON_CLOSED && !our_host->corrections);
}

static void cut_both_rails(bool cut)
{
	their_host->nics[0].drops_rdma = their_host->nics[1].drops_rdma = cut;
}

static void dial_into_an_outage(void)
{
	MUST(dial());
	receive(8);
	cut_both_rails(true);
	MUST(post(IBV_WR_SEND));
	world_run(10 * SECOND);
	CHECK(ours->conn->state == RDMAC_RECOVERING);
}

static void kill_ours(void)
{
	process_cut_off(&ours->process);
	world_run(SHORT_WAIT);
	CHECK(our_host->ending.reason == REASON_EXITED &&
	      their_host->ending.reason == REASON_EXITED);
}

static void a_kill_during_an_outage_leaves_the_failure_at_both_ends(void)
{
	struct fault failure;

	dial_into_an_outage();
	failure = at_our_daemon()->last_error;
	kill_ours();
	CHECK(failure.reason && our_host->unhealed.reason == failure.reason);
	CHECK(their_host->unhealed.reason);
}

static void an_abort_during_an_outage_leaves_the_failure(void)
{
	dial_into_an_outage();
	MUST(rdmac_abort(ours->conn));
	world_run(SHORT_WAIT);
	CHECK(our_host->unhealed.reason);
}

static void a_kill_after_healing_leaves_no_failure(void)
{
	dial_into_an_outage();
	cut_both_rails(false);
	world_run(15 * SECOND);
	CHECK(ours->conn->state == RDMAC_READY);
	kill_ours();
	CHECK(!our_host->unhealed.reason && !their_host->unhealed.reason);
}

static void dial_and_begin_a_move(void)
{
	MUST(dial());
	MUST(connection_reconnect(at_our_daemon()));
	while (at_our_daemon()->state != CONN_RECOVERING)
		world_run(MSEC / 100);
	cut_both_rails(true);
}

static void a_kill_during_a_planned_move_leaves_no_failure(void)
{
	dial_and_begin_a_move();
	kill_ours();
	CHECK(!our_host->unhealed.reason && !their_host->unhealed.reason);
}

static void a_kill_after_a_move_has_failed_leaves_the_failure(void)
{
	dial_and_begin_a_move();
	world_run(10 * SECOND);
	kill_ours();
	CHECK(our_host->unhealed.reason && !fault_is_planned(&our_host->unhealed));
}

static void an_error_just_before_the_peers_exit_is_no_failure(void)
{
	MUST(dial());
	theirs->process.stopped = true;
	connection_fail(at_our_daemon(), at_our_daemon()->attempt, FAULT(REASON_NOT_OBSERVED));
	CHECK(at_our_daemon()->state == CONN_RECOVERING);
	process_cut_off(&theirs->process);
	world_run(SHORT_WAIT);
	CHECK(our_host->ending.reason == REASON_EXITED && !our_host->unhealed.reason);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		a_clean_close_is_not_corrected,
		a_loss_that_the_peers_close_reveals_reaches_the_daemon,
		a_loss_whose_close_crosses_the_peers_reaches_the_daemon,
		a_released_daemon_is_sent_no_ending,
		a_kill_during_an_outage_leaves_the_failure_at_both_ends,
		an_abort_during_an_outage_leaves_the_failure,
		a_kill_after_healing_leaves_no_failure,
		a_kill_during_a_planned_move_leaves_no_failure,
		a_kill_after_a_move_has_failed_leaves_the_failure,
		an_error_just_before_the_peers_exit_is_no_failure,
		NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - the daemons learn of lost data, and of failures that never healed");
	return 0;
}
