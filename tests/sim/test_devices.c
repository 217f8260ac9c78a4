/* Checks devices that are renamed, and hosts that have more addresses than rails. */
#include <stdio.h>

#include "daemon/core/common/rails.h"
#include "daemon/core/drain.h"
#include "tests/sim/endpoints.h"

static struct host *const hosts = world.hosts;
/* The host under test. Each case runs once for the dialler's, and once for the acceptor's. */
static struct host *here;

static struct connection *only_connection(const struct host *host)
{
	return list_first(&host->core->connections, struct connection, node);
}

static void changed(struct host *host)
{
	host_changed(host);
	world_run(SECOND);
}

static void name_devices(const char *first, const char *second)
{
	TEXT_COPY(here->nics[0].device, first);
	TEXT_COPY(here->nics[1].device, second);
	changed(here);
}

static void restart(struct host *host)
{
	daemon_kill(host);
	world_run(SHORT_WAIT);
	daemon_start(host);
	world_run(10 * SECOND);
}

static void expect_working(unsigned int nic, uint32_t generation)
{
	world_run(10 * SECOND);
	CHECK(ours->conn->state == RDMAC_READY && !ours->conn->stalled);
	CHECK(ours->conn->generation == generation);
	for (int i = 0; i < 2; i++) {
		const struct connection *conn = only_connection(&hosts[i]);

		CHECK(conn->path->state == PATH_UP);
		CHECK(address_equal(&conn->binding.local, &hosts[i].nics[nic].address));
		CHECK(!strcmp(conn->binding.device, hosts[i].nics[nic].device));
		CHECK(!strcmp(conn->binding.peer_device, hosts[!i].nics[nic].device));
		CHECK(endpoints[i].conn->current->pd->device->id ==
		      hosts[i].nics[nic].device_index + 1);
	}
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
}

/* The path goes down too, so the dialler must choose one by the names of the devices. */
static void break_first_link(void)
{
	here->nics[0].up = false;
	changed(here);
	here->nics[0].up = true;
	changed(here);
}

static void pin_both(const char *device)
{
	MUST(rdmac_options_set_device(ours->options, device));
	MUST(rdmac_options_set_device(theirs->options, device));
}

static void pinned_connection_follows_a_swap_and_keeps_its_pd(void)
{
	const struct domain_pd *pd;

	pin_both("rxe0");
	MUST(dial());
	pd = endpoints[here->index].conn->current->pd;
	name_devices("rxe1", "rxe0");
	expect_working(0, 1);
	restart(&hosts[0]);
	restart(&hosts[1]);
	expect_working(0, 1);
	break_first_link();
	expect_working(0, 2);
	CHECK(endpoints[here->index].conn->current->pd == pd);
}

static void swap_while_both_daemons_are_dead(void)
{
	set_both(RDMAC_OPT_MOVE, 0);
	MUST(dial());
	for (int i = 0; i < 2; i++)
		daemon_kill(&hosts[i]);
	name_devices("rxe1", "rxe0");
	for (int i = 0; i < 2; i++)
		daemon_start(&hosts[i]);
	expect_working(0, 1);
	break_first_link();
	expect_working(0, 2);
}

static void swap_while_the_connection_is_down_and_the_daemons_are_dead(void)
{
	set_both(RDMAC_OPT_MOVE, 0);
	MUST(dial());
	here->nics[0].up = false;
	changed(here);
	CHECK(ours->conn->state == RDMAC_RECOVERING);
	for (int i = 0; i < 2; i++)
		daemon_kill(&hosts[i]);
	here->nics[0].up = true;
	hosts[1].nics[1].drops_rdma = chance(50);
	name_devices("rxe1", "rxe0");
	for (int i = 0; i < 2; i++)
		daemon_start(&hosts[i]);
	expect_working(0, 2);
}

static void connect_by_name(const char *first, const char *second, const char *wanted)
{
	name_devices(first, second);
	MUST(rdmac_options_set_device(endpoints[here->index].options, wanted));
	MUST(dial());
	expect_working(0, 1);
}

static void option_takes_the_new_name(void)
{
	connect_by_name("roce0", "rxe1", "roce0");
}

static void option_takes_the_name_that_libibverbs_kept(void)
{
	connect_by_name("rxe1", "rxe0", "rxe0");
}

static void connection_waits_for_a_renamed_device_to_be_added_again(void)
{
	set_both(RDMAC_OPT_MOVE, 0);
	MUST(dial());
	name_devices("roce0", "rxe1");
	here->nics[0].has_device = false;
	changed(here);
	restart(here);
	here->nics[0].has_device = true;
	here->nics[0].device_index += NICS;
	changed(here);
	expect_working(0, 2);
}

static void expect_first_device_drained(uint32_t generation)
{
	CHECK(here->core->drain_count == 1 && drain_is_set(here->core, here->nics[0].device));
	expect_working(1, generation);
}

static void drain_follows_its_device(void)
{
	MUST(dial());
	CHECK(!drain_begin(here->core, "rxe0"));
	expect_first_device_drained(2);
	name_devices("rxe1", "rxe0");
	expect_first_device_drained(2);
	daemon_kill(here);
	name_devices("roce0", "rxe1");
	daemon_start(here);
	expect_first_device_drained(2);
	CHECK(!drain_undo(here->core, "roce0"));
	expect_working(0, 3);
}

static void drains_merge_when_a_device_takes_a_missing_name(void)
{
	CHECK(!drain_begin(here->core, "rxe0") && !drain_begin(here->core, "rxe1"));
	here->nics[1].has_device = false;
	name_devices("rxe1", "");
	restart(here);
	CHECK(here->core->drain_count == 1 && !drain_undo(here->core, "rxe1"));
	CHECK(!here->core->inventory.rails.rail[0].drained);
}

static bool is_rail(const struct nic *nic)
{
	return rails_find(&here->core->inventory.rails, &nic->address);
}

static void excluded_name_keeps_its_connection_and_then_no_rail(void)
{
	set_both(RDMAC_OPT_MOVE, 0);
	MUST(dial());
	here->nics[0].excluded = true;
	name_devices("storage0", "rxe1");
	expect_working(0, 1);
	restart(here);
	expect_working(0, 1);
	rdmac_abort(ours->conn);
	world_run(SECOND);
	changed(here);
	CHECK(!is_rail(&here->nics[0]));
}

static void excluded_name_is_left_by_a_connection_that_may_move(void)
{
	MUST(dial());
	here->nics[0].excluded = true;
	name_devices("storage0", "rxe1");
	expect_working(1, 2);
}

static void add_many_addresses(void)
{
	here->nics[0].extra_addresses = 70;
	changed(here);
	CHECK(here->core->inventory.rails.count == RAILS_MAX);
}

static void port_with_many_addresses_leaves_room_for_another(void)
{
	add_many_addresses();
	restart(here);
	CHECK(!is_rail(&here->nics[0]) && is_rail(&here->nics[1]));
}

static void address_in_use_is_kept_by_the_state_file_alone(void)
{
	MUST(dial());
	add_many_addresses();
	expect_working(0, 1);
	daemon_kill(here);
	daemon_start(here);
	CHECK(only_connection(here)->state == CONN_UNCLAIMED && is_rail(&here->nics[0]));
	changed(here);
	expect_working(0, 1);
}

static void address_in_use_is_kept_by_the_library_alone(void)
{
	MUST(dial());
	add_many_addresses();
	daemon_kill(here);
	memset(here->state_file, 0, sizeof(here->state_file));
	daemon_start(here);
	CHECK(!is_rail(&here->nics[0]));
	expect_working(0, 1);
	changed(here);
	expect_working(0, 1);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		pinned_connection_follows_a_swap_and_keeps_its_pd,
		swap_while_both_daemons_are_dead,
		swap_while_the_connection_is_down_and_the_daemons_are_dead,
		option_takes_the_new_name,
		option_takes_the_name_that_libibverbs_kept,
		connection_waits_for_a_renamed_device_to_be_added_again,
		drain_follows_its_device,
		drains_merge_when_a_device_takes_a_missing_name,
		excluded_name_keeps_its_connection_and_then_no_rail,
		excluded_name_is_left_by_a_connection_that_may_move,
		port_with_many_addresses_leaves_room_for_another,
		address_in_use_is_kept_by_the_state_file_alone,
		address_in_use_is_kept_by_the_library_alone,
		NULL,
	};

	for (here = hosts; here < hosts + 2; here++)
		run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - neither a rename nor a limit takes a device from a connection");
	return 0;
}
