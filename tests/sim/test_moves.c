/* When a managed connection leaves a rail, and when it comes back. */
#include <stdio.h>

#include "tests/sim/scene.h"

/* How long after the first rail's return the connection is back on it. */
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
	world_run(SECOND + roll(100 * MSEC));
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

static void run(uint64_t seed)
{
	static void (*const scenes[])(void) = {
		hold_down_doubles_and_is_forgotten,
		silent_rail_is_left_early_while_another_answers,
		silence_on_every_rail_is_given_its_time,
		rail_that_was_lately_slow_is_given_its_time,
		rail_with_nothing_to_move_is_given_its_time,
		freed_srq_lets_its_device_go,
		NULL,
	};

	play_scenes(seed, scenes);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - a connection moves when it should");
	return 0;
}
