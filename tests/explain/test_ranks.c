/* Tests how the logs of many ranks are put in order, and what their first failures share. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/explain/support.h"

#define NCCL(time, host, peer, device)                                                             \
	time host ":7:9 [0] NCCL WARN NET/IB: Got completion from peer " peer                      \
		  "<4021> with status=12 opcode=0 len=0 vendor err 129 (Recv) hca " device "\n"
#define AT(seconds) "[2025-03-03 10:00:" seconds "] "
#define HOSTS 1000

static void assert_shared(const struct report *report, const char *expected)
{
	const struct shared *shared = &report->shared;
	char found[SUMMARY_MAX];

	snprintf(found, sizeof(found), "%zu %s/%s/%s", shared->failures, shared->host,
		 shared->other_host, shared->device);
	assert_string_equal(found, expected);
}

static void assert_printed(const struct report *report, bool json, const char *expected)
{
	char *text = render(report, json);

	if (!strstr(text, expected))
		fail_msg("no \"%s\" in: %s", expected, text);
	free(text);
}

/* Local time is two hours east of UTC. */
static void test_timestamps_of_any_two_formats_are_compared(void **state)
{
	static const char *const in_order[] = {
		"2024-12-31T23:59:58+02:00",
		"Dec 31 23:59:59 n1 kernel:",
		"Jan  1 00:00:01 n1 app[7]:",
		"E0101 00:00:02.000001    71 a.cc:1]",
		"[rank3]:[E101 00:00:02.000002000 a.cc:1]",
		"E20250101 00:00:03.5 71 a.cc:1]",
		"[1735682404.000001] [n1:71:0]",
		"libfabric:71:1735682405::verbs:",
		"2024-12-31T22:00:06.1Z",
		"2025-01-01 00:00:06,200",
		"[Wed Jan  1 00:00:07 2025]",
		"ERROR 01-01 00:00:08",
		"2024-12-31T15:00:09-0700",
		"2025/01/01 00:00:10",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(in_order); i++) {
		for (size_t j = i + 1; j < ARRAY_SIZE(in_order); j++) {
			char early[128], late[128];
			struct report report;

			snprintf(early, sizeof(early), "%s wc status 10\n", in_order[i]);
			snprintf(late, sizeof(late), "%s wc status 12\n", in_order[j]);
			SCAN_FILES(&report, late, early);
			if (report.errors[0].codes[0].value != 10)
				fail_msg("%s is not before %s", in_order[i], in_order[j]);
		}
	}
}

static void test_the_time_of_a_json_record_may_follow_its_message(void **state)
{
	struct report report;

	(void)state;
	scan_text(&report, "{\"log\":\"wc status 12\\n\",\"time\":\"2025-03-03T10:00:02Z\"}\n"
			   "{\"log\":\"wc status 10\\n\",\"time\":\"2025-03-03T10:00:01Z\"}\n");
	assert_int_equal(report.errors[0].error.context.location.line, 2);
}

static void test_seconds_since_boot_are_not_compared(void **state)
{
	struct report report;

	(void)state;
	SCAN_FILES(&report, "[ 900.000001] wc status 12\n", "[ 5.000001] wc status 10\n");
	assert_int_equal(report.errors[0].codes[0].value, 12);
	assert_printed(&report, false, "in the order of the input");
}

static void test_hosts_and_peers_are_read_from_each_tool(void **state)
{
	static const char *const cases[][3] = {
		{ "gpu-1.lab", "192.0.2.2", NCCL("[rank0]: ", "gpu-1.lab", "192.0.2.2", "mlx5_0") },
		{ "n1", "2001:db8::2", NCCL(AT("00"), "n1", "2001:db8::2", "mlx5_0") },
		{ "n1", "", "[1735682404.000001] [n1:71   :0] UCX ERROR wc status 12" },
		{ "n1", "", "n1:rank3.app: Unable to create UD QP on irdma1" },
		{ "n1", "n2",
		  "[[9,1],0] from n1 to: n2 error polling LP CQ with status number 12 for wr_id" },
		{ "n1", "n2",
		  "The InfiniBand retry count between two MPI processes\n\n  Local host: n1\n  Peer host: n2\n" },
		{ "n1", "192.0.2.2",
		  "Mar  3 10:00:00 n1 kernel: LNet: Timed out tx for 192.0.2.2@o2ib" },
		{ "", "n2", "IBSocket RDMA://n2/mlx5_2:1/4021 accept timeout" },
		{ "", "192.0.2.4",
		  "local_nic: mlx5_1, peer_nic: 192.0.2.4:16388@mlx5_0): local protection error" },
		{ "", "", "transport/net_ib.cc:839 [rank0] wc status 12" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct report report;

		scan_text(&report, cases[i][2]);
		assert_int_equal(report.error_count, 1);
		assert_string_equal(report.errors[0].error.context.origin.host, cases[i][0]);
		assert_string_equal(report.errors[0].error.context.origin.peer, cases[i][1]);
	}
}

static void test_the_peer_of_the_first_failures_is_named_and_later_ones_are_ignored(void **state)
{
	struct report report;

	(void)state;
	SCAN_FILES(&report, NCCL(AT("40"), "n1", "192.0.2.2", "mlx5_0"),
		   NCCL(AT("02"), "n2", "192.0.2.4", "mlx5_0"),
		   NCCL(AT("01"), "n3", "192.0.2.4", "mlx5_1"),
		   "n4:7:7 [0] NCCL INFO Bootstrap : Using eth0:192.0.2.4<0>\n" NCCL(
			   AT("03"), "n4", "192.0.2.1", "mlx5_5"));
	assert_shared(&report, "3 n4//mlx5_5");
	assert_printed(&report, false, "First error at 2.log:1, on mlx5_1 (reported 4 times)");
	assert_printed(&report, false,
		       "  2025-03-03 10:00:01  2.log:1, host n3, on mlx5_1, peer n4\n");
	assert_printed(&report, false, "The first 3 failures involve n4 (mlx5_5).");
	assert_printed(&report, true,
		       "\"shared\":{\"host\":\"n4\",\"other_host\":null,\"device\":\"mlx5_5\","
		       "\"failures\":3,\"by_time\":true}");
}

static void test_only_what_the_logs_support_is_shared(void **state)
{
	static const char *const cases[][2] = {
		{ "2 n1/n2/mlx5_0",
		  NCCL(AT("01"), "n1", "n2", "mlx5_0") NCCL(AT("02"), "n2.lab", "n1", "mlx5_1") },
		{ "2 //mlx5_3",
		  NCCL(AT("01"), "n1", "n2", "mlx5_3") NCCL(AT("02"), "n3", "n4", "mlx5_3") },
		{ "0 //",
		  NCCL(AT("01"), "n1", "n2", "mlx5_0") NCCL(AT("02"), "n10", "n20", "mlx5_1") },
		/* All fail in the same second. */
		{ "0 //",
		  NCCL(AT("01.1"), "n1", "n2", "mlx5_0") NCCL(AT("01.2"), "n1", "n3", "mlx5_1")
			  NCCL(AT("01.3"), "n4", "n5", "mlx5_2") },
		/* Whole seconds that differ by one may be a moment apart. */
		{ "0 //", NCCL(AT("01"), "n1", "n2", "mlx5_0") NCCL(AT("01"), "n3", "n2", "mlx5_1")
				  NCCL(AT("02"), "n4", "n5", "mlx5_2") },
		{ "2 n2//",
		  NCCL(AT("01"), "n1", "n2", "mlx5_0") NCCL(AT("01"), "n3", "n2", "mlx5_1")
			  NCCL(AT("03"), "n4", "n5", "mlx5_2") },
		{ "2 n2//",
		  NCCL(AT("01.0"), "n1", "n2", "mlx5_0") NCCL(AT("01.0"), "n3", "n2", "mlx5_1")
			  NCCL(AT("02.0"), "n4", "n5", "mlx5_2") },
		/* Without times, n1 is first only because its log is. */
		{ "0 //", NCCL("", "n1", "n2", "mlx5_0") NCCL("", "n1", "n3", "mlx5_1")
				  NCCL("", "n4", "n5", "mlx5_2") },
		{ "2 n2//", NCCL("", "n1", "n2", "mlx5_0") NCCL("", "n3", "n2", "mlx5_1") },
		/* One host's log always shares that host. */
		{ "0 //",
		  NCCL(AT("01"), "n1", "n2", "mlx5_0") NCCL(AT("02"), "n1", "n3", "mlx5_0") },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct report report;

		scan_text(&report, cases[i][1]);
		assert_shared(&report, cases[i][0]);
	}
}

static void test_the_ranks_of_one_host_are_one_witness(void **state)
{
	struct report report;

	(void)state;
	SCAN_FILES(&report, NCCL(AT("01"), "n1", "n2", "mlx5_0"),
		   NCCL(AT("01"), "n1", "n2", "mlx5_0"), NCCL(AT("30"), "n3", "n4", "mlx5_1"));
	assert_shared(&report, "0 //");
	SCAN_FILES(&report, NCCL(AT("01"), "n1", "n2", "mlx5_0"),
		   NCCL(AT("01"), "n1", "n3", "mlx5_0"));
	assert_shared(&report, "0 //");
	SCAN_FILES(&report, NCCL(AT("01"), "n1", "n2", "mlx5_0"),
		   NCCL(AT("01"), "n1", "n3", "mlx5_0"), NCCL(AT("30"), "n3", "n4", "mlx5_1"));
	assert_shared(&report, "2 n1//mlx5_0");
}

static void test_a_crash_in_another_log_counts_only_if_it_came_just_before(void **state)
{
	static const char *const cases[][2] = {
		{ "peer_gone", AT("10") "Segmentation fault\n" },
		{ "wrong_gid", AT("30") "Segmentation fault\n" },
		{ "wrong_gid", "[2025-03-02 10:00:10] Segmentation fault\n" },
		{ "peer_gone", "Segmentation fault\n" },
	};

	(void)state;
	for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		const char *logs[2];
		struct report report;

		logs[i % 2] = cases[i / 2][1];
		logs[!(i % 2)] = NCCL(AT("20"), "n1", "n2", "mlx5_0");
		scan_files(&report, logs, 2);
		assert_string_equal(cause_id(report.ranking.causes[0].id), cases[i / 2][0]);
	}
}

/* A few hosts lose the bad one. Later all the others fail, with more statuses than are listed. */
static void test_the_bad_host_is_found_among_a_thousand_logs_in_any_order(void **state)
{
	static char texts[HOSTS][320];
	const char *logs[HOSTS];

	(void)state;
	for (uint64_t run = 1, seed = 1; run <= 5; run++) {
		uint32_t bad = random_below(&seed, HOSTS), first = (bad + 1) % HOSTS;
		char expected[SUMMARY_MAX];
		struct report report;
		uint64_t count;

		for (uint32_t i = 0; i < HOSTS; i++) {
			uint32_t turn = (i + HOSTS - first) % HOSTS,
				 place = random_below(&seed, i + 1);
			uint32_t peer = turn < 4 ? bad : (i + HOSTS - 1) % HOSTS;

			snprintf(
				texts[i], sizeof(texts[i]),
				"n%u:7:7 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE; OOB eth0:10.0.%u.%u<0>\n"
				"[%u.0] n%u:7:9 [0] Got completion from peer 10.0.%u.%u<1> with status=%u opcode=0\n",
				i, i / 256, i % 256, 1735682404 + turn, i, peer / 256, peer % 256,
				turn < 4 ? 12 : 6 + random_below(&seed, 16));
			logs[i] = texts[i];
			logs[i] = logs[place];
			logs[place] = texts[i];
		}
		scan_files(&report, logs, HOSTS);
		snprintf(expected, sizeof(expected), "4 n%u//", bad);
		assert_shared(&report, expected);
		snprintf(expected, sizeof(expected), "n%u", first);
		assert_string_equal(report.errors[0].error.context.origin.host, expected);
		count = report.unlisted_errors;
		for (size_t i = 0; i < report.error_count; i++)
			count += report.errors[i].error.count;
		assert_int_equal(count, HOSTS);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_timestamps_of_any_two_formats_are_compared),
		cmocka_unit_test(test_the_time_of_a_json_record_may_follow_its_message),
		cmocka_unit_test(test_seconds_since_boot_are_not_compared),
		cmocka_unit_test(test_hosts_and_peers_are_read_from_each_tool),
		cmocka_unit_test(
			test_the_peer_of_the_first_failures_is_named_and_later_ones_are_ignored),
		cmocka_unit_test(test_only_what_the_logs_support_is_shared),
		cmocka_unit_test(test_the_ranks_of_one_host_are_one_witness),
		cmocka_unit_test(test_a_crash_in_another_log_counts_only_if_it_came_just_before),
		cmocka_unit_test(test_the_bad_host_is_found_among_a_thousand_logs_in_any_order),
	};

	setenv("TZ", "<+02>-2", 1);
	tzset();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
