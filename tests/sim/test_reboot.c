/* Checks that a rebooted peer is told apart from an address that has moved to another host. */
#include <stdio.h>

#include "daemon/core/connection/reboot.h"
#include "tests/sim/app.h"

#define PORT 7000

static struct host *const ours = &world.hosts[0], *const theirs = &world.hosts[1];
static struct app *server;
static struct rdmac_conn *conn;

/* Machine 0 is a host without a machine id, or a daemon that sends none. */
static void start_theirs(const char *name, uint8_t machine)
{
	daemon_start(theirs);
	peers_set_own_name(theirs->core, name);
	theirs->core->machine = (struct id){ { machine } };
}

static void begin(uint64_t seed, uint8_t machine)
{
	apps_begin(seed);
	daemon_start(ours);
	start_theirs("localhost", machine);
	server = app_new(1, 1000);
	REQUIRE(!app_listen(server, PORT), "cannot listen");
	server->accepts = true;
	conn = app_dial(app_new(0, 1000), "host-1", PORT);
	expect_ready(conn, 1);
}

struct reboot {
	const char *name;
	uint8_t machine_before, machine_after;
	bool loses_rail, we_restart;
};

static void reboot_is_recognised(uint64_t seed, const struct reboot *reboot)
{
	begin(seed, reboot->machine_before);
	theirs->powered = server->accepts = false;
	world.acting = theirs;
	process_end(&server->process);
	daemon_kill(theirs);
	if (reboot->we_restart) {
		daemon_kill(ours);
		daemon_start(ours);
	}
	world_run(5 * SECOND);
	host_power_on(theirs);
	theirs->nics[0].has_address = !reboot->loses_rail;
	start_theirs(reboot->name, reboot->machine_after);
	world_run(40 * SECOND);
	REQUIRE(conn->ending.reason == REASON_REBOOTED, "the reboot was not recognised");
	apps_end();
}

/* The second rail's address now belongs to a host of the same name, while the daemon is away. */
static void moved_address_ends_nothing(uint64_t seed, uint8_t machine, uint8_t other_machine)
{
	static struct rails rails = { .count = 1 };
	struct peer_message hello = { .boot = { { 9 } },
				      .machine = { { other_machine } },
				      .node = "localhost",
				      .rails = &rails };

	begin(seed, machine);
	rails.rail[0].address = theirs->nics[1].address;
	daemon_kill(theirs);
	for (int i = 0; i < 120; i++) {
		world_run(500 * MSEC);
		reboot_check_hello(ours->core, &rails.rail[0].address, &hello);
	}
	expect_ready(conn, 1);
	start_theirs("localhost", machine);
	apps_end();
}

static void run(uint64_t seed)
{
	static const struct reboot reboots[] = {
		{ "renamed", 1, 1, false, false },  { "renamed", 0, 0, false, false },
		{ "renamed", 1, 2, false, false },  { "renamed", 1, 1, true, false },
		{ "renamed", 1, 1, true, true },    { "renamed", 0, 0, false, true },
		{ "localhost", 0, 0, true, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(reboots); i++)
		reboot_is_recognised(seed, &reboots[i]);
	moved_address_ends_nothing(seed, 0, 0);
	moved_address_ends_nothing(seed, 1, 1);
	moved_address_ends_nothing(seed, 1, 2);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - a reboot is recognised, and a moved address is not taken for one");
	return 0;
}
