/* Checks connections on rail-only fabrics: standbys, speeds, spreading, loss and flow labels. */
#include <stdio.h>
#include <string.h>

#include "daemon/core/connection/machine.h"
#include "daemon/core/path/cause.h"
#include "tests/sim/app.h"
#include "tests/sim/rc.h"

#define CHECK(condition) REQUIRE(condition, "line %d: %s", __LINE__, #condition)
#define PORT 7000
#define MANY 24

static struct app *client, *server;

static void start(void)
{
	for (unsigned int i = 0; i < 2; i++)
		host_configure(&world.hosts[i]);
	client = app_new(0, 1000);
	server = app_new(1, 1000);
	app_set(client, RDMAC_OPT_MANAGED, 1);
	app_set(server, RDMAC_OPT_MANAGED, 1);
	app_shorten_queues(client);
	app_shorten_queues(server);
	CHECK(!app_listen(server, PORT));
	server->accepts = true;
}

static struct rdmac_conn *connect_to(const char *host)
{
	struct rdmac_conn *conn = app_dial(client, host, PORT);

	expect_ready(conn, 1);
	world_run(SECOND);
	return conn;
}

static bool is_on(const struct rdmac_conn *conn, unsigned int nic)
{
	return conn->state == RDMAC_READY &&
	       address_equal(&conn->binding.local, &world.hosts[0].nics[nic].address) &&
	       address_equal(&conn->binding.remote, &world.hosts[1].nics[nic].address);
}

/* The id is random, and decides which rail a connection is spread to. */
static struct rdmac_conn *connect_by_name_on(unsigned int nic)
{
	struct rdmac_conn *conn;

	for (unsigned int i = 0; !is_on(conn = connect_to("host-1"), nic); i++)
		CHECK(i < MANY);
	return conn;
}

static struct peer *the_peer(void)
{
	return list_first(&world.hosts[0].core->peers, struct peer, node);
}

static struct path *path_on(unsigned int nic)
{
	return path_find(the_peer(), &world.hosts[0].nics[nic].address,
			 &world.hosts[1].nics[nic].address, true);
}

static void fail_over_with_prefixes(uint8_t first, uint8_t second)
{
	struct rdmac_conn *conn;

	for (unsigned int i = 0; i < 2; i++) {
		world.hosts[i].nics[0].prefix = first;
		world.hosts[i].nics[1].prefix = second;
	}
	start();
	conn = connect_to("10.0.1.2");
	CHECK(is_on(conn, 1) && path_on(0) && path_on(0)->state == PATH_UP);
	world.hosts[1].nics[1].silent = true;
	world_run(600 * MSEC);
	CHECK(is_on(conn, 0) && the_peer()->path_count == 2);
	world.hosts[1].nics[1].silent = false;
	expect_ready(conn, 3);
	CHECK(is_on(conn, 1));
}

static void routed_rails_have_a_standby(void)
{
	fail_over_with_prefixes(32, 32);
}

static void rails_in_one_subnet_do_not_cross(void)
{
	fail_over_with_prefixes(23, 23);
}

static void a_named_routed_rail_is_home_beside_one_in_a_subnet(void)
{
	fail_over_with_prefixes(24, 32);
}

static void a_name_follows_the_peers_speed(void)
{
	struct rdmac_conn *conn;

	world.hosts[1].nics[0].speed = 100000;
	world.hosts[1].nics[1].speed = 400000;
	start();
	conn = connect_to("host-1");
	CHECK(is_on(conn, 1));
	world.hosts[1].nics[1].speed = 25000;
	host_changed(&world.hosts[1]);
	expect_ready(conn, 2);
	CHECK(is_on(conn, 0));
}

static void a_port_that_is_down_keeps_its_speed(void)
{
	world.hosts[1].nics[0].speed = 25000;
	start();
	connect_to("10.0.1.2");
	world.hosts[1].nics[0].speed = 0;
	world.hosts[1].nics[0].up = false;
	host_changed(&world.hosts[1]);
	world_run(SECOND);
	CHECK(!the_peer()->rails.rail[0].up && the_peer()->rails.rail[0].speed == 25000);
}

static void an_acceptor_keeps_to_the_device_of_its_source_address(void)
{
	start();
	CHECK(!rdmac_options_set_source(server->options, "10.0.1.2"));
	CHECK(is_on(connect_to("host-1"), 1));
}

static void spread_connections_keep_their_homes(void)
{
	struct rdmac_conn *conns[MANY];
	bool second[MANY];
	unsigned int count = 0;

	start();
	for (unsigned int i = 0; i < MANY; i++) {
		conns[i] = connect_to("host-1");
		count += second[i] = is_on(conns[i], 1);
	}
	CHECK(count > 0 && count < MANY);
	daemon_kill(&world.hosts[0]);
	daemon_start(&world.hosts[0]);
	world_run(10 * SECOND);
	for (unsigned int i = 0; i < MANY; i++)
		CHECK(conns[i]->generation == 1);
	world.hosts[1].nics[1].silent = true;
	world_run(2 * SECOND);
	for (unsigned int i = 0; i < MANY; i++)
		CHECK(is_on(conns[i], 0));
	world.hosts[1].nics[1].silent = false;
	world_run(10 * SECOND);
	for (unsigned int i = 0; i < MANY; i++)
		CHECK(is_on(conns[i], second[i]) && conns[i]->generation == 1U + 2 * second[i]);
}

static uint64_t words[2];

static void post_atomic(struct rdmac_conn *conn, struct rdmac_mr *own, struct rdmac_mr *target)
{
	struct ibv_sge sge = { (uintptr_t)&words[0], 8, rdmac_mr_key(own) };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.atomic = { (uintptr_t)&words[1], 1, 0,
						 rdmac_mr_key(target) } };

	CHECK(!rdmac_post_send(conn, &wr, NULL));
}

/* Posts an atomic from one end of a connection that was spread to the second rail. */
static struct rdmac_conn *post_off_the_common_rail(bool from_acceptor, void (*before)(void))
{
	struct app *apps[] = { client, server };
	struct rdmac_conn *conn;
	struct rdmac_mr *mrs[2];

	words[1] = 0;
	for (unsigned int i = 0; i < 2; i++) {
		world.acting = &world.hosts[i];
		CHECK(!rdmac_reg_mr(rdmac_default_domain(apps[i]->process.client), words,
				    sizeof(words),
				    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC, &mrs[i]));
	}
	conn = connect_by_name_on(1);
	if (before)
		before();
	conn = from_acceptor ? server->accepted : conn;
	post_atomic(conn, mrs[from_acceptor], mrs[!from_acceptor]);
	return conn;
}

static bool is_on_first_rail(const struct rdmac_conn *conn)
{
	return !strcmp(conn->binding.device, "rxe0") && !strcmp(conn->binding.peer_device, "rxe0");
}

static void expect_atomic_on_first_rail(struct rdmac_conn *conn, unsigned int within_ms)
{
	for (unsigned int i = 0; i < within_ms && !is_on_first_rail(conn); i++) {
		CHECK(!words[1]);
		world_run(MSEC);
	}
	world_run(SECOND);
	CHECK(is_on_first_rail(conn) && words[1] == 1);
	for (unsigned int i = 0; i < 2; i++) {
		daemon_kill(&world.hosts[i]);
		daemon_start(&world.hosts[i]);
	}
	world_run(20 * SECOND);
	CHECK(is_on_first_rail(conn) && conn->generation == 2 && words[1] == 1);
}

static void the_diallers_first_atomic_waits_for_the_common_rail(void)
{
	start();
	expect_atomic_on_first_rail(post_off_the_common_rail(false, NULL), 300);
}

static void the_acceptors_first_atomic_waits_for_the_common_rail(void)
{
	start();
	expect_atomic_on_first_rail(post_off_the_common_rail(true, NULL), 300);
}

static void kill_both_daemons(void)
{
	for (unsigned int i = 0; i < 2; i++)
		daemon_kill(&world.hosts[i]);
}

static void a_held_atomic_outlasts_a_restart(void)
{
	struct rdmac_conn *conn;

	start();
	conn = post_off_the_common_rail(true, kill_both_daemons);
	world_run(500 * MSEC);
	for (unsigned int i = 0; i < 2; i++)
		daemon_start(&world.hosts[i]);
	expect_atomic_on_first_rail(conn, 4000);
}

static void a_held_atomic_runs_in_the_end_without_daemons(void)
{
	struct rdmac_conn *conn;

	start();
	conn = post_off_the_common_rail(false, kill_both_daemons);
	world_run(ATOMICS_HOLD_LIMIT - SECOND);
	CHECK(!words[1]);
	world_run(2 * SECOND);
	CHECK(words[1] == 1 && conn->generation == 1);
	for (unsigned int i = 0; i < 2; i++)
		daemon_start(&world.hosts[i]);
	expect_ready(conn, 2);
	CHECK(is_on(conn, 0));
}

static void silence_the_first_rail(void)
{
	world.hosts[1].nics[0].silent = true;
	world_run(2 * SECOND);
}

static void a_held_atomic_does_not_wait_for_a_dead_rail(void)
{
	struct rdmac_conn *conn;

	start();
	conn = post_off_the_common_rail(false, silence_the_first_rail);
	world_run(SECOND);
	CHECK(words[1] == 1 && is_on(conn, 1));
	world.hosts[1].nics[0].silent = false;
}

static void restore_the_first_rail(void)
{
	world.hosts[1].nics[0].up = true;
	host_changed(&world.hosts[1]);
	world_run(20 * SECOND);
}

static void a_connection_from_an_outage_of_the_common_rail_holds_atomics_too(void)
{
	struct rdmac_conn *conn;

	world.hosts[1].nics[0].up = false;
	start();
	conn = post_off_the_common_rail(false, restore_the_first_rail);
	for (unsigned int i = 0; i < 1000 && !is_on_first_rail(conn); i++, world_run(MSEC))
		CHECK(!words[1]);
	world_run(SECOND);
	CHECK(is_on_first_rail(conn) && words[1] == 1);
}

static void stop_the_dialler(void)
{
	client->process.stopped = true;
}

static void a_stopped_target_does_not_pause_its_peer_for_ever(void)
{
	start();
	post_off_the_common_rail(true, stop_the_dialler);
	world_run(ATOMICS_HOLD_LIMIT + 2 * SECOND);
	CHECK(words[1] == 1);
	client->process.stopped = false;
}

static void a_device_that_the_application_cannot_use_fails_no_connect(void)
{
	start();
	for (unsigned int host = 0; host < 2; host++) {
		world.hosts[host].nics[1].refuses_libraries = true;
		for (unsigned int i = 0; i < MANY / 2; i++)
			CHECK(is_on(connect_to("host-1"), 0));
		world.hosts[host].nics[1].refuses_libraries = false;
	}
}

static void a_raw_connection_takes_the_common_rail_although_another_is_in_use(void)
{
	start();
	CHECK(is_on(connect_to("10.0.1.2"), 1));
	app_set(client, RDMAC_OPT_MANAGED, 0);
	app_set(server, RDMAC_OPT_MANAGED, 0);
	CHECK(is_on(connect_to("host-1"), 0));
}

static void a_library_that_holds_no_atomics_is_not_spread(void)
{
	start();
	list_first(&world.hosts[1].core->clients, struct client, node)->features &=
		~BROKER_FEATURE_ATOMICS;
	for (unsigned int i = 0; i < MANY; i++)
		CHECK(is_on(connect_to("host-1"), 0));
}

static void lose_for(unsigned int nic, usec_t time)
{
	path_set_lossy(path_on(nic), "counters");
	world_run(time);
	path_set_lossy(path_on(nic), NULL);
}

static void lasting_loss_is_left_for_longer_each_time(void)
{
	struct rdmac_conn *conn, *named;

	start();
	conn = connect_by_name_on(0);
	named = connect_to("10.0.0.2");
	lose_for(0, LOSS_PATIENCE - SECOND);
	world_run(5 * SECOND);
	CHECK(conn->generation == 1);
	for (usec_t hold = LOSS_HOLD_DOWN_FIRST; hold <= 2 * LOSS_HOLD_DOWN_FIRST; hold *= 2) {
		lose_for(0, LOSS_PATIENCE + 2 * SECOND);
		CHECK(is_on(conn, 1));
		world_run(hold - 2 * SECOND);
		CHECK(is_on(conn, 1));
		world_run(4 * SECOND);
		CHECK(is_on(conn, 0));
	}
	CHECK(conn->generation == 5 && named->generation == 1);
}

static void loss_on_every_rail_moves_nothing(void)
{
	struct rdmac_conn *conn;

	start();
	conn = connect_by_name_on(0);
	path_set_lossy(path_on(1), "counters");
	lose_for(0, 20 * SECOND);
	CHECK(path_on(0)->avoided && conn->generation == 1);
}

static uint32_t flow_label(const struct host *host)
{
	const struct connection *conn =
		list_first(&host->core->connections, struct connection, node);

	return model_find_qp(conn->qpn)->attr.ah_attr.grh.flow_label;
}

static void each_generation_has_new_flow_labels(void)
{
	struct rdmac_conn *conn;
	uint32_t before[2];

	start();
	conn = connect_to("10.0.0.2");
	for (uint32_t generation = 2; generation < 5; generation++) {
		for (unsigned int i = 0; i < 2; i++)
			before[i] = flow_label(&world.hosts[i]);
		connection_reconnect(
			list_first(&world.hosts[0].core->connections, struct connection, node));
		world_run(2 * SECOND);
		CHECK(conn->generation == generation && is_on(conn, 0));
		for (unsigned int i = 0; i < 2; i++)
			CHECK(flow_label(&world.hosts[i]) != before[i]);
	}
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		routed_rails_have_a_standby,
		rails_in_one_subnet_do_not_cross,
		a_named_routed_rail_is_home_beside_one_in_a_subnet,
		a_name_follows_the_peers_speed,
		a_port_that_is_down_keeps_its_speed,
		an_acceptor_keeps_to_the_device_of_its_source_address,
		spread_connections_keep_their_homes,
		the_diallers_first_atomic_waits_for_the_common_rail,
		the_acceptors_first_atomic_waits_for_the_common_rail,
		a_held_atomic_outlasts_a_restart,
		a_held_atomic_runs_in_the_end_without_daemons,
		a_held_atomic_does_not_wait_for_a_dead_rail,
		a_connection_from_an_outage_of_the_common_rail_holds_atomics_too,
		a_stopped_target_does_not_pause_its_peer_for_ever,
		a_device_that_the_application_cannot_use_fails_no_connect,
		a_raw_connection_takes_the_common_rail_although_another_is_in_use,
		a_library_that_holds_no_atomics_is_not_spread,
		lasting_loss_is_left_for_longer_each_time,
		loss_on_every_rail_moves_nothing,
		each_generation_has_new_flow_labels,
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		apps_begin(seed);
		trace("case %zu", i);
		cases[i]();
		apps_end();
	}
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - connections take the right rails");
	return 0;
}
