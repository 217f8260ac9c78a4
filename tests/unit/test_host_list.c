/* Tests the expansion of lists of hosts, their files, and their compression into ranges. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/host_list.h"
#include "tests/unit/support.h"

static void assert_expands(const char *text, const char *wanted)
{
	struct host_list list = { 0 };
	struct host_list_error error;
	char joined[512] = "";

	if (host_list_parse(&list, text, &error))
		fail_msg("%s: %s", text, error.text);
	for (size_t i = 0; i < list.count; i++)
		TEXT_APPEND(joined, "%s%s", i ? " " : "", list.names[i]);
	assert_string_equal(joined, wanted);
	host_list_clear(&list);
}

static void assert_refused(const char *text, const char *reason)
{
	struct host_list list = { 0 };
	struct host_list_error error;

	assert_int_equal(host_list_add(&list, "kept", &error), 0);
	assert_true(host_list_parse(&list, text, &error) < 0);
	if (!strstr(error.text, reason))
		fail_msg("%s: %s", text, error.text);
	assert_int_equal(list.count, 1);
	host_list_clear(&list);
}

/* Returns "@FILE" for a file with these bytes. It lasts until the next call. */
static const char *file_with(const char *bytes, size_t size)
{
	static char word[32];
	static int fd = -1;

	close(fd);
	fd = memfd_create("hosts", 0);
	assert_int_equal(write(fd, bytes, size), size);
	snprintf(word, sizeof(word), "@/proc/self/fd/%d", fd);
	return word;
}

#define FILE_WITH(text) file_with(text, sizeof(text) - 1)

static void test_names_and_ranges_expand_in_order(void **state UNUSED)
{
	assert_expands(" ", "");
	assert_expands("b,a, 192.0.2.1  2001:db8::1,", "b a 192.0.2.1 2001:db8::1");
	assert_expands("gpu[008-011,7],login", "gpu008 gpu009 gpu010 gpu011 gpu7 login");
	assert_expands("n[9-10]-ib", "n9-ib n10-ib");
	assert_expands("r[1-2]n[01,03]", "r1n01 r1n03 r2n01 r2n03");
	assert_expands("Gpu1,gpu[1-2],GPU2", "Gpu1 gpu2");
}

static void test_a_bad_list_is_explained_and_adds_nothing(void **state UNUSED)
{
	static const char *const ranges[] = { "a[]",	"a[1,]",   "a[3-1]",	    "a[1-]",
					      "a[x-z]", "a[1, 2]", "a[1234567890]", "a[[1]]" };
	char name[HOST_LIST_NAME_SIZE + 4] = "";

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		assert_refused(ranges[i], "has a bad range");
	assert_refused("good,a[1-2", "\"a[1-2\" has a [ with no ]");
	assert_refused("a1]", "not a host name");
	assert_refused("--json", "not a host name");
	assert_refused("a\033[1]", "\"a?1\" is not a host name");
	assert_refused("a[0-999999999]", "more than 16384 hosts");
	assert_refused("a[1,1,1,1,1,1,1,1][1,1,1,1,1,1,1,1][1,1,1,1,1,1,1,1][0-9999]", "repeat");
	memset(name, 'a', HOST_LIST_NAME_SIZE - 1);
	assert_expands(name, name);
	TEXT_APPEND(name, "[1]");
	assert_refused(name, "longer than 255 bytes");
}

static void test_files_are_read_as_people_save_them(void **state UNUSED)
{
	assert_expands(
		FILE_WITH("\xef\xbb\xbf# rack 1\r\na[1-2]  # new\r\n\r\nb slots=8\r\nb\r\nc"),
		"a1 a2 b c");
	assert_expands(FILE_WITH("a:8\n192.0.2.7:16\n2001:db8::8\n::1\n"),
		       "a 192.0.2.7 2001:db8::8 ::1");
	assert_expands(FILE_WITH("a # old\rb\r"), "a b");
	assert_refused(FILE_WITH("a\r\n\r\nb;c\r\n"),
		       "\"b;c\" is not a host name or an address, on line 3");
	assert_refused(FILE_WITH("@other\n"), "not a host name");
	assert_refused(FILE_WITH("# nothing\n"), "names no host");
	assert_refused(FILE_WITH("\xff\xfen\0\n\0"), "UTF-16");
	assert_refused("@/", "cannot read /: Is a directory");
	assert_refused("@/dev/zero", "larger than 4 MiB");
}

static void assert_formats(const char *text, size_t size, const char *wanted)
{
	struct host_list list = { 0 };
	struct host_list_error error;
	char formatted[128];

	assert_int_equal(host_list_parse(&list, text, &error), 0);
	host_names_format(formatted, size, list.names, list.count);
	assert_string_equal(formatted, wanted);
	host_list_clear(&list);
}

static void test_names_are_compressed_into_ranges(void **state UNUSED)
{
	assert_formats("g01,g02,g03,g07,login,n9-ib,n10-ib,x1", 128,
		       "g[01-03,07],login,n[9-10]-ib,x1");
	assert_formats("gpu[1-5,7,9,11,13,15]", 46, "gpu[1-5,7,9] and 3 more");
	assert_formats("alpha,beta", 32, "2 hosts");
}

static void test_compressed_names_expand_to_the_same_list(void **state UNUSED)
{
	for (uint64_t seed = 1; seed <= 200; seed++) {
		struct host_list list = { 0 }, again = { 0 };
		struct host_list_error error;
		char text[4096];

		random_seed(seed);
		for (unsigned int i = 0, number = 0, width = 1, kind = 0; i < 150; i++) {
			number += 1 + !random_below(3);
			width = random_below(20) ? width : 1 + random_below(3);
			kind = random_below(40) ? kind : random_below(4);
			snprintf(text, sizeof(text), "%s%0*u%s", kind & 1 ? "r2n" : "", width,
				 number, kind & 2 ? ".ib" : "");
			assert_int_equal(host_list_add(&list, text, &error), 0);
		}
		host_names_format(text, sizeof(text), list.names, list.count);
		assert_int_equal(host_list_parse(&again, text, &error), 0);
		assert_int_equal(again.count, list.count);
		for (size_t i = 0; i < list.count; i++)
			assert_string_equal(again.names[i], list.names[i]);
		host_list_clear(&list);
		host_list_clear(&again);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_names_and_ranges_expand_in_order),
		cmocka_unit_test(test_a_bad_list_is_explained_and_adds_nothing),
		cmocka_unit_test(test_files_are_read_as_people_save_them),
		cmocka_unit_test(test_names_are_compressed_into_ranges),
		cmocka_unit_test(test_compressed_names_expand_to_the_same_list),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
