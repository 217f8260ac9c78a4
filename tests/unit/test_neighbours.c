/* Tests which of the kernel's neighbours count as IPoIB ones. This file replaces the dump. */
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <netlink/attr.h>

#include "daemon/core/common/io.h"
#include "lib/doctor/facts/netlink_dump.h"
#include "tests/unit/support.h"

static const struct neighbour {
	const char *address;
	uint16_t state;
	int link_size;
} table[] = {
	{ "192.0.2.1", NUD_REACHABLE, 6 },    { "192.0.2.2", NUD_STALE, 20 },
	{ "192.0.2.3", NUD_FAILED, 0 },	      { "224.0.0.22", NUD_NOARP, 20 },
	{ "2001:db8::4", NUD_PERMANENT, 20 },
};

struct nl_msg *route_dump_request(int type, size_t header_size UNUSED)
{
	assert_int_equal(type, RTM_GETNEIGH);
	return NULL;
}

int netlink_dump(int protocol UNUSED, struct nl_msg *request UNUSED, dump_reader *reader,
		 void *context)
{
	static const uint8_t link[20];
	int action = NL_OK;

	for (size_t i = 0; action == NL_OK && i < ARRAY_SIZE(table); i++) {
		struct nl_msg *message = nlmsg_alloc_simple(RTM_NEWNEIGH, NLM_F_MULTI);
		struct address address = ip(table[i].address);
		int skipped = address_is_ipv4(&address) ? 12 : 0;
		struct ndmsg header = { .ndm_family = skipped ? AF_INET : AF_INET6,
					.ndm_state = table[i].state };

		nlmsg_append(message, &header, sizeof(header), NLMSG_ALIGNTO);
		nla_put(message, NDA_DST, sizeof(address) - skipped, address.bytes + skipped);
		if (table[i].link_size)
			nla_put(message, NDA_LLADDR, table[i].link_size, link);
		action = reader(message, context);
		nlmsg_free(message);
	}
	return 0;
}

static void test_only_valid_unicast_ipoib_entries_are_listed(void **state UNUSED)
{
	struct address found[ARRAY_SIZE(table)];

	assert_int_equal(io_ipoib_neighbours(NULL, found, ARRAY_SIZE(found)), 2);
	assert_string_equal(address_format(&found[0]).text, "192.0.2.2");
	assert_string_equal(address_format(&found[1]).text, "2001:db8::4");
}

static void test_list_ends_when_it_is_full(void **state UNUSED)
{
	struct address found;

	assert_int_equal(io_ipoib_neighbours(NULL, &found, 1), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_only_valid_unicast_ipoib_entries_are_listed),
		cmocka_unit_test(test_list_ends_when_it_is_full),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
