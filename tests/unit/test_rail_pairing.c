/* Tests which rail of a peer is the counterpart of each of ours, in each layout of a cluster. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/protocol/rail_pairing.h"
#include "tests/unit/support.h"

#define FAST 400000
#define SLOW 100000

static struct rails ours, theirs;
static struct rail_map map;

static int clear(void **state UNUSED)
{
	ours.count = theirs.count = 0;
	map.count = 0;
	return 0;
}

/* `stamp` says which rail it really is. The pairing does not read it. */
static void add(struct rails *rails, const char *device, const char *subnet, uint32_t speed,
		uint64_t truth)
{
	struct rail *rail = &rails->rail[rails->count++];
	char address[INET6_ADDRSTRLEN];

	snprintf(address, sizeof(address), "%.*s", (int)strcspn(subnet, "/"), subnet);
	*rail = (struct rail){ .port = 1,
			       .address = ip(address),
			       .prefix = strtoul(strchr(subnet, '/') + 1, NULL, 10),
			       .speed = speed,
			       .stamp = truth };
	TEXT_COPY(rail->device, device);
}

static void shuffle(struct rails *rails)
{
	for (unsigned int i = 1; i < rails->count; i++) {
		struct rail moved = rails->rail[i];
		unsigned int other = random_below(i + 1);

		rails->rail[i] = rails->rail[other];
		rails->rail[other] = moved;
	}
}

/* Each rail must get the one with its own stamp, or none if there is none. */
static void expect_from(const struct rails *here, const struct rails *there, const char *what)
{
	struct rail_pairing pairing;

	rails_pair(here, there, &map, &pairing);
	for (unsigned int i = 0; i < here->count; i++) {
		int wanted = NO_COUNTERPART;

		for (int j = 0; j < there->count; j++)
			if (there->rail[j].stamp == here->rail[i].stamp)
				wanted = j;
		if (pairing.counterpart[i] != wanted)
			fail_msg("%s: %s at %s got rail %d, not %d", what, here->rail[i].device,
				 address_format(&here->rail[i].address).text,
				 pairing.counterpart[i], wanted);
		assert_true(wanted == NO_COUNTERPART || pairing.opposite[i] >> wanted & 1);
	}
}

static void expect_truth(const char *what)
{
	shuffle(&ours);
	shuffle(&theirs);
	expect_from(&ours, &theirs, what);
	if (!map.count)
		expect_from(&theirs, &ours, what);
}

/* The format takes one number: base + host * per_host + rail * per_rail, and then the host. */
static const struct layout {
	const char *name, *format;
	unsigned int base, per_host, per_rail;
} layouts[] = {
	{ "a subnet each", "10.%u.0.%u/16", 0, 0, 1 },
	{ "one subnet, a range for each rail", "10.0.%u.%u/16", 0, 0, 1 },
	{ "one subnet, a block for each host", "10.0.0.%u/16", 1, 8, 1 },
	{ "one subnet, interleaved", "10.0.0.%u/16", 0, 1, 2 },
	{ "routed, a range for each rail", "172.%u.%u.0/31", 16, 0, 2 },
	{ "routed, a block for each host", "10.0.0.%u/31", 2, 16, 2 },
	{ "routed, a /24 for each port", "10.0.%u.1/24", 1, 8, 1 },
	{ "routed IPv6", "fd00:%u:%u::1/127", 0, 0, 1 },
};

/* `rails` has a bit for each of the eight that the host has. */
static void add_rails(struct rails *to, const struct layout *layout, unsigned int host,
		      unsigned int rails, const char *driver, unsigned int first, uint32_t speed)
{
	for (unsigned int n = 0; n < 8; n++) {
		char device[DEVICE_NAME_SIZE], subnet[64];

		snprintf(device, sizeof(device), "%s%u", driver, first + n);
		snprintf(subnet, sizeof(subnet), layout->format,
			 layout->base + host * layout->per_host + n * layout->per_rail, host);
		if (rails >> n & 1)
			add(to, device, subnet, speed, n);
	}
}

static bool starts_afresh(const struct layout *layout)
{
	clear(NULL);
	return layout < layouts + ARRAY_SIZE(layouts);
}

static void test_like_hosts_pair_rail_by_rail(void **state UNUSED)
{
	for (const struct layout *layout = layouts; starts_afresh(layout); layout++) {
		add_rails(&ours, layout, 1, 0xff, "mlx5_", 0, FAST);
		add_rails(&theirs, layout, 2, 0xff, "mlx5_", 0, FAST);
		expect_truth(layout->name);
		add(&ours, "mlx5_8", "192.168.1.1/24", SLOW, 8);
		add(&theirs, "mlx5_8", "192.168.2.1/24", SLOW, 8);
		expect_truth(layout->name);
	}
}

static void test_other_names_and_speeds_pair_too(void **state UNUSED)
{
	for (const struct layout *layout = layouts; starts_afresh(layout); layout++) {
		add_rails(&ours, layout, 1, 0xff, "mlx5_", 0, FAST);
		add_rails(&theirs, layout, 2, 0xff, "bnxt_re", 0, FAST / 2);
		expect_truth(layout->name);
	}
}

static void test_a_front_end_nic_that_shifts_the_names_misleads_nothing(void **state UNUSED)
{
	for (const struct layout *layout = layouts; starts_afresh(layout); layout++) {
		add(&ours, "mlx5_0", "192.168.1.1/24", SLOW, 8);
		add_rails(&ours, layout, 1, 0xff, "mlx5_", 1, FAST);
		add_rails(&theirs, layout, 2, 0xff, "mlx5_", 0, FAST);
		expect_truth(layout->name);
		add(&theirs, "mlx5_8", "192.168.1.2/24", SLOW, 8);
		expect_truth(layout->name);
	}
}

static void test_missing_rails_leave_the_others_as_they_were(void **state UNUSED)
{
	static const unsigned int present[] = { 0xf7, 0xfe, 0x0f, 0x55, 0x20 };

	for (size_t i = 0; i < ARRAY_SIZE(present); i++)
		for (const struct layout *layout = layouts; starts_afresh(layout); layout++) {
			add_rails(&ours, layout, 1, 0xff, "mlx5_", 0, FAST);
			add_rails(&theirs, layout, 2, present[i], "mlx5_", 0, FAST);
			expect_truth(layout->name);
		}
}

static void test_a_rail_that_trained_slow_keeps_its_counterpart(void **state UNUSED)
{
	for (const struct layout *layout = layouts; starts_afresh(layout); layout++) {
		add_rails(&ours, layout, 1, 0xff, "mlx5_", 0, FAST);
		add_rails(&theirs, layout, 2, 0xff, "mlx5_", 0, FAST);
		theirs.rail[3].speed = SLOW;
		expect_truth(layout->name);
	}
}

static void test_a_released_peer_sends_no_speed(void **state UNUSED)
{
	for (const struct layout *layout = layouts; starts_afresh(layout); layout++) {
		add_rails(&ours, layout, 1, 0xff, "mlx5_", 0, FAST);
		add(&ours, "mlx5_8", "192.168.1.1/24", SLOW, 8);
		add_rails(&theirs, layout, 2, 0xff, "mlx5_", 0, 0);
		expect_truth(layout->name);
		add(&theirs, "mlx5_8", "192.168.2.1/24", 0, 8);
		expect_truth(layout->name);
	}
}

static void test_subnets_and_ranges_count_for_more_than_names(void **state UNUSED)
{
	add(&ours, "mlx5_0", "192.0.2.1/24", FAST, 0);
	add(&ours, "mlx5_1", "10.1.0.0/31", FAST, 1);
	add(&ours, "mlx5_2", "10.2.0.0/31", FAST, 2);
	add(&theirs, "mlx5_0", "10.1.9.0/31", FAST, 1);
	add(&theirs, "mlx5_1", "10.2.9.0/31", FAST, 2);
	add(&theirs, "mlx5_2", "192.0.2.2/24", FAST, 0);
	expect_truth("mixed");
}

static void test_addresses_of_a_port_pair_by_subnet_and_family(void **state UNUSED)
{
	add(&ours, "mlx5_0", "10.0.0.1/24", FAST, 0);
	add(&ours, "mlx5_0", "10.0.7.1/24", FAST, 1);
	add(&ours, "mlx5_0", "fd00::1/64", FAST, 2);
	add(&ours, "mlx5_0", "10.0.5.1/24", FAST, 3);
	add(&ours, "mlx5_1", "10.1.0.0/31", FAST, 4);
	add(&ours, "mlx5_1", "fd01:1::/127", FAST, 5);
	add(&theirs, "mlx5_0", "10.0.0.2/24", FAST, 0);
	add(&theirs, "mlx5_0", "10.0.7.2/24", FAST, 1);
	add(&theirs, "mlx5_0", "fd00::2/64", FAST, 2);
	add(&theirs, "mlx5_0", "10.0.6.2/24", FAST, 6);
	add(&theirs, "mlx5_1", "10.1.9.0/31", FAST, 4);
	add(&theirs, "mlx5_1", "fd01:2::/127", FAST, 5);
	expect_truth("several addresses");
}

static void test_one_port_with_vlans_faces_two_ports(void **state UNUSED)
{
	add(&ours, "mlx5_0", "10.0.0.1/24", FAST, 0);
	add(&ours, "mlx5_0", "10.0.1.1/24", FAST, 1);
	add(&theirs, "mlx5_0", "10.0.0.2/24", FAST, 0);
	add(&theirs, "mlx5_1", "10.0.1.2/24", FAST, 1);
	expect_truth("VLANs");
}

static void test_infiniband_never_pairs_with_roce(void **state UNUSED)
{
	add(&ours, "mlx5_0", "10.0.0.1/24", FAST, 0);
	add(&theirs, "mlx5_0", "10.0.0.2/24", FAST, 1);
	theirs.rail[0].infiniband = true;
	expect_truth("link layers");
}

static void test_the_map_overrides_and_the_rest_is_inferred(void **state UNUSED)
{
	add_rails(&ours, &layouts[2], 1, 0xff, "mlx5_", 0, FAST);
	add_rails(&theirs, &layouts[2], 2, 0xff, "mlx5_", 0, FAST);
	map.entry[0] = (struct rail_map_entry){ { .device = "mlx5_2" }, { .device = "absent" } };
	map.entry[1] = (struct rail_map_entry){ { .device = "mlx5_0" }, { .device = "mlx5_1" } };
	map.entry[2].ours = (struct rail_match){ .device = "mlx5_1", .port = 1 };
	map.entry[2].theirs =
		(struct rail_match){ .address = theirs.rail[0].address, .prefix = 32 };
	map.count = 3;
	theirs.rail[0].stamp = 1;
	theirs.rail[1].stamp = 0;
	expect_truth("map");
}

static void test_the_most_rails_pair(void **state UNUSED)
{
	for (unsigned int n = 0; n < RAILS_MAX; n++) {
		char device[DEVICE_NAME_SIZE], subnet[64];

		snprintf(device, sizeof(device), "mlx5_%u", n);
		snprintf(subnet, sizeof(subnet), "10.0.1.%u/16", n);
		add(&ours, device, subnet, FAST, n);
		snprintf(subnet, sizeof(subnet), "10.0.2.%u/16", n);
		add(&theirs, device, subnet, FAST, n);
	}
	expect_truth("64 ports");
}

#define TEST(name) cmocka_unit_test_setup(name, clear)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_like_hosts_pair_rail_by_rail),
		TEST(test_other_names_and_speeds_pair_too),
		TEST(test_a_front_end_nic_that_shifts_the_names_misleads_nothing),
		TEST(test_missing_rails_leave_the_others_as_they_were),
		TEST(test_a_rail_that_trained_slow_keeps_its_counterpart),
		TEST(test_a_released_peer_sends_no_speed),
		TEST(test_subnets_and_ranges_count_for_more_than_names),
		TEST(test_addresses_of_a_port_pair_by_subnet_and_family),
		TEST(test_one_port_with_vlans_faces_two_ports),
		TEST(test_infiniband_never_pairs_with_roce),
		TEST(test_the_map_overrides_and_the_rest_is_inferred),
		TEST(test_the_most_rails_pair),
	};

	random_seed(1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
