/* Checks when a connection leaves a rail, when it must not, and when it moves back. */
#include <stdio.h>

#include "daemon/core/connection/machine.h"
#include "daemon/core/drain.h"
#include "tests/sim/endpoints.h"

/* Silences the first rail for 1 s. Returns how long after that the connection moves back. */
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

static void dial_and_idle(void)
{
	MUST(dial());
	world_run(SECOND + random_below(100 * MSEC));
}

static void silence(unsigned int rails, usec_t time)
{
	for (unsigned int i = 0; i < rails; i++)
		world.hosts[1].nics[i].drops_rdma = true;
	world_run(time);
	for (unsigned int i = 0; i < rails; i++)
		world.hosts[1].nics[i].drops_rdma = false;
}

static bool has_left(void)
{
	return ours->conn->state != RDMAC_READY || ours->conn->stalled ||
	       ours->conn->generation > 1;
}

static void silent_rail_is_left_early_while_another_answers(void)
{
	dial_and_idle();
	silence(1, 190 * MSEC);
	CHECK(!has_left());
	silence(1, 150 * MSEC);
	CHECK(has_left());
}

static void silence_on_every_rail_is_given_its_time(void)
{
	dial_and_idle();
	silence(NICS, 340 * MSEC);
	world_run(SECOND);
	CHECK(!has_left());
}

static void rail_that_was_lately_slow_is_given_its_time(void)
{
	silence_on_every_rail_is_given_its_time();
	silence(1, 340 * MSEC);
	world_run(20 * SECOND);
	CHECK(!has_left());
	silence(1, 340 * MSEC);
	CHECK(has_left());
}

static void rail_with_nothing_to_move_is_given_its_time(void)
{
	set_both(RDMAC_OPT_MOVE, 0);
	dial_and_idle();
	silence(1, 340 * MSEC);
	CHECK(!has_left());
}

static void freed_srq_lets_its_device_go(void)
{
	struct rdmac *client = ours->process.client;
	struct rdmac_options *options;
	struct rdmac_group *group;
	struct ibv_srq *srq;

	world.acting = world.hosts;
	MUST(rdmac_options_new(&options));
	MUST(rdmac_options_set(options, RDMAC_OPT_SRQ_DEPTH, 4));
	MUST(rdmac_group_new(client, options, &group));
	rdmac_options_free(options);
	MUST(rdmac_group_srq(group, "rxe0", &srq));
	MUST(rdmac_group_free(group));
	world.hosts[0].nics[0].has_device = false;
	host_changed(world.hosts);
	world_run(5 * SECOND);
	list_each(device, &client->devices, struct device, node)
		CHECK(strcmp(device->name, "rxe0") != 0);
}

static bool is_on(const char *device, uint32_t generation)
{
	return ours->conn->state == RDMAC_READY && ours->conn->generation == generation &&
	       !strcmp(ours->conn->binding.device, device);
}

static bool is_managed(void)
{
	return ours->conn->managed;
}

/* Even seeds use a raw connection that may move, and odd seeds a managed one. */
static void dial_in_either_mode(void)
{
	set_both(RDMAC_OPT_MANAGED, world.seed % 2);
	set_both(RDMAC_OPT_MOVE, 1);
	dial_and_idle();
}

/* Checks for that long that no send is held back, and that neither QP is replaced. */
static void expect_undisturbed(usec_t time)
{
	uint32_t generation = ours->conn->generation;

	for (usec_t until = world.now + time; world.now < until;) {
		if (is_managed()) {
			MUST(post(IBV_WR_RDMA_WRITE));
			EXPECT(ours, OK);
		} else {
			world_run(SHORT_WAIT);
		}
		for (const struct endpoint *endpoint = endpoints; endpoint < endpoints + 2;
		     endpoint++)
			CHECK(endpoint->conn->state == RDMAC_READY &&
			      endpoint->conn->generation == generation);
	}
}

static const struct path *daemons_path(void)
{
	return connection_find(world.hosts[0].core, &ours->conn->end)->path;
}

static void shut_window_of_a_stopped_daemon_harms_nothing(void)
{
	struct rdmac_conn *other;

	dial_in_either_mode();
	daemon_pause(&world.hosts[1], true);
	for (int i = 0; i < 20; i++)
		MUST(rdmac_connect_start(ours->process.client, "10.0.0.2", 7001, NULL, &other));
	expect_undisturbed(15 * SECOND);
	CHECK(daemons_path()->state == PATH_DOWN && !ours->conn->stalled);
	daemon_pause(&world.hosts[1], false);
	expect_undisturbed(10 * SECOND);
	CHECK(daemons_path()->state == PATH_UP);
}

static void filtered_tcp_harms_nothing(void)
{
	struct host *host = &world.hosts[random_below(2)];
	unsigned int nics = 1 + random_below(NICS + 1);

	dial_in_either_mode();
	for (unsigned int i = 0; i < nics; i++)
		host->nics[i].drops_tcp = true;
	expect_undisturbed(15 * SECOND);
	CHECK(daemons_path()->state == PATH_DOWN);
	CHECK(!ours->conn->stalled && !theirs->conn->stalled);
	faults_heal();
	expect_undisturbed(10 * SECOND);
}

static void daemon_that_dies_behind_a_filter_is_no_dead_cable(void)
{
	dial_in_either_mode();
	world.hosts[0].nics[0].drops_tcp = true;
	daemon_kill(&world.hosts[1]);
	world_run(SECOND);
	CHECK(daemons_path()->fault.reason == REASON_PATH_SILENT);
	daemon_start(&world.hosts[1]);
	expect_undisturbed(10 * SECOND);
}

static void dead_cable_is_left_though_tcp_notices_it_first(void)
{
	world.hosts[0].settings.heartbeats_missed = 200;
	core_configure(world.hosts[0].core, &world.hosts[0].settings);
	dial_and_idle();
	world.hosts[1].nics[0].silent = true;
	world_run(5 * SECOND);
	CHECK(is_on("rxe1", 2));
}

static void failover_waits_for_the_peers_daemon(void)
{
	dial_in_either_mode();
	daemon_pause(&world.hosts[1], true);
	silence(1, 700 * MSEC);
	CHECK(ours->conn->stalled);
	expect_undisturbed(5 * SECOND);
}

static void drain_waits_for_the_peers_daemon(void)
{
	dial_in_either_mode();
	daemon_pause(&world.hosts[1], true);
	CHECK(!drain_begin(world.hosts[0].core, "rxe0"));
	expect_undisturbed(8 * SECOND);
	daemon_pause(&world.hosts[1], false);
	world_run(8 * SECOND);
	CHECK(is_on("rxe1", 2));
}

static void drain_waits_for_both_applications(void)
{
	struct process *stopped = &endpoints[random_below(2)].process;

	dial_in_either_mode();
	stopped->stopped = true;
	CHECK(!drain_begin(world.hosts[0].core, "rxe0"));
	world_run(8 * SECOND);
	CHECK(is_on("rxe0", 1) && theirs->conn->state == RDMAC_READY);
	stopped->stopped = false;
	world_run(8 * SECOND);
	CHECK(is_on("rxe1", 2));
}

static void reconnect_waits_for_the_peers_daemon(void)
{
	dial_in_either_mode();
	daemon_pause(&world.hosts[1], true);
	CHECK(!connection_reconnect(connection_find(world.hosts[0].core, &ours->conn->end)));
	expect_undisturbed(2 * SECOND);
	daemon_pause(&world.hosts[1], false);
	world_run(5 * SECOND);
	CHECK(is_on("rxe0", 2));
}

static void move_that_gets_no_qp_is_undone(void)
{
	dial_in_either_mode();
	world.hosts[random_below(2)].nics[1].refuses_libraries = true;
	CHECK(!drain_begin(world.hosts[0].core, "rxe0"));
	world_run(3 * SECOND);
	CHECK(is_on("rxe0", 2));
	expect_undisturbed(20 * SECOND);
}

static void nothing_moves_onto_a_drained_device(void)
{
	dial_in_either_mode();
	CHECK(!drain_begin(world.hosts[random_below(2)].core, "rxe0"));
	world_run(2 * SECOND);
	CHECK(is_on("rxe1", 2));
	CHECK(!drain_begin(world.hosts[random_below(2)].core, "rxe1"));
	expect_undisturbed(15 * SECOND);
	reconnect_abruptly(world.hosts);
	world_run(5 * SECOND);
	CHECK(is_on("rxe1", 3));
}

/* Posts a request that runs at the peer, and loses its first response. */
static void leave_unanswered(enum ibv_wr_opcode opcode)
{
	dial_and_idle();
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
	rc_faults.acks_left = 0;
	MUST(post(opcode));
	world_run(30 * MSEC);
	rc_faults.acks_left = -1;
}

/* Bare verbs with the CM's timeout outlasts an outage of this length. */
static void expect_success_after_outage(void)
{
	world_run(3 * SECOND);
	CHECK(is_on("rxe0", 1) && ours->conn->stalled);
	faults_heal();
	world_run(SECOND);
	EXPECT(ours, OK);
}

static void open_atomic_outlasts_lost_acknowledgements(void)
{
	leave_unanswered(IBV_WR_ATOMIC_FETCH_AND_ADD);
	world.hosts[0].nics[0].drops_rdma = true;
	expect_success_after_outage();
	CHECK(theirs->memory[0] == 1);
}

static void open_atomic_outlasts_as_much_as_the_cm_allows(void)
{
	world.cm_ack_timeout = 19; /* as on Linux 6.1 */
	leave_unanswered(IBV_WR_ATOMIC_FETCH_AND_ADD);
	world.hosts[0].nics[0].drops_rdma = true;
	world_run(12 * SECOND);
	faults_heal();
	world_run(3 * SECOND);
	EXPECT(ours, OK);
}

static void dead_link_does_not_outlast_the_give_up_limit_by_much(void)
{
	MUST(rdmac_options_set(ours->options, RDMAC_OPT_GIVE_UP_MS, 1000));
	dial_and_idle();
	for (int i = 0; i <= NICS; i++)
		world.hosts[0].nics[i].up = false;
	host_changed(world.hosts);
	world_run(3 * SECOND);
	CHECK(ended(ours, -ETIMEDOUT));
}

static void write_that_would_be_in_doubt_outlasts_lost_acknowledgements(void)
{
	set_both(RDMAC_OPT_GUARANTEE, RDMAC_GUARANTEE_MESSAGES);
	leave_unanswered(IBV_WR_RDMA_WRITE);
	world.hosts[0].nics[0].drops_rdma = true;
	expect_success_after_outage();
}

static void open_atomic_outlasts_a_flap_of_either_link(void)
{
	struct host *host = &world.hosts[random_below(2)];

	leave_unanswered(IBV_WR_ATOMIC_FETCH_AND_ADD);
	host->nics[0].up = false;
	host_changed(host);
	expect_success_after_outage();
	CHECK(theirs->memory[0] == 1);
}

/* As when the kernel drops a packet that Soft-RoCE sends. */
static void flushed_heartbeat_is_not_given_as_the_error(void)
{
	struct path *path;

	dial_and_idle();
	path = connection_find(world.hosts[0].core, &ours->conn->end)->path;
	path_probe_completed(path, path->probe_qp, TAG_HEARTBEAT, IBV_WC_WR_FLUSH_ERR, 0xf9);
	CHECK(path->fault.reason == REASON_PATH_SILENT);
	CHECK(!path->fault.status && !path->fault.vendor_err);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		hold_down_doubles_and_is_forgotten,
		silent_rail_is_left_early_while_another_answers,
		silence_on_every_rail_is_given_its_time,
		rail_that_was_lately_slow_is_given_its_time,
		rail_with_nothing_to_move_is_given_its_time,
		freed_srq_lets_its_device_go,
		shut_window_of_a_stopped_daemon_harms_nothing,
		filtered_tcp_harms_nothing,
		daemon_that_dies_behind_a_filter_is_no_dead_cable,
		dead_cable_is_left_though_tcp_notices_it_first,
		failover_waits_for_the_peers_daemon,
		drain_waits_for_the_peers_daemon,
		drain_waits_for_both_applications,
		reconnect_waits_for_the_peers_daemon,
		move_that_gets_no_qp_is_undone,
		nothing_moves_onto_a_drained_device,
		open_atomic_outlasts_lost_acknowledgements,
		open_atomic_outlasts_as_much_as_the_cm_allows,
		dead_link_does_not_outlast_the_give_up_limit_by_much,
		write_that_would_be_in_doubt_outlasts_lost_acknowledgements,
		open_atomic_outlasts_a_flap_of_either_link,
		flushed_heartbeat_is_not_given_as_the_error,
		NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - a connection moves when it should");
	return 0;
}
