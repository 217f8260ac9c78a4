/* Checks combinations of faults around moves, reboots and the state file. */
#include <stdio.h>

#include "daemon/core/connection/machine.h"
#include "daemon/core/drain.h"
#include "daemon/core/registration.h"
#include "tests/sim/endpoints.h"

static struct host *const a = &world.hosts[0], *const b = &world.hosts[1];

static void dial_and_idle(void)
{
	MUST(dial());
	world_run(SECOND + random_below(100 * MSEC));
}

static struct connection *daemons_conn(void)
{
	return connection_find(a->core, &ours->conn->end);
}

static void post_theirs(enum ibv_wr_opcode opcode)
{
	struct ibv_sge sge = { (uintptr_t)theirs->memory, 8, rdmac_mr_key(theirs->mr) };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = opcode,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { (uintptr_t)&ours->memory[1],
					       rdmac_mr_key(ours->mr) } };

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = rdmac_mr_key(ours->mr);
	}
	MUST(rdmac_post_send(theirs->conn, &wr, NULL));
}

static void dial_and_learn_keys(void)
{
	dial_and_idle();
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
	post_theirs(IBV_WR_RDMA_WRITE);
	EXPECT(theirs, OK);
}

static void expect_open(void)
{
	for (struct endpoint *endpoint = endpoints; endpoint < endpoints + 2; endpoint++)
		REQUIRE(endpoint->conn->state == RDMAC_READY, "end %d is in state %d: %s; last: %s",
			(int)(endpoint - endpoints), endpoint->conn->state,
			fault_reason_id(&endpoint->conn->ending),
			fault_reason_id(&endpoint->conn->last_error));
}

static void set_links(struct host *host, bool up)
{
	for (int i = 0; i <= NICS; i++)
		host->nics[i].up = up;
	host_changed(host);
}

/* The WRITE is posted 2 s before the link returns. Bare verbs would survive that outage. */
static void write_late_in_a_link_down(void)
{
	set_both(RDMAC_OPT_GUARANTEE, RDMAC_GUARANTEE_MESSAGES);
	dial_and_learn_keys();
	set_links(a, false);
	world_run(14 * SECOND);
	MUST(post(IBV_WR_RDMA_WRITE));
	world_run(2 * SECOND);
	set_links(a, true);
	world_run(10 * SECOND);
	expect_open();
	EXPECT(ours, OK);
}

static void peers_write_late_in_a_link_down(void)
{
	set_both(RDMAC_OPT_GUARANTEE, RDMAC_GUARANTEE_MESSAGES);
	dial_and_learn_keys();
	set_links(a, false);
	world_run(14 * SECOND);
	post_theirs(IBV_WR_RDMA_WRITE);
	world_run(2 * SECOND);
	set_links(a, true);
	world_run(10 * SECOND);
	expect_open();
	EXPECT(theirs, OK);
}

static void idle_link_down_without_the_peers_daemon(void)
{
	dial_and_learn_keys();
	daemon_kill(b);
	a->nics[0].up = false;
	host_changed(a);
	world_run(17 * SECOND);
	a->nics[0].up = true;
	host_changed(a);
	world_run(60 * SECOND);
	expect_open();
}

static bool theirs_is_paused(void)
{
	return theirs->conn->managed->replay_queue.paused;
}

/* The peer's WRITEs need nothing from the stopped process. */
static void stopped_application_and_a_smaller_mtu(void)
{
	dial_and_learn_keys();
	ours->process.stopped = true;
	a->nics[0].mtu = 512;
	host_changed(a);
	world_run(2 * SECOND);
	post_theirs(IBV_WR_RDMA_WRITE);
	world_run(60 * SECOND);
	EXPECT(theirs, OK);
	ours->process.stopped = false;
}

/* The rail drops RDMA for 0.7 s and works again, but its TCP does not. */
static void stopped_application_and_a_path_that_stays_silent(void)
{
	dial_and_learn_keys();
	ours->process.stopped = true;
	b->nics[0].silent = true;
	world_run(700 * MSEC);
	b->nics[0].silent = false;
	b->nics[0].drops_tcp = true;
	post_theirs(IBV_WR_RDMA_WRITE);
	world_run(60 * SECOND);
	EXPECT(theirs, OK);
	ours->process.stopped = false;
}

/* The peer posts its next receive only when its own request has completed. */
static void atomic_behind_a_send_that_awaits_the_paused_peer(void)
{
	struct ibv_wc wc;
	int done = 0;

	dial_and_learn_keys();
	MUST(post(IBV_WR_SEND));
	MUST(post(IBV_WR_ATOMIC_FETCH_AND_ADD));
	world_run(10 * MSEC);
	a->nics[0].mtu = 512;
	host_changed(a);
	world_run(100 * MSEC);
	post_theirs(IBV_WR_RDMA_WRITE);
	for (int i = 0; i < 120 && !done; i++) {
		world_run(500 * MSEC);
		done = rdmac_poll(theirs->conn, 1, &wc);
	}
	REQUIRE(done == 1, "the peer's WRITE has been held back for 60 s");
	receive(8);
	world_run(3 * SECOND);
	EXPECT(ours, OK, OK);
}

static void run_until_theirs_is_paused(void)
{
	for (int i = 0; i < 1000000 && !theirs_is_paused(); i++)
		world_run(10);
	CHECK(theirs_is_paused());
}

/* Rail 0 loses what comes back to the acceptor. TCP on rail 1 delays the QUIET by 1.3 s. */
static void late_quiet(void)
{
	dial_and_learn_keys();
	b->nics[0].drops_rdma = true;
	run_until_theirs_is_paused();
	a->nics[1].drops_tcp = b->nics[1].drops_tcp = true;
	world_run(1100 * MSEC);
	post_theirs(IBV_WR_ATOMIC_FETCH_AND_ADD);
	world_run(200 * MSEC);
	a->nics[1].drops_tcp = b->nics[1].drops_tcp = false;
	world_run(500 * MSEC);
	faults_heal();
	world_run(10 * SECOND);
	expect_open();
	EXPECT(theirs, OK);
}

static void reconnect_while_the_path_has_no_tcp(void)
{
	set_both(RDMAC_OPT_MOVE, 0);
	dial_and_learn_keys();
	b->nics[0].drops_tcp = true;
	world_run(10 * SECOND);
	CHECK(!connection_reconnect(daemons_conn()));
	world_run(60 * SECOND);
	expect_open();
	CHECK(ours->conn->generation == 1);
	faults_heal();
	world_run(10 * SECOND);
	CHECK(ours->conn->generation == 2);
}

static void drain_after_a_failed_failback(void)
{
	dial_and_idle();
	b->nics[0].silent = true;
	world_run(2 * SECOND);
	b->nics[0].silent = false;
	b->nics[0].refuses_libraries = true;
	world_run(15 * SECOND);
	CHECK(!strcmp(ours->conn->binding.device, "rxe1") && ours->conn->generation == 3);
	b->nics[0].refuses_libraries = false;
	CHECK(!drain_begin(a->core, "rxe1"));
	world_run(60 * SECOND);
	REQUIRE(!strcmp(ours->conn->binding.device, "rxe0"), "still on the drained device");
}

static void failback_after_a_failed_drain_and_a_failover(void)
{
	dial_and_idle();
	b->nics[1].refuses_libraries = true;
	CHECK(!drain_begin(a->core, "rxe0"));
	world_run(3 * SECOND);
	b->nics[1].refuses_libraries = false;
	b->nics[0].silent = true;
	world_run(2 * SECOND);
	CHECK(!drain_undo(a->core, "rxe0"));
	world_run(2 * SECOND);
	CHECK(!strcmp(ours->conn->binding.device, "rxe1"));
	b->nics[0].silent = false;
	world_run(30 * SECOND);
	CHECK(!strcmp(ours->conn->binding.device, "rxe0"));
}

/* The state file is lost while the application is stopped, and the peer closes meanwhile. */
static void close_while_the_library_is_unrecorded(void)
{
	dial_and_learn_keys();
	theirs->process.stopped = true;
	daemon_kill(b);
	memset(b->state_file, 0, sizeof(b->state_file));
	daemon_start(b);
	CHECK(!client_expect_unrecorded(b->core, theirs->process.client->token));
	world_run(3 * SECOND);
	CHECK(b->core->unrecorded_count == 1);
	rdmac_disconnect(ours->conn, 0);
	world_run(3 * SECOND);
	theirs->process.stopped = false;
	world_run(10 * SECOND);
	REQUIRE(theirs->conn->ending.reason == REASON_CLOSED, "it ended as %s",
		fault_reason_id(&theirs->conn->ending));
}

/* The name and machine id stay. Another host, with no rdmad, takes over the second address. */
static void reboot_with_an_old_address_that_refuses(void)
{
	b->core->machine = (struct id){ { 1 } };
	dial_and_idle();
	b->powered = false;
	world.acting = b;
	process_end(&theirs->process);
	daemon_kill(b);
	world_run(5 * SECOND);
	host_power_on(b);
	b->nics[1].has_device = false;
	b->nics[1].refuses_tcp = true;
	daemon_start(b);
	b->core->machine = (struct id){ { 1 } };
	process_start(&theirs->process, b);
	world_run(300 * SECOND);
	REQUIRE(ours->conn->ending.reason == REASON_REBOOTED, "not recognised in 5 minutes");
}

static void first_error_of_a_link_down_with_an_open_atomic(void)
{
	struct host *host = &world.hosts[random_below(2)];

	dial_and_learn_keys();
	host->nics[0].up = false;
	host_changed(host);
	MUST(post(IBV_WR_ATOMIC_FETCH_AND_ADD));
	world_run(10 * SECOND);
	expect_open();
	EXPECT(ours, OK);
	CHECK(!strcmp(fault_cause_id(&ours->conn->last_error), "link_down"));
}

static void both_ends_reconnect_during_a_drain(void)
{
	dial_and_learn_keys();
	CHECK(!drain_begin(b->core, "rxe0"));
	world_run(random_below(2 * MSEC));
	connection_reconnect(daemons_conn());
	connection_reconnect(connection_find(b->core, &theirs->conn->end));
	world_run(10 * SECOND);
	expect_open();
	CHECK(!strcmp(ours->conn->binding.device, "rxe1") && !theirs_is_paused());
}

static void daemon_dies_at_any_point_of_a_failover(void)
{
	struct host *host = &world.hosts[random_below(2)];

	dial_and_learn_keys();
	b->nics[0].silent = true;
	run_until_theirs_is_paused();
	world_run(random_below(3 * MSEC));
	daemon_kill(host);
	world_run(random_below(3 * SECOND));
	daemon_start(host);
	MUST(post(IBV_WR_RDMA_WRITE));
	world_run(10 * SECOND);
	expect_open();
	EXPECT(ours, OK);
	CHECK(!strcmp(ours->conn->binding.device, "rxe1"));
}

static void drain_while_the_peers_application_pauses(void)
{
	dial_and_idle();
	CHECK(!drain_begin(a->core, "rxe0"));
	while (ours->conn->state == RDMAC_READY)
		world_run(10);
	theirs->process.stopped = true;
	world_run(6 * SECOND + random_below(3 * SECOND));
	theirs->process.stopped = false;
	world_run(60 * SECOND);
	REQUIRE(!strcmp(ours->conn->binding.device, "rxe1"), "back on the drained device");
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		write_late_in_a_link_down,
		peers_write_late_in_a_link_down,
		idle_link_down_without_the_peers_daemon,
		stopped_application_and_a_smaller_mtu,
		stopped_application_and_a_path_that_stays_silent,
		atomic_behind_a_send_that_awaits_the_paused_peer,
		late_quiet,
		reconnect_while_the_path_has_no_tcp,
		drain_after_a_failed_failback,
		failback_after_a_failed_drain_and_a_failover,
		close_while_the_library_is_unrecorded,
		reboot_with_an_old_address_that_refuses,
		first_error_of_a_link_down_with_an_open_atomic,
		both_ends_reconnect_during_a_drain,
		daemon_dies_at_any_point_of_a_failover,
		drain_while_the_peers_application_pauses,
		NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - the guarantees hold when faults are combined");
	return 0;
}
