/* Checks which paths rest on a host that is over its budget of heartbeats, and how they wake. */
#include <stdio.h>

#include "daemon/core/connection/connection.h"
#include "tests/sim/endpoints.h"

#define UNTIL_RESTING (8 * SECOND)
#define TICK (20 * MSEC)
/* The library's check, and the messages' delays. */
#define UNTIL_AWAKE (350 * MSEC)
/* Two missed heartbeats. Six would take at least 600 ms. */
#define EARLY_FAILURE (330 * MSEC)

static struct path *path_at(unsigned int host, unsigned int nic)
{
	struct peer *peer = list_first(&world.hosts[host].core->peers, struct peer, node);

	return path_find(peer, &world.hosts[host].nics[nic].address,
			 &world.hosts[!host].nics[nic].address, !host);
}

static void set_budget(unsigned int host)
{
	world.hosts[host].settings.heartbeat_budget = 1;
	core_configure(world.hosts[host].core, &world.hosts[host].settings);
}

static void dial_over_budget(void)
{
	set_budget(0);
	set_budget(1);
	MUST(dial());
	world_run(UNTIL_RESTING);
}

static void write_for(struct endpoint *from, usec_t duration)
{
	const struct endpoint *to = from == ours ? theirs : ours;
	struct ibv_sge sge = { (uintptr_t)from->memory, 8, rdmac_mr_key(from->mr) };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { (uintptr_t)to->memory, rdmac_mr_key(to->mr) } };
	struct ibv_wc wc[QUEUE];

	for (usec_t end = world.now + duration; world.now < end; world_run(TICK)) {
		MUST(rdmac_poll(from->conn, QUEUE, wc));
		MUST(rdmac_post_send(from->conn, &wr, NULL));
	}
	world_run(2 * TICK);
	MUST(rdmac_poll(from->conn, QUEUE, wc));
}

static void nothing_changes_within_the_budget(void)
{
	MUST(dial());
	world_run(UNTIL_RESTING);
	CHECK(!ours->process.client->reports_traffic && !theirs->process.client->reports_traffic);
	CHECK(path_at(0, 0)->beats_in_time > 50 && path_at(0, 1)->beats_in_time > 50);
}

static void fail_early_under_traffic_of(struct endpoint *sender, usec_t duration)
{
	CHECK(path_at(0, 0)->resting && path_at(0, 1)->resting);
	write_for(sender, UNTIL_AWAKE);
	CHECK(!path_at(0, 0)->resting && !path_at(1, 0)->resting);
	write_for(sender, duration);
	world.hosts[1].nics[0].silent = true;
	world_run(EARLY_FAILURE);
	CHECK(path_at(0, 0)->silence.reason == REASON_PATH_SILENT);
	world_run(SECOND);
	CHECK(ours->conn->generation == 2);
}

static void the_diallers_traffic_keeps_the_detection_time(void)
{
	dial_over_budget();
	fail_early_under_traffic_of(ours, 10 * SECOND);
}

static void a_small_acceptors_traffic_does_too(void)
{
	set_budget(0);
	MUST(dial());
	world_run(UNTIL_RESTING);
	fail_early_under_traffic_of(theirs, 0);
}

static void a_mirror_with_a_channel_leaves_the_full_rate_to_the_dialler(void)
{
	world.hosts[0].settings.share_tcp_from = 0;
	dial_over_budget();
	write_for(theirs, 2 * SECOND);
	CHECK(!path_at(0, 0)->resting && path_at(1, 0)->resting);
	world.hosts[1].nics[0].silent = true;
	world_run(EARLY_FAILURE + TICK);
	CHECK(path_at(1, 0)->silence.reason == REASON_PATH_SILENT);
}

static void a_path_rests_again_after_an_unsignalled_send(void)
{
	dial_over_budget();
	write_for(ours, SECOND);
	MUST(post_flags(IBV_WR_RDMA_WRITE, 0));
	world_run(UNTIL_RESTING);
	CHECK(path_at(0, 0)->resting && path_at(1, 0)->resting);
}

static void a_send_that_waits_for_a_receive_is_traffic(void)
{
	dial_over_budget();
	MUST(post(IBV_WR_SEND));
	world_run(UNTIL_RESTING);
	CHECK(!path_at(0, 0)->resting && !path_at(1, 0)->resting);
}

static void a_restarted_daemon_is_told_again(void)
{
	dial_over_budget();
	daemon_kill(&world.hosts[0]);
	daemon_start(&world.hosts[0]);
	world_run(UNTIL_RESTING);
	CHECK(path_at(0, 0)->resting && path_at(1, 0)->resting);
}

static void a_library_without_reports_is_taken_for_busy(void)
{
	MUST(dial());
	list_first(&world.hosts[1].core->clients, struct client, node)->features =
		BROKER_FEATURE_RAW_QUIET;
	set_budget(0);
	world_run(UNTIL_RESTING);
	CHECK(!path_at(0, 0)->resting && !theirs->process.client->reports_traffic);
}

static void a_daemon_without_reports_is_taken_for_busy(void)
{
	MUST(dial());
	path_at(0, 0)->sock->features &= ~PEER_FEATURE_IDLE_PATHS;
	set_budget(0);
	world_run(UNTIL_RESTING);
	CHECK(!path_at(0, 0)->resting && !path_at(1, 0)->said_idle);
}

static void a_raw_connection_that_stays_lets_its_path_rest(void)
{
	set_both(RDMAC_OPT_MANAGED, 0);
	dial_over_budget();
	CHECK(path_at(0, 0)->resting);
}

static void a_raw_connection_that_may_move_does_not(void)
{
	set_both(RDMAC_OPT_MANAGED, 0);
	set_both(RDMAC_OPT_MOVE, 1);
	dial_over_budget();
	CHECK(!path_at(0, 0)->resting && !path_at(0, 1)->resting);
}

static void a_dead_cable_is_found_if_tcp_gives_up_first(void)
{
	dial_over_budget();
	timer_start(&path_at(0, 0)->heartbeat, 60 * SECOND);
	timer_start(&path_at(1, 0)->heartbeat, 60 * SECOND);
	world.hosts[1].nics[0].silent = true;
	world_run(6 * SECOND);
	CHECK(ours->conn->generation == 2);
}

static void lost_tcp_alone_moves_nothing(void)
{
	dial_over_budget();
	world.hosts[1].nics[0].drops_tcp = true;
	world_run(15 * SECOND);
	CHECK(path_at(0, 0)->state == PATH_DOWN && !path_at(0, 0)->silence.reason);
	CHECK(ours->conn->generation == 1 && !ours->conn->stalled);
}

static void a_larger_budget_applies_at_once(void)
{
	dial_over_budget();
	CHECK(path_at(0, 0)->resting && path_at(0, 1)->resting);
	world.hosts[0].settings.heartbeat_budget = 1000;
	core_configure(world.hosts[0].core, &world.hosts[0].settings);
	world_run(5 * TICK);
	CHECK(!path_at(0, 0)->resting && !path_at(0, 1)->resting);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		nothing_changes_within_the_budget,
		the_diallers_traffic_keeps_the_detection_time,
		a_small_acceptors_traffic_does_too,
		a_mirror_with_a_channel_leaves_the_full_rate_to_the_dialler,
		a_path_rests_again_after_an_unsignalled_send,
		a_send_that_waits_for_a_receive_is_traffic,
		a_restarted_daemon_is_told_again,
		a_library_without_reports_is_taken_for_busy,
		a_daemon_without_reports_is_taken_for_busy,
		a_raw_connection_that_stays_lets_its_path_rest,
		a_raw_connection_that_may_move_does_not,
		a_dead_cable_is_found_if_tcp_gives_up_first,
		lost_tcp_alone_moves_nothing,
		a_larger_budget_applies_at_once,
		NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - idle paths rest, and those with traffic fail as soon as ever");
	return 0;
}
