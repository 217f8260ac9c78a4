/* Tests IP addresses: parsing and printing, subnets, and conversion to socket addresses. */
#include <arpa/inet.h>

#include "tests/unit/support.h"

static void test_text_comes_back_in_its_usual_form(void **state UNUSED)
{
	static const char *const cases[][2] = {
		{ "192.0.2.1", "192.0.2.1" },
		{ "::ffff:192.0.2.1", "192.0.2.1" },
		{ "2001:DB8:0:0::1", "2001:db8::1" },
		{ "[2001:db8::1]", "2001:db8::1" },
		{ "[0000:0000:0000:0000:0000:ffff:198.151.100.200]", "198.151.100.200" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct address address = ip(cases[i][0]);

		assert_string_equal(address_format(&address).text, cases[i][1]);
	}
}

static void test_other_text_is_refused_and_changes_nothing(void **state UNUSED)
{
	static const char *const cases[] = {
		"",
		"[]",
		"[",
		"host-a",
		"192.0.2",
		"192.0.2.256",
		"192.0.2.1:7000",
		" 192.0.2.1",
		"[::1",
		"[::1]:7000",
		"1::2::3",
		"[00000:0000:0000:0000:0000:ffff:198.151.100.200]",
	};
	const struct address before = ip("2001:db8::9");

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct address address = before;

		if (address_parse(&address, cases[i]) || !address_equal(&address, &before))
			fail_msg("\"%s\"", cases[i]);
	}
}

static void test_kinds(void **state UNUSED)
{
	static const struct {
		const char *text;
		bool set, ipv4, loopback, link_local;
	} cases[] = {
		{ "::", .set = false },
		{ "192.0.2.1", .set = true, .ipv4 = true },
		{ "127.8.9.1", .set = true, .ipv4 = true, .loopback = true },
		{ "::1", .set = true, .loopback = true },
		{ "2001:db8::7f00:1", .set = true },
		{ "fe80::1", .set = true, .link_local = true },
		{ "febf::1", .set = true, .link_local = true },
		{ "fec0::1", .set = true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct address address = ip(cases[i].text);

		if (address_is_set(&address) != cases[i].set ||
		    address_is_ipv4(&address) != cases[i].ipv4 ||
		    address_is_loopback(&address) != cases[i].loopback ||
		    address_is_link_local(&address) != cases[i].link_local)
			fail_msg("%s", cases[i].text);
	}
}

static void check_every_bit_and_prefix(const char *text, unsigned int width)
{
	const struct address subnet = ip(text);

	for (unsigned int bit = 0; bit < width; bit++) {
		unsigned int place = 128 - width + bit;
		struct address flipped = subnet;

		flipped.bytes[place / 8] ^= 0x80 >> place % 8;
		for (unsigned int prefix = 0; prefix <= width; prefix++)
			assert_int_equal(address_in_subnet(&flipped, &subnet, prefix),
					 prefix <= bit);
	}
	assert_true(address_in_subnet(&subnet, &subnet, width));
	assert_false(address_in_subnet(&subnet, &subnet, width + 1));
}

static void test_subnet_looks_at_just_the_prefix_and_the_family(void **state UNUSED)
{
	const struct address v4 = ip("192.0.2.1"), v6 = ip("2001:db8::1");

	check_every_bit_and_prefix("198.51.100.77", 32);
	check_every_bit_and_prefix("2001:db8:1234::5678", 128);
	assert_false(address_in_subnet(&v4, &v6, 0));
	assert_false(address_in_subnet(&v6, &v4, 0));
}

static void test_socket_addresses_keep_the_family_and_port(void **state UNUSED)
{
	const struct address v4 = ip("192.0.2.1"), v6 = ip("2001:db8::1");
	union {
		struct sockaddr_storage storage;
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} socket;
	struct address back;

	assert_int_equal(address_to_socket(&v4, 918, &socket.storage), sizeof(socket.v4));
	assert_true(socket.v4.sin_port == htons(918) &&
		    socket.v4.sin_addr.s_addr == htonl(0xc0000201));
	assert_true(address_from_socket(&back, &socket.any) && address_equal(&back, &v4));

	assert_int_equal(address_to_socket(&v6, 918, &socket.storage), sizeof(socket.v6));
	assert_int_equal(socket.v6.sin6_port, htons(918));
	assert_true(address_from_socket(&back, &socket.any) && address_equal(&back, &v6));

	address_wildcard(AF_INET, 918, &socket.storage);
	assert_true(socket.v4.sin_family == AF_INET && socket.v4.sin_addr.s_addr == INADDR_ANY);
	socket.any.sa_family = AF_UNIX;
	assert_false(address_from_socket(&back, &socket.any));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_text_comes_back_in_its_usual_form),
		cmocka_unit_test(test_other_text_is_refused_and_changes_nothing),
		cmocka_unit_test(test_kinds),
		cmocka_unit_test(test_subnet_looks_at_just_the_prefix_and_the_family),
		cmocka_unit_test(test_socket_addresses_keep_the_family_and_port),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
