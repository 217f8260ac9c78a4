/*
 * Tests how the port scan turns ports, GIDs and addresses into rails, on hardware that the lab does
 * not have. This file replaces getifaddrs(), ioctl() and the verbs that the scan calls, and answers
 * from `interfaces`, `interface_speed` and `adapter`.
 */
#include <errno.h>
#include <linux/ethtool.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>

#include "daemon/core/common/rails.h"
#include "daemon/io/rdma/port_scan.h"
#include "tests/unit/support.h"

#define ENTRIES_MAX 1200

static struct {
	struct ibv_device verbs;
	struct ibv_port_attr port;
	struct ibv_gid_entry gids[ENTRIES_MAX];
	size_t gid_count;
	int index, error;
	unsigned int port_queries;
} adapter;

static struct entry {
	struct ifaddrs node;
	struct sockaddr_storage address, mask, broadcast;
} interfaces[ENTRIES_MAX];

static size_t entry_count;
static uint32_t interface_speed = SPEED_UNKNOWN;
static const struct config no_exclusions;
static struct port_scan *port_scan;

int getifaddrs(struct ifaddrs **list)
{
	*list = &interfaces[0].node;
	return 0;
}

void freeifaddrs(struct ifaddrs *list UNUSED)
{
}

/* The scan's only ioctl asks for an interface's speed. */
int ioctl(int fd UNUSED, unsigned long request, ...)
{
	struct ethtool_cmd *command;
	va_list arguments;

	va_start(arguments, request);
	command = (void *)va_arg(arguments, struct ifreq *)->ifr_data;
	va_end(arguments);
	ethtool_cmd_speed_set(command, interface_speed);
	return 0;
}

int ibv_get_device_index(struct ibv_device *device UNUSED)
{
	return adapter.index;
}

#undef ibv_query_port
int ibv_query_port(struct ibv_context *context UNUSED, uint8_t port_num UNUSED,
		   struct _compat_ibv_port_attr *port_attr)
{
	adapter.port_queries++;
	memcpy(port_attr, &adapter.port, sizeof(adapter.port));
	return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context UNUSED, struct ibv_gid_entry *entries,
			     size_t max_entries, uint32_t flags UNUSED, size_t entry_size)
{
	if (adapter.error || max_entries < adapter.gid_count)
		return adapter.error ? adapter.error : -EINVAL;
	memcpy(entries, adapter.gids, adapter.gid_count * entry_size);
	return adapter.gid_count;
}

static struct entry *add_entry(const char *name)
{
	struct entry *entry = &interfaces[entry_count++];

	*entry = (struct entry){ .node = { .ifa_name = (char *)name,
					   .ifa_flags = IFF_UP | IFF_RUNNING,
					   .ifa_addr = (struct sockaddr *)&entry->address } };
	if (entry > interfaces)
		entry[-1].node.ifa_next = &entry->node;
	return entry;
}

/* With a GID, it is an IPoIB interface of the port that has that GID. */
static void add_interface(const char *name, int index, const char *gid)
{
	struct sockaddr_ll hardware = { .sll_family = AF_PACKET,
					.sll_ifindex = index,
					.sll_hatype = gid ? ARPHRD_INFINIBAND : ARPHRD_ETHER,
					.sll_halen = gid ? IPOIB_ADDRESS_SIZE : 6 };
	uint8_t *bytes = (uint8_t *)&add_entry(name)->address;
	struct address tail = ip(gid ? gid : "::");

	memcpy(bytes, &hardware, sizeof(hardware));
	memcpy(bytes + offsetof(struct sockaddr_ll, sll_addr) + IPOIB_ADDRESS_SIZE - sizeof(tail),
	       &tail, sizeof(tail));
}

static struct entry *add_address(const char *label, struct address address)
{
	struct address mask = ip(address_is_ipv4(&address) ? "255.255.252.0" : "ffff:ffff:ffff::");
	struct entry *entry = add_entry(label);

	address_to_socket(&address, 0, &entry->address);
	address_to_socket(&mask, 0, &entry->mask);
	entry->node.ifa_netmask = (struct sockaddr *)&entry->mask;
	return entry;
}

static void add_gid(uint32_t port, enum ibv_gid_type type, int interface, struct address gid)
{
	struct ibv_gid_entry *entry = &adapter.gids[adapter.gid_count];

	*entry = (struct ibv_gid_entry){ .gid_index = adapter.gid_count++,
					 .port_num = port,
					 .gid_type = type,
					 .ndev_ifindex = interface };
	memcpy(entry->gid.raw, gid.bytes, sizeof(gid.bytes));
}

/* An address of eth0, which is interface 2, with its GID on port 1. */
static struct entry *add_roce_address(struct address address)
{
	add_gid(1, IBV_GID_TYPE_ROCE_V2, 2, address);
	return add_address("eth0", address);
}

static int scan_device(uint8_t port_count)
{
	struct ibv_context context = { .device = &adapter.verbs };

	port_scan_free(port_scan);
	assert_int_equal(port_scan_begin(&no_exclusions, NULL, &port_scan), 0);
	return port_scan_add_device(port_scan, &context, "mlx5_0", port_count);
}

static const struct rail *rail_at(const char *text)
{
	struct address address = ip(text);
	const struct host_address *entry = inventory_find(&port_scan->inventory, &address);

	assert_non_null(entry);
	return &entry->rail;
}

static int roce_device(void **state UNUSED)
{
	memset(&adapter, 0, sizeof(adapter));
	adapter.port = (struct ibv_port_attr){ .state = IBV_PORT_ACTIVE,
					       .active_mtu = IBV_MTU_2048,
					       .link_layer = IBV_LINK_LAYER_ETHERNET };
	entry_count = 0;
	add_interface("eth0", 2, NULL);
	return 0;
}

static void test_roce_v2_is_preferred_in_either_order(void **state UNUSED)
{
	const struct rail *rail;

	add_gid(1, IBV_GID_TYPE_ROCE_V1, 2, ip("192.0.2.1"));
	add_roce_address(ip("192.0.2.1"));
	add_roce_address(ip("2001:db8::1"));
	add_gid(1, IBV_GID_TYPE_ROCE_V1, 2, ip("2001:db8::1"));
	assert_int_equal(scan_device(1), 0);
	rail = rail_at("192.0.2.1");
	assert_true(rail->gid_index == 1 && rail->prefix == 22 && rail->mtu == 2048 && rail->up &&
		    !rail->infiniband);
	assert_string_equal(rail->device, "mlx5_0");
	rail = rail_at("2001:db8::1");
	assert_true(rail->gid_index == 2 && rail->prefix == 48);
}

static void test_address_needs_a_gid_on_its_own_interface_and_must_route(void **state UNUSED)
{
	add_interface("eth0.100", 3, NULL);
	add_roce_address(ip("fe80::1"));
	add_address("eth0", ip("203.0.113.1"));
	add_address("eth0.100", ip("198.51.100.1"));
	add_gid(1, IBV_GID_TYPE_ROCE_V2, 2, ip("198.51.100.1"));
	add_address("eth0:1", ip("192.0.2.1"));
	add_gid(1, IBV_GID_TYPE_ROCE_V2, 2, ip("192.0.2.1"));
	assert_int_equal(scan_device(1), 0);
	assert_int_equal(port_scan->inventory.address_count, 1);
	assert_int_equal(rail_at("192.0.2.1")->gid_index, 2);
}

static void test_rail_is_down_with_its_port_or_its_carrier(void **state UNUSED)
{
	add_roce_address(ip("192.0.2.1"));
	add_roce_address(ip("192.0.2.2"))->node.ifa_flags = IFF_UP;
	scan_device(1);
	assert_true(rail_at("192.0.2.1")->up && !rail_at("192.0.2.2")->up);
	adapter.port.state = IBV_PORT_DOWN;
	scan_device(1);
	assert_false(rail_at("192.0.2.1")->up);
}

static void test_stamp_changes_with_the_gid_index_or_the_device(void **state UNUSED)
{
	uint64_t stamps[4];

	add_roce_address(ip("192.0.2.1"));
	for (int i = 0; i < 4; i++) {
		adapter.gids[0].gid_index = i == 2;
		adapter.index = i == 3;
		scan_device(1);
		stamps[i] = rail_at("192.0.2.1")->stamp;
	}
	assert_true(stamps[1] == stamps[0] && stamps[2] != stamps[0] && stamps[3] != stamps[0] &&
		    stamps[3] != stamps[2]);
}

static void test_ipoib_interface_finds_its_port_by_guid(void **state UNUSED)
{
	adapter.port.link_layer = IBV_LINK_LAYER_INFINIBAND;
	/* The subnet manager may have changed the prefix since the interface got its address. */
	add_gid(1, IBV_GID_TYPE_IB, 0, ip("fec0::2:c903:0:1"));
	add_gid(2, IBV_GID_TYPE_IB, 0, ip("fec0::2:c903:0:2"));
	add_interface("ib0", 3, "fe80::2:c903:0:2");
	add_interface("ib1", 4, "fe80::2:c903:0:1");
	add_interface("ib2", 5, "fe80::2:c903:0:9");
	add_address("ib0", ip("192.0.2.1"));
	add_address("ib1", ip("2001:db8::1"));
	add_address("ib2", ip("198.51.100.1"));
	add_address("eth0", ip("203.0.113.1"));
	assert_int_equal(scan_device(2), 0);
	assert_int_equal(port_scan->inventory.address_count, 2);
	assert_true(rail_at("192.0.2.1")->port == 2 && rail_at("192.0.2.1")->infiniband);
	assert_int_equal(rail_at("2001:db8::1")->port, 1);
}

static void test_ipoib_rail_has_its_ports_addresses_and_its_own_partition(void **state UNUSED)
{
	/* The kernel's ipv4_bcast_addr, with the P_Key 0x8005. */
	static const uint8_t group[IPOIB_ADDRESS_SIZE] = {
		0,    0xff, 0xff, 0xff,	       0xff, 0x12, 0x40,
		0x1b, 0x80, 0x05, [16] = 0xff, 0xff, 0xff, 0xff
	};
	struct address gid = ip("fec0::2:c903:0:1");
	const struct rail *rail;
	struct entry *link;

	adapter.port.link_layer = IBV_LINK_LAYER_INFINIBAND;
	adapter.port.lid = 12;
	adapter.port.lmc = 2;
	add_gid(1, IBV_GID_TYPE_IB, 0, gid);
	add_interface("ib0.8005", 3, "fe80::2:c903:0:1");
	link = &interfaces[entry_count - 1];
	link->broadcast = link->address;
	memcpy((uint8_t *)&link->broadcast + offsetof(struct sockaddr_ll, sll_addr), group,
	       sizeof(group));
	link->node.ifa_broadaddr = (struct sockaddr *)&link->broadcast;
	add_address("ib0.8005", ip("192.0.2.1"));
	assert_int_equal(scan_device(1), 0);
	rail = rail_at("192.0.2.1");
	assert_true(address_equal(&rail->gid, &gid) && rail->lid == 12 && rail->lmc == 2);
	assert_int_equal(rail->pkey, 0x8005);
}

static void test_iwarp_port_is_listed_and_has_no_rail(void **state UNUSED)
{
	add_roce_address(ip("192.0.2.1"));
	adapter.verbs.transport_type = IBV_TRANSPORT_IWARP;
	assert_int_equal(scan_device(1), 0);
	assert_true(port_scan->inventory.port_count == 1 &&
		    port_scan->inventory.address_count == 0);
	assert_int_equal(inventory_lack(&port_scan->inventory).reason, REASON_IWARP);
}

static void
test_every_address_and_port_is_listed_but_not_a_gid_that_no_qp_can_name(void **state UNUSED)
{
	struct ibv_context context = { .device = &adapter.verbs };
	struct address address = ip("2001:db8::");

	for (unsigned int count = 1; count <= 1100; count++) {
		address.bytes[14] = count >> 8;
		address.bytes[15] = count;
		if (count <= 300)
			add_roce_address(address);
		else
			add_address("eth0", address);
	}
	assert_int_equal(scan_device(1), 0);
	assert_int_equal(port_scan->inventory.subnet_count, 1100);
	assert_int_equal(port_scan->inventory.address_count, 256);
	assert_int_equal(port_scan->high_gids, 300 - 256);
	for (int device = 0; device < 2; device++)
		assert_int_equal(port_scan_add_device(port_scan, &context, "mlx5_1", 200), 0);
	assert_int_equal(port_scan->inventory.port_count, 401);
}

static void test_speed_is_that_of_all_lanes_and_unknown_while_down(void **state UNUSED)
{
	static const struct {
		uint8_t speed, width;
		uint32_t total;
	} links[] = { { 32, 1, 25000 },
		      { 16, 2, 56000 },
		      { 64, 16, 100000 },
		      { 128, 2, 400000 },
		      { 0, 2, 0 } };

	add_roce_address(ip("192.0.2.1"));
	for (size_t i = 0; i < 2 * ARRAY_SIZE(links); i++) {
		adapter.port.active_speed = links[i / 2].speed;
		adapter.port.active_width = links[i / 2].width;
		adapter.port.state = i % 2 ? IBV_PORT_DOWN : IBV_PORT_ACTIVE;
		scan_device(1);
		assert_int_equal(rail_at("192.0.2.1")->speed, i % 2 ? 0 : links[i / 2].total);
	}
	interface_speed = 800000; /* as a bond's */
	adapter.port.state = IBV_PORT_ACTIVE;
	scan_device(1);
	interface_speed = SPEED_UNKNOWN;
	assert_int_equal(rail_at("192.0.2.1")->speed, 800000);
}

static void
test_routine_scan_queries_only_the_ports_that_have_or_had_an_address(void **state UNUSED)
{
	struct ibv_context context = { .device = &adapter.verbs };
	struct port_scan *routine;

	add_roce_address(ip("192.0.2.1"));
	scan_device(255);
	assert_int_equal(adapter.port_queries, 255);
	adapter.gid_count = 0; /* port 1 goes down */
	add_interface("eth1", 3, NULL);
	add_address("eth1", ip("198.51.100.1"));
	add_gid(200, IBV_GID_TYPE_ROCE_V2, 3, ip("198.51.100.1"));
	assert_int_equal(port_scan_begin(&no_exclusions, NULL, &routine), 0);
	routine->earlier = &port_scan->inventory;
	assert_int_equal(port_scan_add_device(routine, &context, "mlx5_0", 255), 0);
	assert_int_equal(adapter.port_queries, 255 + 2);
	assert_true(routine->inventory.port_count == 255 && routine->inventory.address_count == 1 &&
		    routine->inventory.ports[254].number == 255);
	port_scan_free(routine);
}

static void test_scan_with_known_addresses_reads_only_ports_and_gids(void **state UNUSED)
{
	struct ibv_context context = { .device = &adapter.verbs };
	struct port_scan *first;

	add_roce_address(ip("192.0.2.1"));
	scan_device(1);
	first = port_scan;
	add_roce_address(ip("192.0.2.2"));
	adapter.gids[0].gid_index = 7;
	assert_int_equal(port_scan_begin(&no_exclusions, first->list, &port_scan), 0);
	port_scan_free(first);
	assert_int_equal(port_scan_add_device(port_scan, &context, "mlx5_0", 1), 0);
	assert_true(port_scan->inventory.address_count == 1 &&
		    rail_at("192.0.2.1")->gid_index == 7);
}

static void test_dying_device_has_no_rails_but_our_own_shortage_is_an_error(void **state UNUSED)
{
	add_roce_address(ip("192.0.2.1"));
	adapter.error = -EIO;
	assert_true(scan_device(1) == 0 && port_scan->inventory.address_count == 0);
	adapter.error = -EMFILE;
	assert_int_equal(scan_device(1), -EMFILE);
}

int main(void)
{
#define TEST(function) cmocka_unit_test_setup(function, roce_device)
	const struct CMUnitTest tests[] = {
		TEST(test_roce_v2_is_preferred_in_either_order),
		TEST(test_address_needs_a_gid_on_its_own_interface_and_must_route),
		TEST(test_rail_is_down_with_its_port_or_its_carrier),
		TEST(test_stamp_changes_with_the_gid_index_or_the_device),
		TEST(test_ipoib_interface_finds_its_port_by_guid),
		TEST(test_ipoib_rail_has_its_ports_addresses_and_its_own_partition),
		TEST(test_iwarp_port_is_listed_and_has_no_rail),
		TEST(test_every_address_and_port_is_listed_but_not_a_gid_that_no_qp_can_name),
		TEST(test_speed_is_that_of_all_lanes_and_unknown_while_down),
		TEST(test_routine_scan_queries_only_the_ports_that_have_or_had_an_address),
		TEST(test_scan_with_known_addresses_reads_only_ports_and_gids),
		TEST(test_dying_device_has_no_rails_but_our_own_shortage_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
