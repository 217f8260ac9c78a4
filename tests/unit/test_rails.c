/* Tests which rails can carry a connection, why one no longer can, and which peers are admitted. */
#include "daemon/core/common/rails.h"
#include "tests/unit/support.h"

#define STAMP 7

static struct inventory inventory;
static struct settings settings;
static struct rail *const rail = inventory.rails.rail;

/* One rail, and a management interface with no RDMA device. */
static int one_rail(void **state UNUSED)
{
	static struct port ports[2];
	static struct subnet subnets[2];

	ports[0] = (struct port){ .device = "rxe0", .number = 1, .up = true };
	subnets[0] = (struct subnet){ ip("192.0.2.1"), 24 };
	subnets[1] = (struct subnet){ ip("203.0.113.1"), 25 };
	inventory = (struct inventory){
		.ports = ports,
		.port_count = 1,
		.rails.count = 1,
		.subnets = subnets,
		.subnet_count = 2,
	};
	*rail = (struct rail){ .device = "rxe0",
			       .port = 1,
			       .address = ip("192.0.2.1"),
			       .prefix = 24,
			       .mtu = 1024,
			       .up = true,
			       .stamp = STAMP };
	settings.allowed_count = 0;
	return 0;
}

static enum reason check(void)
{
	struct address address = ip("192.0.2.1");

	return inventory_check(&inventory, &address, "rxe0", STAMP).reason;
}

static void test_rail_that_is_made_again_no_longer_serves_old_qps(void **state UNUSED)
{
	assert_int_equal(check(), REASON_NONE);
	rail->stamp++;
	assert_int_equal(check(), REASON_ADDRESS_REMOVED);
	rail->stamp--;
	TEXT_COPY(rail->device, "rxe1");
	assert_int_equal(check(), REASON_ADDRESS_REMOVED);
}

static void test_the_deepest_loss_is_the_one_named(void **state UNUSED)
{
	rail->up = false;
	assert_int_equal(check(), REASON_LINK_DOWN);
	inventory.rails.count = 0;
	assert_int_equal(check(), REASON_ADDRESS_REMOVED);
	inventory.ports[0].up = false;
	assert_int_equal(check(), REASON_LINK_DOWN);
	inventory.port_count = 0;
	assert_int_equal(check(), REASON_DEVICE_REMOVED);
}

static void test_iwarp_is_named_when_there_is_nothing_else(void **state UNUSED)
{
	inventory.ports[0].iwarp = true;
	assert_int_equal(inventory_lack(&inventory).reason, REASON_IWARP);
	inventory.port_count = 2;
	assert_int_equal(inventory_lack(&inventory).reason, REASON_NO_DEVICE);
	inventory.port_count = 0;
	assert_int_equal(inventory_lack(&inventory).reason, REASON_NO_DEVICE);
}

static void test_pair_needs_one_family_and_one_link_layer(void **state UNUSED)
{
	struct rail theirs = { .address = ip("192.0.2.2") };

	assert_true(rails_compatible(rail, &theirs) && rails_adjacent(rail, &theirs));
	theirs.address = ip("198.51.100.2");
	assert_true(rails_compatible(rail, &theirs) && !rails_adjacent(rail, &theirs));
	theirs.infiniband = true;
	assert_false(rails_compatible(rail, &theirs));
	theirs = (struct rail){ .address = ip("2001:db8::2") };
	assert_false(rails_compatible(rail, &theirs));
}

static void test_any_change_to_a_rail_changes_the_list(void **state UNUSED)
{
	static struct rails changed[7];

	for (size_t i = 0; i < ARRAY_SIZE(changed); i++)
		changed[i] = inventory.rails;
	changed[0].serial++;
	changed[1].count = 0;
	changed[2].rail[0].mtu = 4096;
	changed[3].rail[0].up = false;
	changed[4].rail[0].stamp++;
	changed[5].rail[0].prefix++;
	changed[6].rail[0].address = ip("192.0.2.9");
	for (size_t i = 0; i < ARRAY_SIZE(changed); i++)
		assert_int_equal(rails_equal(&inventory.rails, &changed[i]), i == 0);
}

static bool admits(const char *local, const char *remote, uint16_t port)
{
	struct address ours = ip(local), theirs = ip(remote);

	return inventory_admits(&inventory, &settings, &ours, &theirs, port);
}

static void test_rail_admits_anyone_and_other_interfaces_their_own_subnet(void **state UNUSED)
{
	assert_true(admits("192.0.2.1", "198.51.100.9", 600));
	assert_true(admits("203.0.113.1", "203.0.113.127", 600));
	assert_true(admits("127.0.0.1", "127.0.0.1", 600));
	assert_false(admits("203.0.113.1", "203.0.113.128", 600));
	assert_false(admits("203.0.113.1", "192.0.2.2", 600));
}

static void test_allow_list_replaces_the_default_but_never_bars_this_host(void **state UNUSED)
{
	settings.allowed[settings.allowed_count++] = (struct subnet){ ip("198.51.100.0"), 24 };
	assert_true(admits("203.0.113.1", "198.51.100.9", 600));
	assert_true(admits("192.0.2.1", "192.0.2.1", 600));
	assert_false(admits("192.0.2.1", "192.0.2.2", 600));
	assert_false(admits("192.0.2.1", "198.51.100.9", 1024));
}

static void test_unprivileged_port_is_never_admitted(void **state UNUSED)
{
	assert_true(admits("192.0.2.1", "192.0.2.2", 1023));
	assert_false(admits("192.0.2.1", "192.0.2.2", 1024));
	assert_false(admits("127.0.0.1", "127.0.0.1", 1024));
}

int main(void)
{
#define TEST(function) cmocka_unit_test_setup(function, one_rail)
	const struct CMUnitTest tests[] = {
		TEST(test_rail_that_is_made_again_no_longer_serves_old_qps),
		TEST(test_the_deepest_loss_is_the_one_named),
		TEST(test_iwarp_is_named_when_there_is_nothing_else),
		TEST(test_pair_needs_one_family_and_one_link_layer),
		TEST(test_any_change_to_a_rail_changes_the_list),
		TEST(test_rail_admits_anyone_and_other_interfaces_their_own_subnet),
		TEST(test_allow_list_replaces_the_default_but_never_bars_this_host),
		TEST(test_unprivileged_port_is_never_admitted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
