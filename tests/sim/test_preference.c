/* Checks rdmac_options_set_preferred_device(), at the dialler, at the acceptor and at both. */
#include <stdio.h>

#include "daemon/core/connection/connection.h"
#include "tests/sim/endpoints.h"

static struct host *const hosts = world.hosts;
/* The end that prefers a device. Each case runs once for the dialler, and once for the acceptor. */
static struct endpoint *chooser;
static struct host *here;
static unsigned int wanted_nic;

static void prefer(const struct endpoint *endpoint, const char *device)
{
	MUST(rdmac_options_set_preferred_device(endpoint->options, device));
}

/* dial() for a library that looks a device up, which it does on the acting host. */
static void connect_both(void)
{
	struct rdmac_listener *listener;
	struct rdmac_request *request;

	MUST(rdmac_listen_start(theirs->process.client, 7000, theirs->options, &listener));
	world_run(SHORT_WAIT);
	process_enter(&ours->process);
	MUST(rdmac_connect_start(ours->process.client, dial_host, 7000, ours->options,
				 &ours->conn));
	while (rdmac_next_request(listener, 0, &request) && ours->conn->state != RDMAC_CLOSED)
		world_run(10 * MSEC);
	CHECK(ours->conn->state != RDMAC_CLOSED);
	process_enter(&theirs->process);
	MUST(rdmac_accept_start(request, NULL, &theirs->conn));
	while (ours->conn->state == RDMAC_CONNECTING)
		world_run(10 * MSEC);
	world_run(SHORT_WAIT);
	rdmac_listener_free(listener);
}

static bool is_on_wanted_nic(void)
{
	for (int i = 0; i < 2; i++)
		if (endpoints[i].conn->state != RDMAC_READY ||
		    !address_equal(&endpoints[i].conn->binding.local,
				   &hosts[i].nics[wanted_nic].address))
			return false;
	return true;
}

static bool comes_to(unsigned int nic, usec_t limit)
{
	wanted_nic = nic;
	return world_run_until(is_on_wanted_nic, limit);
}

static bool stays_on(unsigned int nic)
{
	uint32_t generation = ours->conn->generation;

	world_run(30 * SECOND);
	return comes_to(nic, 0) && ours->conn->generation == generation;
}

static void restart(struct host *host)
{
	daemon_kill(host);
	world_run(SHORT_WAIT);
	daemon_start(host);
}

static void fail_over_and_back(void)
{
	here->nics[1].silent = true;
	MUST(post(IBV_WR_RDMA_WRITE));
	CHECK(comes_to(0, 2 * SECOND));
	EXPECT(ours, OK);
	CHECK(stays_on(0));
	here->nics[1].silent = false;
	CHECK(comes_to(1, HOME_LIMIT) && ours->conn->last_error.reason == REASON_MOVED_BACK);
}

static void it_outranks_the_named_rail_and_fails_over_and_back(void)
{
	prefer(chooser, "rxe1");
	connect_both();
	CHECK(comes_to(1, 0) && ours->conn->generation == 1);
	CHECK(!strcmp(at_daemon(&endpoints[chooser == ours])->peer_preferred, "rxe1"));
	fail_over_and_back();
}

static void a_dial_by_name_is_not_spread_and_holds_no_atomic(void)
{
	dial_host = "host-1";
	prefer(chooser, "rxe1");
	connect_both();
	MUST(post(IBV_WR_ATOMIC_FETCH_AND_ADD));
	EXPECT(ours, OK);
	CHECK(stays_on(1) && ours->conn->generation == 1);
}

static void a_device_that_is_absent_at_first_is_taken_later(void)
{
	here->nics[1].has_device = false;
	host_changed(here);
	prefer(chooser, "rxe1");
	connect_both();
	CHECK(stays_on(0));
	here->nics[1].has_device = true;
	host_changed(here);
	CHECK(comes_to(1, HOME_LIMIT));
}

static void a_drain_outranks_it(void)
{
	prefer(chooser, "rxe1");
	connect_both();
	toggle_drain(&here->nics[1]);
	CHECK(comes_to(0, 3 * SECOND) && stays_on(0));
	toggle_drain(&here->nics[1]);
	CHECK(comes_to(1, HOME_LIMIT));
}

static void a_device_that_is_silent_or_drained_at_first_is_passed_over(void)
{
	set_both(RDMAC_OPT_MANAGED, world.seed % 2);
	if (world.seed / 2 % 2)
		toggle_drain(&here->nics[1]);
	else
		here->nics[1].silent = true;
	prefer(chooser, "rxe1");
	connect_both();
	CHECK(stays_on(0));
}

static void a_device_that_is_removed_in_use_is_taken_again(void)
{
	prefer(chooser, "rxe1");
	connect_both();
	here->nics[1].has_device = false;
	host_changed(here);
	CHECK(comes_to(0, 3 * SECOND));
	restart(here);
	CHECK(stays_on(0));
	here->nics[1].has_device = true;
	host_changed(here);
	CHECK(comes_to(1, HOME_LIMIT));
}

static void swap_names(void)
{
	char first[DEVICE_NAME_SIZE];

	TEXT_COPY(first, here->nics[0].device);
	TEXT_COPY(here->nics[0].device, here->nics[1].device);
	TEXT_COPY(here->nics[1].device, first);
	host_changed(here);
}

static void it_survives_renames_and_restarts(void)
{
	prefer(chooser, "rxe1");
	connect_both();
	swap_names();
	CHECK(stays_on(1));
	for (int i = 0; i < 2; i++) {
		restart(&hosts[i]);
		CHECK(stays_on(1));
	}
	fail_over_and_back();
}

static void it_follows_a_rename_while_both_daemons_are_dead(void)
{
	prefer(chooser, "rxe1");
	connect_both();
	for (int i = 0; i < 2; i++)
		daemon_kill(&hosts[i]);
	swap_names();
	for (int i = 0; i < 2; i++)
		daemon_start(&hosts[i]);
	CHECK(stays_on(1));
	fail_over_and_back();
}

static void a_raw_connection_that_may_not_move_only_starts_there(void)
{
	set_both(RDMAC_OPT_MANAGED, 0);
	prefer(chooser, "rxe1");
	connect_both();
	CHECK(comes_to(1, 0));
	here->nics[1].silent = true;
	CHECK(stays_on(1) && ours->conn->stalled);
}

static void a_raw_connection_that_may_move_fails_over_and_back(void)
{
	set_both(RDMAC_OPT_MANAGED, 0);
	set_both(RDMAC_OPT_MOVE, 1);
	prefer(chooser, "rxe1");
	connect_both();
	CHECK(comes_to(1, 0));
	here->nics[1].silent = true;
	CHECK(comes_to(0, 2 * SECOND));
	here->nics[1].silent = false;
	CHECK(comes_to(1, HOME_LIMIT));
}

static void the_other_ends_own_device_outranks_it(void)
{
	prefer(chooser, "rxe1");
	MUST(rdmac_options_set_device(endpoints[chooser == ours].options, "rxe0"));
	connect_both();
	CHECK(stays_on(0));
}

static void in_a_conflict_the_dialler_wins(void)
{
	prefer(ours, "rxe1");
	prefer(theirs, "rxe0");
	connect_both();
	CHECK(stays_on(1) && ours->conn->generation == 1);
	fail_over_and_back();
}

/* The model's rails never reach each other, as on a rail-only fabric. */
static void use_one_subnet(void)
{
	for (int i = 0; i < 2; i++) {
		hosts[i].nics[0].prefix = hosts[i].nics[1].prefix = 16;
		host_changed(&hosts[i]);
	}
}

static void in_one_subnet_a_pair_across_rails_is_tried(void)
{
	use_one_subnet();
	prefer(ours, "rxe1");
	prefer(theirs, "rxe0");
	connect_both();
	CHECK(path_find(at_daemon(ours)->peer, &hosts[0].nics[1].address, &hosts[1].nics[0].address,
			true));
	CHECK(stays_on(1));
	fail_over_and_back();
}

/* When the other end's port goes down, the home is a pair across rails that nobody has tried. */
static void such_a_pair_delays_no_failover(void)
{
	struct host *there = &hosts[here == hosts];

	use_one_subnet();
	dial_host = "host-1";
	prefer(chooser, "rxe1");
	connect_both();
	CHECK(stays_on(1));
	there->nics[1].up = false;
	host_changed(there);
	CHECK(comes_to(0, 500 * MSEC));
}

static void it_comes_home_after_random_faults(void)
{
	unsigned int nic = random_below(NICS);

	dial_host = chance(50) ? "host-1" : dial_host;
	prefer(chooser, here->nics[nic].device);
	connect_both();
	world.after_step = check_daemons;
	for (int faults = 0; faults < 15; faults++) {
		if (chance(10))
			swap_names();
		else
			(chance(40) ? disturb_daemon : disturb_network)();
		world_run(random_below(chance(50) ? 30 * MSEC : 2 * SECOND));
	}
	faults_heal();
	world_run(10 * SECOND);
	CHECK(comes_to(nic, HOME_LIMIT) && stays_on(nic));
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
}

static void contradictory_options_are_refused(void)
{
	char long_name[DEVICE_NAME_SIZE + 1] = "";
	struct rdmac *client = ours->process.client;

	memset(long_name, 'x', DEVICE_NAME_SIZE);
	CHECK(rdmac_options_set_preferred_device(ours->options, long_name) == -EINVAL);
	CHECK(rdmac_options_set_preferred_device(NULL, "rxe1") == -EINVAL);
	prefer(ours, "rxe1");
	MUST(rdmac_options_set_device(ours->options, "rxe0"));
	CHECK(rdmac_connect_start(client, dial_host, 7000, ours->options, &ours->conn) == -EINVAL);
	MUST(rdmac_options_set_device(ours->options, NULL));
	set_both(RDMAC_OPT_MANAGED, 0);
	set_both(RDMAC_OPT_PLAIN, 1);
	CHECK(rdmac_connect_start(client, dial_host, 7000, ours->options, &ours->conn) == -EINVAL);
	prefer(ours, NULL);
	MUST(rdmac_connect_start(client, dial_host, 7000, ours->options, &ours->conn));
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		it_outranks_the_named_rail_and_fails_over_and_back,
		a_dial_by_name_is_not_spread_and_holds_no_atomic,
		a_device_that_is_absent_at_first_is_taken_later,
		a_drain_outranks_it,
		a_device_that_is_silent_or_drained_at_first_is_passed_over,
		a_device_that_is_removed_in_use_is_taken_again,
		it_survives_renames_and_restarts,
		it_follows_a_rename_while_both_daemons_are_dead,
		a_raw_connection_that_may_not_move_only_starts_there,
		a_raw_connection_that_may_move_fails_over_and_back,
		the_other_ends_own_device_outranks_it,
		in_a_conflict_the_dialler_wins,
		in_one_subnet_a_pair_across_rails_is_tried,
		such_a_pair_delays_no_failover,
		it_comes_home_after_random_faults,
		contradictory_options_are_refused,
		NULL,
	};

	for (int i = 0; i < 2; i++) {
		chooser = &endpoints[i];
		here = &hosts[i];
		run_cases(seed, cases);
	}
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - a connection's home is the preferred device");
	return 0;
}
