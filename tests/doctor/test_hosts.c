/* Tests the rounds and the verdict of doctor --hosts on simulated clusters (fleet.h). */
#include <stdio.h>
#include <string.h>

#include "lib/doctor/probe/order.h"
#include "tests/doctor/fleet.h"
#include "tests/unit/support.h"

/* These defects, from FILTERED on, must each give exactly one error or warning. */
#define LAST_FAULT LOW_BANDWIDTH

static const char *const causes[] = {
	[FILTERED] = "rdma_filtered",
	[WRONG_MTU] = "mtu_mismatch",
	[LOSSY] = "packet_loss",
	[DOWN] = "link_down",
	[DOWN_WITHOUT_ADDRESS] = "link_down",
	[BLACK_HOLE] = "mtu_blackhole",
	[MISSING] = "no_device",
	[LOW_RATE] = "slow_port",
	[NARROW_PCIE] = "slow_port",
	[OTHER_CLASS] = "traffic_class_mismatch",
	[OTHER_GID_INDEX] = "wrong_gid",
	[LOW_BANDWIDTH] = "slow_port",
	[LOSSY_AT_TIMES] = "packet_loss",
	[NO_ADDRESS] = "no_gid",
};

static void assert_has(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" lacks \"%s\"", text, part);
}

/* The verdict must have a finding for each defect, and no other error or warning. */
static void assert_names_the_defects(struct fleet *fleet)
{
	const char *faults = fleet_examine(fleet);
	const struct findings *findings = &fleet->cluster->findings;
	char wanted[2048] = "";
	size_t count = 0;
	bool right = true;

	for (size_t i = 0; i < fleet->names.count; i++) {
		bool faulty = false;

		for (unsigned int rail = 0; rail < fleet->rails; rail++) {
			enum defect defect = fleet->hosts[i].ports[rail];
			char device[16] = "-", one[64];

			if (!defect)
				continue;
			if (defect != MISSING)
				snprintf(device, sizeof(device), "mlx5_%u",
					 fleet->hosts[i].first_device + rail);
			snprintf(one, sizeof(one), "%s %s %s", fleet->names.names[i], device,
				 causes[defect]);
			TEXT_APPEND(wanted, "%s (defect %d); ", one, defect);
			right &= strstr(faults, one) != NULL;
			faulty |= defect != OTHER_CLASS && defect != OTHER_GID_INDEX;
			count++;
		}
		right &= fleet->cluster->hosts[i].result == (faulty ? HOST_FAULTY : HOST_OK);
	}
	if (!right || findings->count != count)
		fail_msg("%zu hosts, %u rails, layout %d: wanted %sbut got %s in %zu findings: %s",
			 fleet->names.count, fleet->rails, fleet->layout, wanted, faults,
			 findings->count, findings->list[MAX(findings->count, 1) - 1].evidence);
}

static unsigned int rounds_of(const struct fleet *fleet)
{
	return fleet->cluster->next_round - 1;
}

static void test_a_thousand_hosts_give_their_three_bad_ports_within_a_minute(void **state UNUSED)
{
	struct fleet *fleet = fleet_new(1000, 8);

	random_seed(1);
	fleet->hosts[17].ports[3] = FILTERED;
	fleet->hosts[517].ports[3] = LOSSY; /* its partner in the first round */
	fleet->hosts[999].ports[7] = WRONG_MTU;
	assert_string_equal(fleet_examine(fleet), "gpu0999 mlx5_7 mtu_mismatch; "
						  "gpu0017 mlx5_3 rdma_filtered; "
						  "gpu0517 mlx5_3 packet_loss");
	assert_int_equal(fleet->cluster->findings.count, 3);
	assert_string_equal(fleet->cluster->findings.list[0].command,
			    "ip link set dev eth7 mtu 9000");
	assert_in_range(fleet->elapsed, 1, 60 * SECOND);
	print_message("# %u rounds, %zu examinations, %.0f simulated seconds\n", rounds_of(fleet),
		      fleet->cluster->examinations, (double)fleet->elapsed / SECOND);
	fleet_free(fleet);
}

static void test_healthy_hosts_give_nothing_in_two_rounds_or_three_if_odd(void **state UNUSED)
{
	static const size_t sizes[] = { 2, 3, 4, 5, 64, 201 };

	for (size_t i = 0; i < FLEET_LAYOUT_COUNT * ARRAY_SIZE(sizes); i++) {
		struct fleet *fleet = fleet_new(sizes[i / FLEET_LAYOUT_COUNT], 3);

		fleet->layout = i % FLEET_LAYOUT_COUNT;
		assert_names_the_defects(fleet);
		assert_int_equal(rounds_of(fleet), 2 + fleet->names.count % 2);
		cluster_each_host(host, fleet->cluster)
			host_each_port(port, host)
				assert_in_range(port->verdict.passes, 2, 3);
		fleet_free(fleet);
	}
}

static void test_one_defect_is_named_alone_at_every_place(void **state UNUSED)
{
	for (size_t size = 3; size <= 5; size++)
		for (enum defect defect = FILTERED; defect <= LAST_FAULT; defect++)
			for (size_t place = 0; place < size; place++) {
				struct fleet *fleet = fleet_new(size, 2);

				fleet->through_json = size == 3;
				fleet->hosts[place].ports[place % 2] = defect;
				assert_names_the_defects(fleet);
				fleet_free(fleet);
			}
}

static void test_two_bad_ports_of_four_hosts_give_both_wherever_they_are(void **state UNUSED)
{
	for (int kinds = 0; kinds < DOWN * DOWN; kinds++)
		for (int first = 0; first < 8; first++)
			for (int second = first + 1; second < 8; second++) {
				struct fleet *fleet = fleet_new(4, 2);

				fleet->hosts[first / 2].ports[first % 2] = FILTERED + kinds / DOWN;
				fleet->hosts[second / 2].ports[second % 2] =
					FILTERED + kinds % DOWN;
				assert_names_the_defects(fleet);
				fleet_free(fleet);
			}
}

static void test_random_defects_are_named_exactly(void **state UNUSED)
{
	for (uint64_t seed = 1; seed <= 150; seed++) {
		struct fleet *fleet;

		random_seed(seed);
		fleet = fleet_new(10 + random_below(15), 2 + random_below(4));
		fleet->layout = random_below(FLEET_LAYOUT_COUNT);
		fleet->hosts[random_below(fleet->names.count)].first_device = 1;
		for (int i = 0; i < 3; i++)
			fleet->hosts[random_below(fleet->names.count)]
				.ports[random_below(fleet->rails)] = 1 + random_below(LAST_FAULT);
		assert_names_the_defects(fleet);
		fleet_free(fleet);
	}
}

static void test_each_odd_setting_is_named_with_both_values(void **state UNUSED)
{
	static const char *const evidence[] = {
		[WRONG_MTU] = "RDMA MTU of mlx5_1/1 (eth1) is 1024, but on 5 of the 6 hosts with "
			      "this rail it is 4096",
		[LOW_RATE] = "rate of mlx5_1/1 (eth1) is 100 Gb/s, but",
		[NARROW_PCIE] = "is 32 GT/s x4, but on 5 of the 6 hosts with this rail it is 32 "
				"GT/s x16",
		[OTHER_CLASS] = "is DSCP 0, but on 5 of the 6 hosts with this rail it is DSCP 26",
		[OTHER_GID_INDEX] = "GID index of mlx5_1/1 (eth1) is 5, but",
		[LOW_BANDWIDTH] = "bandwidth of mlx5_1/1 (eth1) was at most 11184.8 MB/s",
		[OTHER_FIRMWARE] = "is 28.36.1010, but on 5 of the 6 hosts with this rail it is "
				   "28.39.2048",
	};

	for (size_t defect = 0; defect < ARRAY_SIZE(evidence); defect++) {
		struct fleet *fleet;

		if (!evidence[defect])
			continue;
		fleet = fleet_new(6, 2);
		fleet->through_json = true;
		fleet->hosts[0].ports[1] = defect;
		fleet_examine(fleet);
		assert_int_equal(fleet->cluster->findings.count, 1);
		assert_string_equal(fleet->cluster->findings.list[0].host, "gpu0000");
		assert_has(fleet->cluster->findings.list[0].evidence, evidence[defect]);
		assert_int_equal(cluster_is_fine(fleet->cluster), defect == OTHER_FIRMWARE);
		fleet_free(fleet);
	}
}

static void test_a_port_that_fails_at_times_is_named_and_one_failure_is_info(void **state UNUSED)
{
	struct fleet *fleet = fleet_new(8, 2);

	fleet->hosts[5].ports[1] = LOSSY_AT_TIMES;
	assert_names_the_defects(fleet);
	fleet->hosts[5].ports[1] = LOSSY_ONCE;
	assert_string_equal(fleet_examine(fleet), "");
	assert_has(fleet->cluster->findings.list[0].evidence, "passed when it was repeated");
	fleet_free(fleet);
}

static size_t count_results(const struct fleet *fleet, enum host_result result)
{
	size_t count = 0;

	cluster_each_host(host, fleet->cluster)
		count += host->result == result;
	return count;
}

static void test_warnings_make_no_host_faulty_if_its_ports_pass(void **state UNUSED)
{
	static const struct {
		struct fleet_host host;
		const char *warning;
	} cases[] = {
		{ { .spare = SPARE_WITHOUT_ADDRESS }, "mlx5_2 no_gid" },
		{ { .spare = SPARE_IN_INIT }, "mlx5_2 link_down" },
		{ { .arp_defaults = true }, "arp_flux" },
		{ { .symbol_error = true }, "mlx5_0 packet_loss" },
		{ { .ports = { OTHER_GID_INDEX } }, "mlx5_0 wrong_gid" },
		{ { .ports = { OTHER_CLASS } }, "mlx5_0 traffic_class_mismatch" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct fleet *fleet = fleet_new(6, 2);

		fleet->layout = FLEET_ONE_SUBNET;
		fleet->hosts[0] = fleet->hosts[1] = cases[i].host;
		assert_has(fleet_examine(fleet), cases[i].warning);
		assert_int_equal(count_results(fleet, HOST_OK), 6);
		fleet_free(fleet);
	}
}

static void test_a_warning_neither_hides_a_bad_port_nor_takes_its_blame(void **state UNUSED)
{
	for (size_t lossy = 0; lossy < 6; lossy++) {
		struct fleet *fleet = fleet_new(6, 2);

		fleet->hosts[0].symbol_error = true;
		fleet->hosts[lossy].ports[0] = LOSSY;
		fleet_examine(fleet);
		assert_int_equal(fleet->cluster->hosts[lossy].result, HOST_FAULTY);
		assert_int_equal(count_results(fleet, HOST_OK), 5);
		fleet_free(fleet);
	}
}

static void test_a_lost_address_is_faulty_whatever_the_devices_are_called(void **state UNUSED)
{
	for (int layout = 0; layout < FLEET_LAYOUT_COUNT; layout++)
		for (unsigned int kind = 0; kind < 16; kind++) {
			struct fleet *fleet = fleet_new(6, 2);

			fleet->layout = layout;
			fleet->hosts[kind & 1 ? 0 : 2].first_device = kind >> 1 & 1;
			fleet->hosts[2].ports[kind >> 2 & 1] =
				kind >> 3 ? NO_ADDRESS : DOWN_WITHOUT_ADDRESS;
			assert_names_the_defects(fleet);
			fleet_free(fleet);
		}
}

static void test_a_bond_that_has_failed_over_is_healthy_and_still_compared(void **state UNUSED)
{
	for (size_t i = 0; i < (size_t)FLEET_LAYOUT_COUNT * 4; i++) {
		struct fleet *fleet = fleet_new(4, 2);
		size_t odd = i % 4;

		fleet->layout = i / 4;
		for (size_t k = 0; k < 4; k++)
			fleet->hosts[k].spare = k == odd ? SPARE_AS_ACTIVE : SPARE_AS_BACKUP;
		assert_string_equal(fleet_examine(fleet), "");
		assert_int_equal(count_results(fleet, HOST_OK), 4);
		fleet->hosts[odd].ports[2] = LOW_RATE;
		assert_has(fleet_examine(fleet), "mlx5_2 slow_port");
		fleet_free(fleet);
	}
}

static void test_faster_retests_make_no_healthy_port_slow(void **state UNUSED)
{
	for (size_t busy = 0; busy < 4; busy++) {
		struct fleet *fleet = fleet_new(4, 2);

		fleet->hosts[1].ports[1] = LOSSY;
		fleet->stays_busy = &fleet->hosts[busy];
		assert_string_equal(fleet_examine(fleet), "gpu0001 mlx5_1 packet_loss");
		fleet_free(fleet);
	}
}

static void test_a_fault_between_two_good_ports_blames_neither(void **state UNUSED)
{
	struct fleet *fleet = fleet_new(8, 2);

	fleet->hosts[1].cut_from = &fleet->hosts[5];
	assert_string_equal(fleet_examine(fleet), "gpu0001 mlx5_0 unknown");
	assert_has(fleet->cluster->findings.list[0].evidence, "what lies between these two");
	assert_int_equal(count_results(fleet, HOST_SUSPECT), 2);
	assert_int_equal(count_results(fleet, HOST_OK), 6);
	fleet_free(fleet);
}

static void test_two_hosts_alone_cannot_tell_which_is_lossy(void **state UNUSED)
{
	struct fleet *fleet = fleet_new(2, 2);

	fleet->hosts[0].ports[0] = LOSSY;
	assert_has(fleet_examine(fleet), "mlx5_0 packet_loss");
	assert_int_equal(fleet->cluster->findings.count, 1);
	assert_int_equal(count_results(fleet, HOST_SUSPECT), 2);
	fleet_free(fleet);
}

static void test_the_hosts_of_a_cut_off_switch_are_named_in_few_findings(void **state UNUSED)
{
	struct fleet *fleet = fleet_new(128, 2);

	for (size_t i = 16; i < 32; i++)
		fleet->hosts[i].island = 1;
	assert_has(fleet_examine(fleet), "gpu[00");
	assert_int_equal(fleet->cluster->findings.count, CLUSTER_ALIKE_MAX + 1);
	for (size_t i = 0; i < 128; i++)
		assert_int_equal(fleet->cluster->hosts[i].result,
				 fleet->hosts[i].island ? HOST_FAULTY : HOST_OK);
	fleet_free(fleet);
}

static void test_a_fabric_that_is_split_in_halves_fails_and_blames_no_host(void **state UNUSED)
{
	struct fleet *fleet = fleet_new(32, 2);

	for (size_t i = 16; i < 32; i++)
		fleet->hosts[i].island = 1;
	assert_has(fleet_examine(fleet), "mlx5_0 unknown");
	assert_int_equal(count_results(fleet, HOST_SUSPECT), 32);
	fleet_free(fleet);
}

static void test_absent_hosts_are_named_and_the_rest_are_judged(void **state UNUSED)
{
	struct fleet *fleet = fleet_new(9, 2);

	fleet->hosts[0].contact = CONTACT_NO_DAEMON;
	fleet->hosts[2].contact = CONTACT_UNANSWERED;
	fleet->hosts[4].dies_in_round = 2;
	fleet->hosts[6].same_as = &fleet->hosts[5];
	fleet->hosts[7].ports[0] = FILTERED;
	assert_string_equal(fleet_examine(fleet),
			    "gpu0007 mlx5_0 rdma_filtered; gpu0004 - unknown; "
			    "gpu0000 - unknown; gpu0002 - unknown");
	assert_has(fleet->cluster->findings.list[4].evidence, "the same host as gpu0005");
	assert_int_equal(count_results(fleet, HOST_UNCHECKED), 3);
	fleet_free(fleet);
}

/* Here the names answer in the order of the list, and the first is like localhost. */
static void test_a_host_is_reported_under_its_first_name_that_others_can_dial(void **state UNUSED)
{
	struct fleet *fleet = fleet_new(6, 2);

	fleet->hosts[0].is_loopback = true;
	for (size_t i = 0; i < 3; i++) {
		fleet->hosts[i].same_as = &fleet->hosts[1];
		fleet->hosts[i].ports[0] = DOWN;
	}
	assert_string_equal(fleet_examine(fleet), "gpu0001 mlx5_0 link_down");
	assert_ptr_equal(fleet->cluster->hosts[0].same_as, &fleet->cluster->hosts[1]);
	assert_ptr_equal(fleet->cluster->hosts[2].same_as, &fleet->cluster->hosts[1]);
	fleet_free(fleet);
}

static void test_daemons_that_take_no_orders_are_examined_by_the_others(void **state UNUSED)
{
	struct fleet *fleet = fleet_new(6, 2);

	for (size_t i = 0; i < 3; i++)
		fleet->hosts[i].contact = CONTACT_INCOMPATIBLE;
	fleet->hosts[1].ports[1] = FILTERED;
	assert_string_equal(fleet_examine(fleet), "gpu0001 mlx5_1 rdma_filtered");
	assert_has(fleet->cluster->findings.list[1].evidence, "too old to take orders");
	for (size_t i = 3; i < 6; i++)
		fleet->hosts[i].contact = CONTACT_INCOMPATIBLE;
	fleet_examine(fleet);
	assert_int_equal(count_results(fleet, HOST_UNCHECKED), 6);
	fleet_free(fleet);
	fleet = fleet_new(3, 2);
	fleet->hosts[0].contact = fleet->hosts[1].contact = CONTACT_INCOMPATIBLE;
	assert_string_equal(fleet_examine(fleet), "");
	fleet_free(fleet);
}

static void test_an_order_names_only_an_address_that_means_one_host(void **state UNUSED)
{
	static const char *const refused[] = { "::",	  "0.0.0.0",	    "127.0.1.1",
					       "::1",	  "fe80::1",	    "224.0.0.1",
					       "ff02::1", "255.255.255.255" };
	struct address address = ip("192.0.2.1");

	assert_true(order_may_name(&address));
	address = ip("2001:db8::1");
	assert_true(order_may_name(&address));
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		address = ip(refused[i]);
		assert_false(order_may_name(&address));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_thousand_hosts_give_their_three_bad_ports_within_a_minute),
		cmocka_unit_test(test_healthy_hosts_give_nothing_in_two_rounds_or_three_if_odd),
		cmocka_unit_test(test_one_defect_is_named_alone_at_every_place),
		cmocka_unit_test(test_two_bad_ports_of_four_hosts_give_both_wherever_they_are),
		cmocka_unit_test(test_random_defects_are_named_exactly),
		cmocka_unit_test(test_each_odd_setting_is_named_with_both_values),
		cmocka_unit_test(test_a_port_that_fails_at_times_is_named_and_one_failure_is_info),
		cmocka_unit_test(test_warnings_make_no_host_faulty_if_its_ports_pass),
		cmocka_unit_test(test_a_warning_neither_hides_a_bad_port_nor_takes_its_blame),
		cmocka_unit_test(test_a_lost_address_is_faulty_whatever_the_devices_are_called),
		cmocka_unit_test(test_a_bond_that_has_failed_over_is_healthy_and_still_compared),
		cmocka_unit_test(test_faster_retests_make_no_healthy_port_slow),
		cmocka_unit_test(test_a_fault_between_two_good_ports_blames_neither),
		cmocka_unit_test(test_two_hosts_alone_cannot_tell_which_is_lossy),
		cmocka_unit_test(test_the_hosts_of_a_cut_off_switch_are_named_in_few_findings),
		cmocka_unit_test(test_a_fabric_that_is_split_in_halves_fails_and_blames_no_host),
		cmocka_unit_test(test_absent_hosts_are_named_and_the_rest_are_judged),
		cmocka_unit_test(test_a_host_is_reported_under_its_first_name_that_others_can_dial),
		cmocka_unit_test(test_daemons_that_take_no_orders_are_examined_by_the_others),
		cmocka_unit_test(test_an_order_names_only_an_address_that_means_one_host),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
