/* Tests the causes that Soft-RoCE cannot produce, on fake sysfs trees. */
#include <stdio.h>

#include "lib/doctor/facts/sources.h"
#include "tests/doctor/tree.h"

#define NO_GID "0000:0000:0000:0000:0000:0000:0000:0000"
#define FIRST_GID "0000:0000:0000:0000:0000:ffff:c000:0201"
#define SECOND_GID "0000:0000:0000:0000:0000:ffff:c000:0202"

static const struct finding *expect(struct bench *bench, int hosts, const char *faults)
{
	const struct finding *first;

	for (int i = 0; i < hosts; i++)
		tree_read(&bench->trees[i]);
	first = bench_diagnose(bench, hosts);
	assert_string_equal(bench_faults(bench), faults);
	return first;
}

static void test_a_healthy_pair_gets_the_v2_index_of_its_address(void **state)
{
	struct bench *bench = *state;

	tree_roce(&bench->trees[0]);
	tree_roce(&bench->trees[1]);
	expect(bench, 2, "");
	assert_int_equal(bench->diagnosis.findings.count, 0);
	assert_int_equal(bench->diagnosis.pairing_count, 1);
	assert_int_equal(bench->diagnosis.pairings[0].gids[1]->index, 3);
}

static void test_roce_v1_cannot_reach_v2(void **state)
{
	struct bench *bench = *state;

	tree_ethernet(&bench->trees[0]);
	tree_ethernet(&bench->trees[1]);
	tree_gid(&bench->trees[0], 0, FIRST_GID, "RoCE v2", "eth0");
	tree_gid(&bench->trees[1], 0, SECOND_GID, "IB/RoCE v1", "eth0");
	assert_string_equal(expect(bench, 2, "error:roce_version_mismatch")->host, "node-2");

	/* Now both can speak v1, but a program that picks for itself will not. */
	tree_gid(&bench->trees[0], 5, FIRST_GID, "IB/RoCE v1", "eth0");
	expect(bench, 2, "warning:roce_version_mismatch");
	assert_int_equal(bench->diagnosis.pairings[0].gids[0]->index, 5);
}

static void test_a_fixed_gid_index_must_be_the_right_one(void **state)
{
	struct bench *bench = *state;
	struct facts *facts = &bench->trees[0].facts;

	tree_roce(&bench->trees[0]);
	facts->settings[facts->setting_count++] =
		(struct fact_setting){ "NCCL_IB_GID_INDEX", .index = 1 };
	assert_mentions(expect(bench, 1, "warning:wrong_gid")->evidence, "has index 3");
	facts->settings[0].index = 3;
	expect(bench, 1, "");
}

static void test_partitions_need_a_full_member_in_common(void **state)
{
	static const char *const cases[][3] = {
		{ "0xffff", "0xffff", "" },
		{ "0xffff", "0x7fff", "" },
		{ "0x7fff", "0x7fff", "error:pkey_mismatch" },
		{ "0x8001", "0x8002", "error:pkey_mismatch" },
	};
	struct bench *bench = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		tree_infiniband(&bench->trees[0], cases[i][0]);
		tree_infiniband(&bench->trees[1], cases[i][1]);
		expect(bench, 2, cases[i][2]);
	}
	tree_write(&bench->trees[1], "pkeys/1", "0x8001");
	assert_mentions(expect(bench, 2, "warning:pkey_mismatch")->evidence,
			"and 1 at dev0/1 on node-2");
}

static void test_a_port_in_init_has_no_subnet_manager(void **state)
{
	struct bench *bench = *state;

	tree_infiniband(&bench->trees[0], "0xffff");
	tree_write(&bench->trees[0], "state", "2: INIT");
	assert_mentions(expect(bench, 1, "error:link_down")->evidence, "no subnet manager");
	tree_write(&bench->trees[0], "state", "1: DOWN");
	tree_write(&bench->trees[0], "phys_state", "2: Polling");
	assert_mentions(expect(bench, 1, "error:link_down")->evidence, "Polling");
}

static void test_only_a_rising_counter_is_a_warning(void **state)
{
	static const struct {
		const char *file, *faults;
		enum cause cause;
	} cases[] = {
		{ "hw_counters/packet_seq_err", "warning:packet_loss",
		  CAUSE_PACKET_LOSS }, /* mlx5 */
		{ "hw_counters/local_ack_timeout_err", "warning:packet_loss", CAUSE_PACKET_LOSS },
		{ "hw_counters/out_of_buffer", "", CAUSE_RECEIVER_NOT_READY },
		{ "hw_counters/to_retransmits", "warning:packet_loss",
		  CAUSE_PACKET_LOSS }, /* bnxt_re */
		{ "hw_counters/oos_drop_count", "warning:packet_loss", CAUSE_PACKET_LOSS },
		{ "hw_counters/rnr_naks_rcvd", "", CAUSE_RECEIVER_NOT_READY },
		{ "hw_counters/send_err", "warning:transmit_drop", CAUSE_TRANSMIT_DROP }, /* rxe */
		{ "counters/symbol_error", "warning:packet_loss", CAUSE_PACKET_LOSS },
		{ "counters/link_downed", "warning:link_flapping", CAUSE_LINK_FLAPPING },
	};
	struct bench *bench = *state;
	struct tree *tree = &bench->trees[0];

	tree_roce(tree);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		tree_write(tree, cases[i].file, "500");
		assert_int_equal(expect(bench, 1, "")->cause, cases[i].cause);
		tree_write(tree, cases[i].file, "540");
		gather_counters_again(&tree->facts, tree->root, 200 * MSEC);
		assert_mentions(bench_diagnose(bench, 1)->evidence, "540 (+40)");
		assert_string_equal(bench_faults(bench), cases[i].faults);
		tree_write(tree, cases[i].file, "0");
	}
}

static void test_a_slow_receiver_is_not_taken_for_loss(void **state)
{
	struct bench *bench = *state;
	struct tree *tree = &bench->trees[0];

	tree_roce(tree);
	tree_write(tree, "hw_counters/out_of_seq_request", "500");
	tree_write(tree, "hw_counters/send_rnr_err", "500");
	assert_int_equal(expect(bench, 1, "")->cause, CAUSE_RECEIVER_NOT_READY);
	tree_write(tree, "hw_counters/out_of_seq_request", "540");
	tree_write(tree, "hw_counters/send_rnr_err", "538");
	gather_counters_again(&tree->facts, tree->root, 200 * MSEC);
	assert_int_equal(bench_diagnose(bench, 1)->cause, CAUSE_RECEIVER_NOT_READY);
	tree_write(tree, "hw_counters/out_of_seq_request", "580");
	tree_write(tree, "hw_counters/send_rnr_err", "540");
	gather_counters_again(&tree->facts, tree->root, 200 * MSEC);
	bench_diagnose(bench, 1);
	assert_string_equal(bench_faults(bench), "warning:packet_loss");
}

static void test_a_containers_sparse_table_is_searched_to_its_end(void **state)
{
	struct bench *bench = *state;
	struct tree *tree = &bench->trees[0];

	tree_ethernet(tree);
	for (int i = 0; i < 255; i++)
		tree_gid(tree, i, NO_GID, NULL, NULL);
	assert_mentions(expect(bench, 1, "error:no_gid")->evidence, "network namespace");
	tree_gid(tree, 200, FIRST_GID, "IB/RoCE v1", "eth0");
	tree_gid(tree, 201, FIRST_GID, "RoCE v2", "eth0");
	expect(bench, 1, "");
	assert_int_equal(endpoint_gid(&bench->diagnosis.hosts[0].ends[0])->index, 201);
}

static void test_a_container_without_the_device_node(void **state)
{
	struct bench *bench = *state;
	char node[128];

	tree_roce(&bench->trees[0]);
	snprintf(node, sizeof(node), "%s/dev/infiniband/uverbs0", bench->trees[0].root);
	assert_int_equal(remove(node), 0);
	assert_mentions(expect(bench, 1, "error:no_device")->advice, "--device /dev/infiniband");
}

static void test_an_adapter_without_its_rdma_driver(void **state)
{
	struct bench *bench = *state;
	struct facts *facts = &bench->trees[0].facts;

	facts->interfaces[facts->interface_count++] =
		(struct fact_interface){ .name = "eth0", .driver = "bnxt_en" };
	assert_string_equal(expect(bench, 1, "error:no_device")->command, "modprobe bnxt_re");
}

static void test_iwarp_is_named(void **state)
{
	struct bench *bench = *state;

	tree_roce(&bench->trees[0]);
	tree_write(&bench->trees[0], "../../node_type", "4: RNIC");
	assert_mentions(expect(bench, 1, "error:no_device")->evidence, "iWARP");
}

static void test_unequal_rates_can_lose_packets(void **state)
{
	struct bench *bench = *state;

	tree_roce(&bench->trees[0]);
	tree_roce(&bench->trees[1]);
	tree_write(&bench->trees[1], "rate", "2.5 Gb/sec (1X SDR)");
	assert_mentions(expect(bench, 2, "warning:packet_loss")->evidence, "2.5 Gb/s");
}

static void test_a_name_that_a_shell_would_read_gives_no_command(void **state)
{
	struct bench *bench = *state;
	struct tree *tree = &bench->trees[0];

	tree_roce(tree);
	tree_write(tree, "state", "1: DOWN");
	tree->facts.interfaces[0].up = false;
	assert_string_equal(expect(bench, 1, "error:link_down")->command,
			    "ip link set dev eth0 up");
	tree_write(tree, "gid_attrs/ndevs/0", "a;b");
	TEXT_COPY(tree->facts.interfaces[0].name, "a;b");
	assert_string_equal(expect(bench, 1, "error:link_down")->command, "");
}

static void test_a_port_with_many_addresses_leaves_room_for_another(void **state)
{
	struct bench *bench = *state;
	struct facts *facts = &bench->trees[0].facts;
	struct fact_address address;
	struct host_view host_view;

	tree_roce(&bench->trees[0]);
	tree_read(&bench->trees[0]);
	address = facts->addresses[0];
	facts->address_count = facts->ports[0].gid_count = 0;
	facts->ports[facts->port_count++] = facts->ports[0];
	for (int i = 0; i <= ENDPOINTS_MAX; i++) {
		struct fact_port *port = &facts->ports[i == ENDPOINTS_MAX];

		address.address.bytes[15] = i + 1;
		facts->addresses[facts->address_count++] = address;
		port->gids[port->gid_count++] =
			(struct fact_gid){ i, address.address, true, "eth0" };
	}
	host_view_init(&host_view, facts);
	assert_true(host_view.too_many_ends && host_view.end_count == ENDPOINTS_MAX);
	assert_non_null(host_view_end_at(&host_view, &address.address));
}

static void add_device(struct tree *tree, const char *name, int port, const char *gid)
{
	const char *const files[][2] = { { "../../node_type", "1: CA" },
					 { "state", "4: ACTIVE" },
					 { "link_layer", "Ethernet" },
					 { "gids/0", gid } };

	for (size_t i = 0; i < ARRAY_SIZE(files) && files[i][1]; i++) {
		char path[96];

		snprintf(path, sizeof(path), "../../../%s/ports/%d/%s", name, port, files[i][0]);
		tree_write(tree, path, "%s", files[i][1]);
	}
}

static void test_hundreds_of_ports_do_not_hide_a_later_adapter(void **state)
{
	struct bench *bench = *state;
	struct tree *tree = &bench->trees[0];

	tree_roce(tree);
	for (int port = 1; port <= 255; port++)
		add_device(tree, "a_switch", port, NULL);
	tree_read(tree);
	assert_int_equal(tree->facts.port_count, 2);
	assert_null(facts_gap(&tree->facts, PART_DEVICES));

	for (int i = 0; i < 200; i++) {
		char name[32];

		snprintf(name, sizeof(name), "b_function%d", i);
		add_device(tree, name, 1, "fe80:0000:0000:0000:0000:00ff:fe00:0001");
	}
	tree_read(tree);
	bench_diagnose(bench, 1);
	assert_int_equal(tree->facts.port_count, FACTS_PORTS_MAX);
	assert_non_null(facts_gap(&tree->facts, PART_DEVICES));
	assert_int_equal(bench->diagnosis.hosts[0].end_count, 1);
	assert_string_equal(bench->diagnosis.hosts[0].ends[0].port->device, "dev0");
}

static void test_firmware_and_the_pcie_link_are_read_except_for_a_virtual_function(void **state)
{
	struct bench *bench = *state;
	const struct fact_port *physical = bench->trees[0].facts.ports;
	const struct fact_port *virtual = bench->trees[1].facts.ports;

	for (int i = 0; i < 2; i++) {
		struct tree *tree = &bench->trees[i];

		tree_roce(tree);
		tree_write(tree, "../../fw_ver", "28.39.2048");
		tree_write(tree, "../../device/current_link_speed",
			   i ? "Unknown" : "2.5 GT/s PCIe");
		tree_write(tree, "../../device/current_link_width", i ? "255" : "16");
		tree_read(tree);
	}
	assert_string_equal(physical->firmware, "28.39.2048");
	assert_int_equal(physical->pcie_mts, 2500);
	assert_int_equal(physical->pcie_lanes, 16);
	assert_int_equal(virtual->pcie_mts + virtual->pcie_lanes, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		BENCH_TEST(test_firmware_and_the_pcie_link_are_read_except_for_a_virtual_function),
		BENCH_TEST(test_a_healthy_pair_gets_the_v2_index_of_its_address),
		BENCH_TEST(test_roce_v1_cannot_reach_v2),
		BENCH_TEST(test_a_fixed_gid_index_must_be_the_right_one),
		BENCH_TEST(test_partitions_need_a_full_member_in_common),
		BENCH_TEST(test_a_port_in_init_has_no_subnet_manager),
		BENCH_TEST(test_only_a_rising_counter_is_a_warning),
		BENCH_TEST(test_a_slow_receiver_is_not_taken_for_loss),
		BENCH_TEST(test_a_containers_sparse_table_is_searched_to_its_end),
		BENCH_TEST(test_a_container_without_the_device_node),
		BENCH_TEST(test_an_adapter_without_its_rdma_driver),
		BENCH_TEST(test_iwarp_is_named),
		BENCH_TEST(test_a_port_with_many_addresses_leaves_room_for_another),
		BENCH_TEST(test_hundreds_of_ports_do_not_hide_a_later_adapter),
		BENCH_TEST(test_unequal_rates_can_lose_packets),
		BENCH_TEST(test_a_name_that_a_shell_would_read_gives_no_command),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
