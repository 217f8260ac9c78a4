/* Tests rdmactl's filters, and the times that --since takes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli/filter.h"

/* 2026-03-29T10:00:00Z. Central Europe's clocks went forward that night. */
#define NOW_S 1774778400
#define HOUR 3600

static void test_since_takes_durations_dates_and_times_of_day(void **state UNUSED)
{
	static const struct {
		const char *text;
		int64_t ago_s;
	} times[] = {
		{ "90s", 90 },
		{ "-10min", 600 },
		{ "1.5 h", 5400 },
		{ "9999999h", NOW_S },
		{ "2d", 48 * HOUR },
		{ "1.5 days ago", 36 * HOUR },
		{ "1 hour ago", HOUR },
		{ "999999999d", NOW_S },
		{ "today", 11 * HOUR },
		{ "yesterday", 35 * HOUR },
		{ "2026-03-29 09:00:00 UTC", HOUR },
		{ "11:30", 1800 },
		{ "11:59:30", 30 },
		{ "13:00", 22 * HOUR },
		{ "2026-03-29", 11 * HOUR },
		{ "2026-03-29 11:00", HOUR },
		{ "2026-03-29T09:00:00Z", HOUR },
		{ "2026-03-29T04:00-05:00", HOUR },
		{ "1901-01-01", NOW_S },
	};
	int64_t since_us;

	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
	tzset();
	for (size_t i = 0; i < ARRAY_SIZE(times); i++)
		if (!since_parse(times[i].text, NOW_S * SECOND, &since_us) ||
		    since_us != (NOW_S - times[i].ago_s) * SECOND)
			fail_msg("%s", times[i].text);
	assert_true(since_parse("2026-03-29T10:00:00.012345Z", 0, &since_us));
	assert_int_equal(since_us, NOW_S * SECOND + 12345);
}

static void test_since_refuses_other_text(void **state UNUSED)
{
	static const char *const texts[] = { "",	"10",	      "soon",	     "10 parsecs",
					     "25:00",	"2026-13-01", "12:00 sharp", "d",
					     "1h agony" };
	int64_t since_us;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (since_parse(texts[i], NOW_S * SECOND, &since_us))
			fail_msg("%s", texts[i]);
}

static void test_filters_match_whole_names_and_addresses(void **state UNUSED)
{
	static const struct {
		struct filter filter;
		bool accepts;
	} cases[] = {
		{ { .process = "4242" }, true },
		{ { .process = "424" }, false },
		{ { .process = "all_reduce_perf" }, true },
		{ { .process = "all_reduce_perf_mpi" }, true },
		{ { .process = "all_reduce" }, false },
		{ { .peer = "GPU17" }, true },
		{ { .peer = "gpu17.example.org" }, true },
		{ { .peer = "gpu17.example.net" }, false },
		{ { .peer = "gpu1" }, false },
		{ { .peer = "192.0.2.17" }, true },
		{ { .peer = "192.0.2.1" }, false },
		{ { .peer = "192.0.2" }, false },
		{ { .peer = "2001:DB8:0::17" }, true },
		{ { .device = "mlx5_1" }, true },
		{ { .device = "mlx5_1:1" }, true },
		{ { .device = "mlx5_1/1" }, true },
		{ { .device = "mlx5_10:1" }, false },
		{ { .device = "mlx5_10" }, false },
		{ { .device = "mlx5_1", .peer = "gpu18" }, false },
		{ { .since = "", .since_us = NOW_S * SECOND }, true },
		{ { .since = "", .since_us = NOW_S * SECOND + 1 }, false },
	};
	json_object *conn = json_tokener_parse(
		"{'pid': 4242, 'process': 'all_reduce_perf', 'peer': '192.0.2.17', 'device': 'mlx5_1',"
		"'peer_name': 'gpu17.example.org', 'remote_address': '2001:db8::17',"
		"'closed_at': '2026-03-29T10:00:00.000000Z'}");

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (filter_accepts(&cases[i].filter, conn) != cases[i].accepts)
			fail_msg("case %zu", i);
	assert_false(filter_accepts(&(struct filter){ .peer = ".org" }, NULL));
	json_object_put(conn);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_since_takes_durations_dates_and_times_of_day),
		cmocka_unit_test(test_since_refuses_other_text),
		cmocka_unit_test(test_filters_match_whole_names_and_addresses),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
