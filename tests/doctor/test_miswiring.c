/* Tests faults from public reports on hosts with eight rails: cables, ARP and fixed GID indexes. */
#include <stdio.h>
#include <string.h>

#include "lib/doctor/facts/sources.h"
#include "lib/doctor/rules/cabling.h"
#include "tests/doctor/cluster.h"

#define GID_INDEX 3

static const struct layout subnet_each = { "a subnet each", SUBNET_EACH, NO_ROUTES, BARE, false };
static const struct layout one_subnet = { "one subnet", ONE_SUBNET, NO_ROUTES, BARE, false };

static const struct finding *expect(struct bench *bench, int hosts, const char *faults)
{
	const struct finding *first = bench_diagnose(bench, hosts);

	if (strcmp(bench_faults(bench), faults) != 0)
		fail_msg("\"%s\" in place of \"%s\": %s", bench_faults(bench), faults,
			 first->evidence);
	return first;
}

static struct fabric swapping(int first, int second)
{
	struct fabric fabric = RAIL_ONLY;

	fabric.swapped[0] = first;
	fabric.swapped[1] = second;
	return fabric;
}

/* `link` has the link that each of the second host's ports is on. Those of the first are in order.
 */
static void test_links(struct bench *bench, const int link[RAILS])
{
	struct probe_run *run = &bench->run;
	struct rail_layout layout;
	struct host_view hosts[2];

	for (int side = 0; side < 2; side++) {
		struct facts *facts = &bench->trees[side].facts;

		for (int rail = 0; rail < RAILS; rail++) {
			struct fact_port *port = &facts->ports[rail];
			struct fact_gid *gid = &port->gids[port->gid_count++];

			*gid = (struct fact_gid){ 1, { { 0xfe, 0x80, side, rail } }, .v2 = true };
			TEXT_COPY(gid->interface, port->interface);
		}
		host_view_init(&hosts[side], facts);
	}
	rail_layout_init(&layout, hosts, NULL);
	cabling_plan_tests(run, &layout);
	for (size_t i = 0; i < run->link_test_count; i++)
		run->link_tests[i].answered = link[run->link_tests[i].address.bytes[3]] ==
					      (int)run->link_tests[i].local - 1;
}

/* The interface `rail` of that side has learnt the peer's address from the peer's `answerer`. */
static void learn(struct bench *bench, int side, int rail, int address, int answerer)
{
	struct facts *own = &bench->trees[side].facts, *peer = &bench->trees[!side].facts;
	struct fact_neighbour *entry = &own->neighbours[own->neighbour_count++];

	*entry = (struct fact_neighbour){ peer->addresses[address].address,
					  .interface = own->interfaces[rail].index };
	TEXT_COPY(entry->hardware, peer->interfaces[answerer].hardware);
}

static void test_link_tests_name_any_two_swapped_cables_once(void **state)
{
	struct bench *bench = *state;

	for (int i = 0; i < RAILS * RAILS; i++) {
		int low = i / RAILS, high = i % RAILS, link[RAILS] = { 0, 1, 2, 3, 4, 5, 6, 7 };
		struct fabric fabric = swapping(low, high);
		char sentence[160];

		if (low >= high)
			continue;
		link[low] = high;
		link[high] = low;
		cluster_build(bench, &subnet_each, false);
		cluster_probe(bench, &fabric, NULL);
		test_links(bench, link);
		snprintf(sentence, sizeof(sentence),
			 "swapped: mlx5_%d/1 (eth%d) on node-1 does not reach its counterpart, but "
			 "does reach mlx5_%d/1",
			 low, low, high);
		assert_mentions(expect(bench, 2, "error:wrong_device")->evidence, sentence);
		assert_int_equal(diagnosis_first_fault(&bench->diagnosis)->cause,
				 CAUSE_WRONG_DEVICE);
	}
}

static void test_neighbour_entries_show_a_swap_without_ipv6_and_in_saved_reports(void **state)
{
	struct fabric fabric = swapping(2, 5);
	struct bench *bench = *state;

	cluster_build(bench, &subnet_each, false);
	learn(bench, 0, 2, 2, 5);
	learn(bench, 0, 5, 5, 2);
	assert_mentions(expect(bench, 2, "error:wrong_device")->evidence, "swapped");
	cluster_probe(bench, &fabric, NULL);
	assert_mentions(expect(bench, 2, "error:wrong_device")->evidence, "swapped");
}

static void test_arp_flux_on_a_shared_link_is_not_a_swap(void **state)
{
	struct bench *bench = *state;

	cluster_build(bench, &one_subnet, false);
	learn(bench, 0, 2, 2, 5);
	learn(bench, 0, 5, 5, 2);
	expect(bench, 2, "error:arp_flux");

	/* Between two subnets, an interface that answered a request has learnt its sender. */
	cluster_build(bench, &subnet_each, false);
	for (int rail = 2; rail <= 5; rail += 3) {
		learn(bench, 0, rail, rail, 7 - rail);
		learn(bench, 1, rail, rail, rail);
	}
	expect(bench, 2, "error:arp_flux error:arp_flux");
}

static void test_one_cable_in_the_wrong_switch_differs_from_a_dead_one(void **state)
{
	struct fabric fabric = RAIL_ONLY;
	struct bench *bench = *state;

	fabric.dead_port = 4;
	cluster_build(bench, &subnet_each, false);
	cluster_probe(bench, &fabric, NULL);
	test_links(bench, (int[]){ 0, 1, 2, 3, 6, 5, 6, 7 });
	assert_string_equal(expect(bench, 2, "error:wrong_device")->host, "node-2");

	cluster_probe(bench, &fabric, NULL);
	test_links(bench, (int[]){ 0, 1, 2, 3, NONE, 5, 6, 7 });
	expect(bench, 2, "error:unknown");
}

static void test_one_flush_mends_every_interface_in_the_subnet(void **state)
{
	struct bench *bench = *state;

	cluster_build(bench, &one_subnet, false);
	for (int rail = 1; rail < RAILS; rail++)
		learn(bench, 0, rail, rail, 0);
	assert_string_equal(expect(bench, 2, "error:arp_flux")->command,
			    "ip neighbour flush to 10.0.0.0/16");
}

static void test_a_rail_that_ignores_arp_is_not_left_unexplained(void **state)
{
	struct fabric fabric = RAIL_ONLY;
	struct bench *bench = *state;
	struct fact_interface *interface = &bench->trees[1].facts.interfaces[3];

	fabric.dead_port = 3;
	cluster_build(bench, &one_subnet, false);
	interface->rp_filter = 1;
	cluster_probe(bench, &fabric, NULL);
	assert_mentions(expect(bench, 2, "error:arp_flux")->command, "eth3/rp_filter=2");
	interface->arp_filter = 1;
	assert_mentions(expect(bench, 2, "error:arp_flux")->command,
			"eth3/arp_filter=0 net/ipv4/conf/eth3/rp_filter=2");
}

static void test_a_management_address_gives_no_finding(void **state)
{
	struct bench *bench = *state;

	cluster_build(bench, &subnet_each, false);
	cluster_probe(bench, &RAIL_ONLY, NULL);
	assert_null(host_view_end_at(&bench->diagnosis.hosts[1], &bench->run.address));
	assert_int_equal(bench->diagnosis.findings.count, 0);
}

static struct fact_setting *fix_index(struct bench *bench, int side, uint32_t index)
{
	struct facts *facts = &bench->trees[side].facts;

	facts->setting_count = 1;
	facts->settings[0] = (struct fact_setting){ "NCCL_IB_GID_INDEX", .index = index };
	return facts->settings;
}

/* The rail's address moves to a later index, and 172.20.SUBNET.HOST takes its place. */
static void displace_address(struct tree *tree, int rail, uint8_t subnet)
{
	struct facts *facts = &tree->facts;
	struct fact_port *port = &facts->ports[rail];
	struct fact_address *added = &facts->addresses[facts->address_count++];

	*added = facts->addresses[rail];
	memcpy(added->address.bytes + 12, (uint8_t[]){ 172, 20, subnet }, 3);
	facts->routes[facts->route_count] = facts->routes[rail];
	facts->routes[facts->route_count++].to = added->address;
	port->gids[port->gid_count] = port->gids[0];
	port->gids[port->gid_count++].address = added->address;
	port->gids[0].index += 2;
}

static void test_a_fixed_index_is_checked_on_every_rail_of_both_hosts(void **state)
{
	struct bench *bench = *state;

	for (int i = 0; i < 4 * RAILS; i++) {
		struct tree *tree = &bench->trees[i & 1];
		const struct finding *first;

		cluster_build(bench, &subnet_each, true);
		fix_index(bench, 0, GID_INDEX);
		if (i & 2)
			displace_address(tree, i / 4, 0);
		else
			tree->facts.ports[i / 4].gids[0].index += 2;
		cluster_probe(bench, &RAIL_ONLY, NULL);
		first = expect(bench, 2, "warning:wrong_gid");
		assert_string_equal(first->host, tree->facts.host);
		assert_mentions(first->evidence, tree->facts.ports[i / 4].device);
		assert_mentions(first->evidence, i & 2 ? "has 172.20.0." : "has no address");
		assert_mentions(first->evidence, "has index 5");
	}
}

static void test_a_fixed_index_may_hold_any_pair_of_addresses_that_works(void **state)
{
	struct bench *bench = *state;

	cluster_build(bench, &subnet_each, true);
	fix_index(bench, 0, GID_INDEX);
	bench->trees[1].facts.ports[FRONT_END].gids[0].index = 9;
	for (int side = 0; side < 2; side++)
		displace_address(&bench->trees[side], 6, 0);
	cluster_probe(bench, &RAIL_ONLY, NULL);
	expect(bench, 2, "");
}

static void test_a_saved_report_has_its_own_variables(void **state)
{
	struct bench *bench = *state;

	cluster_build(bench, &subnet_each, false);
	for (int rail = 0; rail < RAILS; rail++)
		bench->trees[1].facts.ports[rail].gids[0].index = 5;
	fix_index(bench, 0, GID_INDEX);
	expect(bench, 2, "");
	fix_index(bench, 1, GID_INDEX);
	assert_string_equal(expect(bench, 2, "warning:wrong_gid")->host, "node-2");
	fix_index(bench, 1, 5);
	expect(bench, 2, "");
}

static void test_a_fixed_index_concerns_only_the_devices_that_are_chosen(void **state)
{
	static const struct {
		const char *name, *devices;
		bool chosen;
	} cases[] = {
		{ "NCCL", "", true },
		{ "NCCL", "mlx5", true },
		{ "NCCL", "mlx5_0,mlx5_1:1", true },
		{ "NCCL", "=mlx5_1", false },
		{ "NCCL", "=mlx5_0,mlx5_12:1", true },
		{ "NCCL", "mlx5_12:2", false },
		{ "NCCL", "^mlx5_1", false },
		{ "NCCL", "^=mlx5_1,,", true },
		{ "UCX_", "mlx5_1:1", false },
		{ "UCX_", "all", true },
	};
	struct bench *bench = *state;
	struct fact_port *port = &bench->trees[0].facts.ports[7];
	struct fact_setting *setting;

	cluster_build(bench, &subnet_each, false);
	setting = fix_index(bench, 0, GID_INDEX);
	TEXT_COPY(port->device, "mlx5_12");
	port->gids[0].index = 5;
	for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		TEXT_COPY(setting->name, cases[i / 2].name);
		TEXT_COPY(setting->devices, cases[i / 2].devices);
		expect(bench, 1 + i % 2, cases[i / 2].chosen ? "warning:wrong_gid" : "");
	}
}

static void test_a_containers_interface_is_not_taken_for_the_hosts(void **state)
{
	struct bench *bench = *state;
	struct tree *tree = &bench->trees[0];
	struct facts *facts = &tree->facts;

	tree_roce(tree);
	facts->addresses[0].address.bytes[15] = 77;
	tree_read(tree);
	port_forget_other_namespaces(facts->ports, facts);
	assert_mentions(expect(bench, 1, "error:no_gid")->evidence, "in this network namespace");

	/* It is a macvlan of the port, and has the same name as its parent. */
	tree_gid(tree, 9, "0000:0000:0000:0000:0000:ffff:c000:024d", "RoCE v2", "eth0");
	tree_read(tree);
	port_forget_other_namespaces(facts->ports, facts);
	expect(bench, 1, "");
	assert_int_equal(facts->ports[0].gid_count, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		BENCH_TEST(test_link_tests_name_any_two_swapped_cables_once),
		BENCH_TEST(test_neighbour_entries_show_a_swap_without_ipv6_and_in_saved_reports),
		BENCH_TEST(test_arp_flux_on_a_shared_link_is_not_a_swap),
		BENCH_TEST(test_one_cable_in_the_wrong_switch_differs_from_a_dead_one),
		BENCH_TEST(test_one_flush_mends_every_interface_in_the_subnet),
		BENCH_TEST(test_a_rail_that_ignores_arp_is_not_left_unexplained),
		BENCH_TEST(test_a_management_address_gives_no_finding),
		BENCH_TEST(test_a_fixed_index_is_checked_on_every_rail_of_both_hosts),
		BENCH_TEST(test_a_fixed_index_may_hold_any_pair_of_addresses_that_works),
		BENCH_TEST(test_a_saved_report_has_its_own_variables),
		BENCH_TEST(test_a_fixed_index_concerns_only_the_devices_that_are_chosen),
		BENCH_TEST(test_a_containers_interface_is_not_taken_for_the_hosts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
