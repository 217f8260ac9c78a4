/* Tests doctor's plans, findings and settings on hosts with eight rails, in each layout. */
#include <stdio.h>
#include <string.h>

#include "cli/doctor/render.h"
#include "tests/doctor/cluster.h"

#define ALL_RAILS "mlx5_0:1,mlx5_1:1,mlx5_2:1,mlx5_3:1,mlx5_4:1,mlx5_5:1,mlx5_6:1,mlx5_7:1"

static const struct layout layouts[] = {
	{ "a subnet each", SUBNET_EACH, NO_ROUTES, BARE, false },
	{ "one subnet", ONE_SUBNET, NO_ROUTES, BARE, false },
	{ "a /31 each", SLASH_31, OWN_RAIL, BARE, false },
	{ "a subnet each, routes by metric", SUBNET_EACH, BY_METRIC, BARE, false },
	{ "a subnet each, routes by source", SUBNET_EACH, BY_SOURCE, BARE, false },
	{ "one subnet, routes by source", ONE_SUBNET, BY_SOURCE, BARE, false },
	{ "one subnet, both families", ONE_SUBNET, NO_ROUTES, BARE, true },
	{ "one subnet, VRFs", ONE_SUBNET, BY_VRF, BARE, false },
	{ "a /31 each, routes by metric", SLASH_31, BY_METRIC, BARE, false },
	{ "a /31 each, routes by interface", SLASH_31, BY_INTERFACE, BARE, false },
	{ "a /31 each, routes by source", SLASH_31, BY_SOURCE, BARE, false },
	{ "a /31 each, VRFs", SLASH_31, BY_VRF, BARE, false },
	{ "a VLAN each", SUBNET_EACH, NO_ROUTES, ON_VLAN, false },
	{ "VLANs in VRFs", SLASH_31, BY_VRF, ON_VLAN, false },
	{ "a bond each", SUBNET_EACH, NO_ROUTES, ON_BOND, false },
	{ "bonds in one subnet", ONE_SUBNET, BY_SOURCE, ON_BOND, false },
	{ "InfiniBand in one subnet", ONE_SUBNET, NO_ROUTES, ON_INFINIBAND, false },
};
static const struct layout *const subnet_each = &layouts[0], *const one_subnet = &layouts[1],
				  *const slash_31 = &layouts[2];

/* Runs the check on each layout, with and without a front-end NIC and a joined fabric. */
static void on_each_cluster(struct bench *bench,
			    void (*check)(struct bench *bench, const struct layout *layout,
					  struct fabric fabric))
{
	for (size_t i = 0; i < 4 * ARRAY_SIZE(layouts); i++) {
		struct fabric fabric = RAIL_ONLY;

		fabric.joined = i & 1;
		cluster_build(bench, &layouts[i / 4], i & 2);
		check(bench, &layouts[i / 4], fabric);
	}
}

static void expect_faults(const struct bench *bench, const struct layout *layout,
			  const char *faults)
{
	if (strcmp(bench_faults(bench), faults) != 0)
		fail_msg("%s: \"%s\" in place of \"%s\": %s", layout->name, bench_faults(bench),
			 faults, bench->diagnosis.findings.list[0].evidence);
}

static void expect_setting(const struct bench *bench, const char *program, const char *wanted)
{
	json_object *list = json_object_new_array();

	settings_to_json(list, &bench->diagnosis);
	assert_int_equal(json_object_array_length(list), 2);
	for (size_t side = 0; side < 2; side++)
		assert_string_equal(json_object_get_string(json_object_object_get(
					    json_object_array_get_idx(list, side), program)),
				    wanted);
	json_object_put(list);
}

static void expect_each_port_with_its_counterpart(const struct bench *bench)
{
	const struct diagnosis *diagnosis = &bench->diagnosis;

	assert_int_equal(diagnosis->pairing_count, bench->trees[0].facts.port_count);
	for (size_t i = 0; i < diagnosis->pairing_count; i++)
		assert_string_equal(diagnosis->pairings[i].ends[0]->port->device,
				    diagnosis->pairings[i].ends[1]->port->device);
}

static void check_healthy(struct bench *bench, const struct layout *layout, struct fabric fabric)
{
	bool can_cross = layout->addressing == ONE_SUBNET || layout->routing >= BY_METRIC;
	char nccl[256];

	bench_diagnose(bench, 2); /* as --compare does */
	expect_faults(bench, layout, "");
	expect_each_port_with_its_counterpart(bench);
	assert_int_equal(bench->diagnosis.crossing, can_cross ? CROSSING_UNKNOWN : CROSSING_FAILS);

	cluster_probe(bench, &fabric, NULL);
	expect_faults(bench, layout, "");
	expect_each_port_with_its_counterpart(bench);
	snprintf(nccl, sizeof(nccl), "NCCL_IB_HCA==" ALL_RAILS "%s%s",
		 layout->stacking == ON_INFINIBAND ? "" : " NCCL_IB_GID_INDEX=3",
		 can_cross && fabric.joined ? "" : " NCCL_CROSS_NIC=0");
	expect_setting(bench, "nccl", nccl);
	assert_in_range(bench->diagnosis.findings.count, 0, 4);
}

static void test_each_layout_is_healthy_and_gets_the_settings_of_its_rails(void **state)
{
	on_each_cluster(*state, check_healthy);
}

static void check_dead_rail(struct bench *bench, const struct layout *layout, struct fabric fabric)
{
	for (fabric.dead_port = 0; fabric.dead_port < RAILS; fabric.dead_port += 3) {
		const struct finding *first = cluster_probe(bench, &fabric, NULL);

		expect_faults(bench, layout, "error:unknown");
		assert_mentions(first->evidence,
				bench->trees[1].facts.ports[fabric.dead_port].device);
		assert_int_equal(bench->diagnosis.pairing_count,
				 bench->trees[0].facts.port_count - 1);
		for (size_t i = 0; fabric.joined && i < bench->diagnosis.probed_count; i++)
			assert_false(bench->diagnosis.probed[i].separate);
	}
}

static void test_one_dead_rail_is_one_error(void **state)
{
	on_each_cluster(*state, check_dead_rail);
}

static void check_down_port(struct bench *bench, const struct layout *layout, struct fabric fabric)
{
	struct facts *facts = &bench->trees[1].facts;

	/* With other names, only the order of the addresses can pair the ports in one subnet. */
	for (size_t i = 0; i < facts->port_count; i++)
		facts->ports[i].device[0] = 'x';
	facts->ports[2].state = STATE_DOWN;
	assert_mentions(cluster_probe(bench, &fabric, NULL)->evidence, "xlx5_2");
	expect_faults(bench, layout, "error:link_down");
	assert_int_equal(bench->diagnosis.pairing_count, facts->port_count - 1);
}

static void test_a_port_that_is_down_does_not_shift_the_others(void **state)
{
	on_each_cluster(*state, check_down_port);
}

static void test_a_front_end_without_rdma_is_a_fault_only_if_it_is_named(void **state)
{
	struct fabric fabric = RAIL_ONLY;
	struct bench *bench = *state;

	cluster_build(bench, subnet_each, true);
	fabric.dead_port = FRONT_END;
	assert_mentions(cluster_probe(bench, &fabric, NULL)->evidence, "front-end NIC");
	expect_faults(bench, subnet_each, "");
	expect_setting(bench, "ucx",
		       "UCX_NET_DEVICES=" ALL_RAILS " UCX_IB_GID_INDEX=3 UCX_IB_PATH_MTU=4096");
	TEXT_COPY(bench->run.host, "172.16.0.2");
	bench_diagnose(bench, 2);
	expect_faults(bench, subnet_each, "error:unknown");
}

static void test_arp_flux_is_not_taken_for_separate_rails(void **state)
{
	struct bench *bench = *state;
	struct facts *ours = &bench->trees[0].facts, *theirs = &bench->trees[1].facts;
	struct fact_neighbour *entry = ours->neighbours;

	cluster_build(bench, one_subnet, true);
	for (size_t i = 0; i < theirs->interface_count; i++)
		theirs->interfaces[i].arp_ignore = 0;
	assert_string_equal(cluster_probe(bench, &RAIL_ONLY, NULL)->command, ARP_COMMAND);
	expect_faults(bench, one_subnet, "warning:arp_flux");

	ours->neighbour_count = 1;
	*entry = (struct fact_neighbour){ theirs->addresses[1].address,
					  .interface = ours->interfaces[0].index };
	TEXT_COPY(entry->hardware, theirs->interfaces[0].hardware);
	cluster_probe(bench, &RAIL_ONLY, NULL);
	expect_faults(bench, one_subnet, "error:arp_flux error:arp_flux");
}

static void test_swapped_cables_are_named_unless_a_map_has_them(void **state)
{
	static struct rail_map map = { .count = 2 };
	struct bench *bench = *state;

	for (int far = 1; far < RAILS; far++) {
		struct fabric fabric = RAIL_ONLY;
		char reached[32];

		fabric.swapped[0] = 0;
		fabric.swapped[1] = far;
		cluster_build(bench, &layouts[6], true);
		snprintf(reached, sizeof(reached), "does reach mlx5_%d", far);
		assert_mentions(cluster_probe(bench, &fabric, NULL)->evidence, reached);
		expect_faults(bench, &layouts[6], "error:wrong_device");

		for (int i = 0; i < 2; i++) {
			TEXT_COPY(map.entry[i].ours.device,
				  bench->trees[0].facts.ports[fabric.swapped[i]].device);
			TEXT_COPY(map.entry[!i].theirs.device, map.entry[i].ours.device);
		}
		cluster_probe(bench, &fabric, &map);
		expect_faults(bench, &layouts[6], "");
		assert_int_equal(bench->diagnosis.pairing_count, RAILS + 1);
	}
}

static void remove_gateway_route(struct facts *facts, int rail)
{
	for (size_t i = 0; i < facts->route_count; i++)
		if (facts->routes[i].interface == facts->interfaces[rail].index &&
		    address_is_set(&facts->routes[i].gateway))
			facts->routes[i] = facts->routes[--facts->route_count];
}

static void test_a_rail_without_its_route_is_an_error(void **state)
{
	struct bench *bench = *state;

	cluster_build(bench, slash_31, true);
	remove_gateway_route(&bench->trees[1].facts, 5);
	assert_mentions(bench_diagnose(bench, 2)->evidence, "no route from mlx5_5");
	expect_faults(bench, slash_31, "error:wrong_device");
	remove_gateway_route(&bench->trees[0].facts, 5);
	bench_diagnose(bench, 2);
	expect_faults(bench, slash_31, "error:wrong_device error:wrong_device");
}

static void test_ports_that_are_cabled_to_other_hosts_are_no_fault(void **state)
{
	struct fabric fabric = RAIL_ONLY;
	struct bench *bench = *state;
	struct facts *facts = &bench->trees[1].facts;

	cluster_build(bench, subnet_each, false);
	facts->addresses[5].address.bytes[13] = facts->routes[5].to.bytes[13] = 99;
	facts->ports[5].gids[0].address = facts->addresses[5].address;
	fabric.dead_port = 5;
	assert_mentions(cluster_probe(bench, &fabric, NULL)->evidence, "share no subnet");
	expect_faults(bench, subnet_each, "");
	assert_int_equal(bench->diagnosis.pairing_count, RAILS - 1);
}

static void test_a_joined_fabric_with_a_gap_is_not_called_rail_only(void **state)
{
	struct fabric fabric = RAIL_ONLY;
	struct bench *bench = *state;

	cluster_build(bench, one_subnet, false);
	fabric.joined = true;
	fabric.broken_crossing[0] = 3;
	fabric.broken_crossing[1] = 4;
	assert_mentions(cluster_probe(bench, &fabric, NULL)->evidence, "in 1 of the");
	expect_faults(bench, one_subnet, "warning:wrong_device");
}

static void test_a_dead_port_without_a_counterpart_is_found_on_a_joined_fabric(void **state)
{
	struct fabric fabric = RAIL_ONLY;
	struct bench *bench = *state;

	cluster_build(bench, one_subnet, false);
	bench->trees[0].facts.port_count = bench->trees[0].facts.address_count = 4;
	cluster_probe(bench, &fabric, NULL);
	expect_faults(bench, one_subnet, "");
	fabric.joined = true;
	fabric.dead_port = 6;
	assert_mentions(cluster_probe(bench, &fabric, NULL)->evidence, "mlx5_6");
	expect_faults(bench, one_subnet, "error:unknown");
}

static void test_the_backup_port_of_a_bond_needs_no_gid(void **state)
{
	struct bench *bench = *state;
	struct facts *facts = &bench->trees[0].facts;
	struct fact_port *backup = &facts->ports[RAILS];

	cluster_build(bench, &layouts[14], false);
	facts->port_count++;
	backup->gid_count = 0;
	TEXT_COPY(backup->interface, "eth1");
	assert_mentions(cluster_probe(bench, &RAIL_ONLY, NULL)->evidence,
			"another port carries bond0");
	expect_faults(bench, &layouts[14], "");
}

static void set_class(struct bench *bench, uint32_t traffic_class)
{
	for (int i = 0; i < 2 * RAILS; i++)
		bench->trees[i % 2].facts.ports[i / 2].traffic_class.value = traffic_class;
}

static void test_the_rails_must_agree_on_a_class_that_the_front_end_need_not_have(void **state)
{
	struct bench *bench = *state;
	struct optional_number *odd = &bench->trees[1].facts.ports[4].traffic_class;
	const struct finding *first;

	cluster_build(bench, subnet_each, true);
	set_class(bench, 106);
	cluster_probe(bench, &RAIL_ONLY, NULL);
	assert_int_equal(bench->diagnosis.findings.count, 0);
	expect_setting(bench, "nccl",
		       "NCCL_IB_HCA==" ALL_RAILS
		       " NCCL_IB_GID_INDEX=3 NCCL_IB_TC=106 NCCL_CROSS_NIC=0");

	odd->value = 0;
	first = cluster_probe(bench, &RAIL_ONLY, NULL);
	expect_faults(bench, subnet_each, "warning:traffic_class_mismatch");
	assert_string_equal(first->host, "node-2");
	assert_mentions(first->command,
			"echo 106 | tee /sys/kernel/config/rdma_cm/mlx5_4/ports/1/");
	assert_mentions(first[1].evidence, "106 on mlx5_0/1 (eth0) and 0 on mlx5_4/1");
	odd->value = 162;
	assert_string_equal(cluster_probe(bench, &RAIL_ONLY, NULL)->command, "");
	expect_faults(bench, subnet_each, "warning:traffic_class_mismatch");
	odd->value = 104; /* the same DSCP */
	cluster_probe(bench, &RAIL_ONLY, NULL);
	expect_faults(bench, subnet_each, "");
	*odd = (struct optional_number){ 0 }; /* as from release 0.1.0 */
	cluster_probe(bench, &RAIL_ONLY, NULL);
	expect_faults(bench, subnet_each, "");
}

static void check_dropped_class(struct bench *bench, const struct layout *layout,
				struct fabric fabric)
{
	const struct findings *findings = &bench->diagnosis.findings;

	if (layout->stacking == ON_INFINIBAND)
		return;
	set_class(bench, 106);
	fabric.dropped_class = 106;
	cluster_probe(bench, &fabric, NULL);
	assert_int_equal(findings_count(findings, SEVERITY_ERROR), RAILS);
	for (size_t i = 0; i < RAILS; i++)
		assert_mentions(findings->list[i].evidence,
				"traffic class 106 (DSCP 26) are dropped");
}

static void test_a_dropped_class_is_named_on_every_rail(void **state)
{
	struct fabric fabric = RAIL_ONLY;

	on_each_cluster(*state, check_dropped_class);
	cluster_build(*state, subnet_each, false);
	set_class(*state, 106);
	fabric.dead_port = 1;
	cluster_probe(*state, &fabric, NULL);
	expect_faults(*state, subnet_each, "error:unknown");
}

static void test_dropped_empty_writes_are_a_warning_that_keeps_the_settings(void **state)
{
	struct fabric fabric = RAIL_ONLY;
	struct bench *bench = *state;

	cluster_build(bench, one_subnet, false);
	fabric.drops_empty_writes = fabric.joined = true;
	assert_mentions(cluster_probe(bench, &fabric, NULL)->evidence, "a WRITE of no bytes");
	assert_int_equal(findings_count(&bench->diagnosis.findings, SEVERITY_WARNING), 2 * RAILS);
	expect_each_port_with_its_counterpart(bench);
}

static void test_a_neighbour_table_must_hold_the_peers_of_every_rail(void **state)
{
	struct bench *bench = *state;
	struct facts *facts = &bench->trees[0].facts;
	struct fact_neighbour_table *table = facts->neighbour_tables;

	cluster_build(bench, slash_31, false);
	facts->neighbour_table_count = 1;
	*table = (struct fact_neighbour_table){ false, 20, 128, 512, 1024, 0 };
	bench_diagnose(bench, 1);
	assert_int_equal(bench->diagnosis.findings.count, 0);

	for (int rail = 0; rail < RAILS; rail++)
		facts->addresses[rail].prefix = 22;
	assert_mentions(bench_diagnose(bench, 1)->evidence, "room for 8168 neighbours");
	expect_faults(bench, slash_31, "");
	table->entries = 1000;
	assert_mentions(bench_diagnose(bench, 1)->command,
			"net.ipv4.neigh.default.gc_thresh1=8192 ");
	expect_faults(bench, slash_31, "warning:neighbour_table_full");

	/* Refusals from before the limits were raised are history. */
	*table = (struct fact_neighbour_table){ false, 8000, 8192, 16384, 32768, 77 };
	assert_mentions(bench_diagnose(bench, 1)->evidence, "refused 77");
	expect_faults(bench, slash_31, "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		BENCH_TEST(test_each_layout_is_healthy_and_gets_the_settings_of_its_rails),
		BENCH_TEST(test_one_dead_rail_is_one_error),
		BENCH_TEST(test_a_port_that_is_down_does_not_shift_the_others),
		BENCH_TEST(test_a_front_end_without_rdma_is_a_fault_only_if_it_is_named),
		BENCH_TEST(test_arp_flux_is_not_taken_for_separate_rails),
		BENCH_TEST(test_swapped_cables_are_named_unless_a_map_has_them),
		BENCH_TEST(test_a_rail_without_its_route_is_an_error),
		BENCH_TEST(test_ports_that_are_cabled_to_other_hosts_are_no_fault),
		BENCH_TEST(test_a_joined_fabric_with_a_gap_is_not_called_rail_only),
		BENCH_TEST(test_a_dead_port_without_a_counterpart_is_found_on_a_joined_fabric),
		BENCH_TEST(test_the_backup_port_of_a_bond_needs_no_gid),
		BENCH_TEST(test_the_rails_must_agree_on_a_class_that_the_front_end_need_not_have),
		BENCH_TEST(test_a_dropped_class_is_named_on_every_rail),
		BENCH_TEST(test_dropped_empty_writes_are_a_warning_that_keeps_the_settings),
		BENCH_TEST(test_a_neighbour_table_must_hold_the_peers_of_every_rail),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
