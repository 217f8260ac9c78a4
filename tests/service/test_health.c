/* Tests the verdict of rdmactl health on made-up ports, and the history that it rests on. */
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/health/history_file.h"
#include "daemon/health/verdict.h"
#include "tests/unit/support.h"

#define PORTS 4
#define MINUTE (60 * SECOND)

static const struct id machine = { { 1 } }, boot = { { 2 } }, other = { { 3 } };
static struct config config;
static struct port_history history;
static struct port_sample ports[PORTS];
static unsigned int port_count;
static usec_t now;

static void configure(const char *text)
{
	static struct config_errors errors;

	config_init(&config);
	config_parse(&config, "a.conf", text, &errors);
	assert_string_equal(errors.text[0], "");
}

/* A host with mlx5_0 to mlx5_3 on RoCE at 400 Gb/s, which has not been scanned yet. */
static int new_host(void **state UNUSED)
{
	configure("");
	history.count = 0;
	now = MINUTE;
	for (port_count = 0; port_count < PORTS; port_count++) {
		struct port_sample *sample = &ports[port_count];

		*sample = (struct port_sample){ .port = { .device_id = port_count + 1,
							  .number = 1,
							  .speed = 400000,
							  .up = true },
						.guid = 0xa0 + port_count,
						.addressed = true };
		TEXT_APPEND(sample->port.device, "mlx5_%u", port_count);
	}
	return 0;
}

static bool scan(void)
{
	now += SECOND;
	return history_observe(&history, ports, port_count, now);
}

static void set_link(unsigned int index, bool up)
{
	ports[index].port.up = ports[index].addressed = up;
	scan();
}

static void assert_verdict(const char *line)
{
	const struct health_facts facts = { &config, &history, ports, port_count, now };
	bool fit = !strncmp(line, "fit", 3);
	json_object *reply = json_object_new_object();

	assert_int_equal(verdict_give(&facts, NULL), fit);
	verdict_give(&facts, reply);
	assert_string_equal(json_object_get_string(json_object_object_get(reply, "message")), line);
	assert_int_equal(!json_object_array_length(json_object_object_get(reply, "problems")), fit);
	json_object_put(reply);
}

static void assert_scan(const char *line)
{
	scan();
	assert_verdict(line);
}

static void restart_as(const struct id *new_machine, const struct id *new_boot)
{
	char *text = history_format(&history, &machine, &boot);

	memset(&history, 0xff, sizeof(history));
	assert_true(history_parse(&history, text, new_machine, new_boot));
	free(text);
}

static void test_a_port_counts_once_it_has_worked(void **state UNUSED)
{
	set_link(1, false);
	assert_verdict("fit: 3 RDMA ports are up");
	set_link(1, true);
	assert_verdict("fit: 4 RDMA ports are up");
	set_link(1, false);
	assert_verdict("unfit: mlx5_1:1 is down");
	configure("[devices]\nexclude = mlx5_1");
	assert_verdict("fit: 3 RDMA ports are up");
}

static void test_a_port_is_slow_against_the_configuration_or_else_its_best(void **state UNUSED)
{
	scan();
	ports[2].port.speed = 200000;
	assert_scan("unfit: mlx5_2:1 runs at 200 Gb/s, but it has run at 400 Gb/s");
	configure("[health]\nspeed = 200 Gb/s");
	assert_verdict("fit: 4 RDMA ports are up");
	configure("[health]\nspeed = 400G");
	assert_verdict("unfit: mlx5_2:1 runs at 200 Gb/s, but the configuration expects 400 Gb/s");
	configure("[health]\nports = mlx5_*@400G, mlx5_2@200G");
	assert_verdict("fit: 4 RDMA ports are up");
	ports[0].port.speed = 0;
	assert_scan("fit: 4 RDMA ports are up");
}

static void test_infiniband_needs_a_subnet_manager_but_no_address(void **state UNUSED)
{
	ports[0].port.infiniband = ports[1].port.infiniband = true;
	ports[0].addressed = false;
	assert_scan("fit: 4 RDMA ports are up");
	ports[0].port.state = IBV_PORT_INIT;
	ports[0].port.up = ports[1].addressed = ports[2].addressed = false;
	assert_scan(
		"unfit: mlx5_0:1 is down: it has a link, but no subnet manager has activated it; "
		"mlx5_1:1 has no usable IP address; mlx5_2:1 has no usable IP address");
}

static void test_flaps_count_within_their_window_and_their_boot(void **state UNUSED)
{
	static const char flapping[] =
		"unfit: mlx5_0:1 is flapping: it went down 3 times in the last 10min";

	scan();
	for (int i = 0; i < 2; i++) {
		set_link(0, false);
		assert_false(port_record_went_down(ports[0].record, now));
		set_link(0, true);
	}
	assert_verdict("fit: 4 RDMA ports are up");
	assert_true(port_record_went_down(ports[0].record, now));
	assert_verdict("unfit: mlx5_0:1 is down");
	assert_scan(flapping);
	restart_as(&machine, &boot);
	assert_scan(flapping);
	now += 10 * MINUTE;
	assert_scan("fit: 4 RDMA ports are up");
	configure("[health]\nflaps = 0\nflap_window = 1h");
	assert_verdict("fit: 4 RDMA ports are up");
	configure("[health]\nflap_window = 1h");
	assert_verdict("unfit: mlx5_0:1 is flapping: it went down 3 times in the last 1h");
	restart_as(&machine, &other);
	assert_scan("fit: 4 RDMA ports are up");
}

static void test_an_adapter_that_is_gone_after_a_reboot_is_named(void **state UNUSED)
{
	scan();
	restart_as(&machine, &other);
	port_count--;
	ports[1].guid++;
	ports[2].guid++;
	assert_scan("unfit: mlx5_1:1 with the GUID 00000000000000a1 is missing, and another device "
		    "has its name");
	restart_as(&other, &other);
	assert_scan("fit: 3 RDMA ports are up");
}

static void test_renamed_and_replaced_adapters_are_not_missing(void **state UNUSED)
{
	ports[0].guid = 0;
	scan();
	TEXT_COPY(ports[0].port.device, "rdma0");
	assert_true(scan());
	assert_false(scan());
	restart_as(&machine, &other);
	TEXT_COPY(ports[1].port.device, "rdma1");
	ports[2].guid = 0xb2;
	ports[2].port.speed = 100000;
	assert_scan("unfit: mlx5_2:1 runs at 100 Gb/s, but it has run at 400 Gb/s");
}

static void test_virtual_functions_come_and_go(void **state UNUSED)
{
	for (unsigned int i = 0; i < PORTS; i++)
		ports[i].transient = true;
	assert_scan("fit: 4 RDMA ports are up");
	port_count = 1;
	assert_scan("fit: 1 RDMA port is up");
	port_count = 0;
	assert_scan("unfit: no RDMA port is up and usable");
	configure("[health]\nmin_ports = 0");
	assert_verdict("fit: 0 RDMA ports are up");
}

static void test_the_backup_of_a_bond_needs_no_address_while_the_bond_works(void **state UNUSED)
{
	ports[0].bond = ports[1].bond = 7;
	ports[2].bond = 8;
	ports[1].addressed = false;
	assert_scan("fit: 4 RDMA ports are up");
	ports[0].addressed = false;
	ports[1].addressed = true;
	assert_scan("fit: 4 RDMA ports are up");
	configure("[health]\nports = mlx5_*\nmin_ports = 4");
	assert_verdict("fit: 4 RDMA ports are up");
	ports[1].addressed = false;
	assert_scan("unfit: mlx5_0:1 has no usable IP address; mlx5_1:1 has no usable IP address");
	ports[1].addressed = true;
	set_link(0, false);
	assert_verdict("unfit: mlx5_0:1 is down");
}

static void test_a_port_in_a_pod_is_skipped_and_its_moves_are_no_flaps(void **state UNUSED)
{
	static const char lent[] =
		"fit: 3 RDMA ports are up, and 1 is in another network namespace";

	configure("[health]\nmin_ports = 4");
	scan();
	set_link(0, false);
	for (int pod = 0; pod < 4; pod++) {
		set_link(0, true);
		now += MINUTE;
		assert_true(port_record_went_down(ports[0].record, now));
		ports[0].elsewhere = true;
		set_link(0, false);
		assert_verdict(lent);
		ports[0].port.up = true;
		assert_scan(lent);
		now += MINUTE;
		port_record_went_down(ports[0].record, now);
		ports[0].elsewhere = false;
		set_link(0, false);
	}
	ports[0].port.up = true;
	assert_scan("unfit: mlx5_0:1 has no usable IP address");
	set_link(0, true);
	assert_verdict("fit: 4 RDMA ports are up");
	assert_int_equal(port_record_count_downs(ports[0].record, 0), 1);
}

static void test_the_configuration_replaces_the_history(void **state UNUSED)
{
	set_link(0, false);
	port_count--;
	configure("[health]\nports = mlx5_1, mlx5_2:1");
	assert_scan("fit: 2 RDMA ports are up");
	configure("[health]\nports = mlx5_1, mlx5_2:1\nmin_ports = 3");
	assert_verdict("unfit: 2 RDMA ports are up, but the configuration expects 3");
	configure("[health]\nports = mlx5_3");
	assert_verdict("unfit: mlx5_3 is missing, but the configuration expects it");
	configure("[health]\nports = mlx5_[0-3]");
	assert_verdict("unfit: mlx5_3:1 is missing; mlx5_0:1 is down");
	configure("[health]\nports = mlx5_*, mlx5_1:2, bnxt_re*");
	assert_verdict(
		"unfit: mlx5_3:1 is missing; mlx5_1:2 is missing, but the configuration "
		"expects it; bnxt_re* is missing, but the configuration expects it; and 1 more");
}

static void test_a_file_that_is_cut_or_altered_gives_no_partial_history(void **state UNUSED)
{
	char *text;

	scan();
	text = history_format(&history, &machine, &boot);
	for (size_t i = 0; text[i]; i++) {
		char kept = text[i];

		text[i] = '\0';
		assert_false(history_parse(&history, text, &machine, &boot));
		assert_int_equal(history.count, 0);
		text[i] = '9';
		history_parse(&history, text, &machine, &boot);
		assert_true(history.count == 0 || history.count == PORTS);
		text[i] = kept;
	}
	free(text);
	assert_false(history_parse(&history, "[{\"ports\": []}]", &machine, &boot));
}

#define HOST_TEST(test) cmocka_unit_test_setup(test, new_host)

int main(void)
{
	const struct CMUnitTest tests[] = {
		HOST_TEST(test_a_port_counts_once_it_has_worked),
		HOST_TEST(test_a_port_is_slow_against_the_configuration_or_else_its_best),
		HOST_TEST(test_infiniband_needs_a_subnet_manager_but_no_address),
		HOST_TEST(test_flaps_count_within_their_window_and_their_boot),
		HOST_TEST(test_an_adapter_that_is_gone_after_a_reboot_is_named),
		HOST_TEST(test_renamed_and_replaced_adapters_are_not_missing),
		HOST_TEST(test_virtual_functions_come_and_go),
		HOST_TEST(test_the_backup_of_a_bond_needs_no_address_while_the_bond_works),
		HOST_TEST(test_a_port_in_a_pod_is_skipped_and_its_moves_are_no_flaps),
		HOST_TEST(test_the_configuration_replaces_the_history),
		HOST_TEST(test_a_file_that_is_cut_or_altered_gives_no_partial_history),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
