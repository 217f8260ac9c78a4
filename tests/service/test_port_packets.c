/* Tests that a port's packet counters are read beside the main loop, and come back through it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/config/config.h"
#include "daemon/daemon.h"

static void test_a_port_without_counters_reads_as_zero_in_a_later_turn(void **state UNUSED)
{
	static struct config config;
	const struct rail rail = { .device = "no-such-device", .port = 1, .address.bytes[15] = 1 };
	struct daemon daemon = { .config = &config, .base = event_base_new() };
	struct port_reader *reader;

	config_init(&config);
	daemon.core = core_new(&daemon, &config.settings, &(struct id){ { 1 } }, "here");
	reader = &daemon.core->port_readers[RAILS_MAX - 1];
	*reader = (struct port_reader){ .latest.sent = 1, .busy = true };
	assert_int_equal(blocking_calls_start(&daemon), 0);
	assert_int_equal(io_port_read_packets(daemon.core, RAILS_MAX - 1, &rail), 0);
	assert_true(reader->busy);
	event_base_loop(daemon.base, EVLOOP_ONCE);
	assert_false(reader->busy);
	assert_int_equal(reader->latest.sent + reader->latest.received, 0);
	assert_true(address_equal(&reader->latest.rail, &rail.address));
	assert_in_range(reader->latest.began, 1, reader->latest.ended);
	blocking_calls_stop(&daemon);
	core_free(daemon.core);
	event_base_free(daemon.base);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_port_without_counters_reads_as_zero_in_a_later_turn),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
