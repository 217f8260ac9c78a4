/* Tests how clues order the causes, and what explain says about vendor errors. */
#include <stdlib.h>
#include <string.h>

#include "tests/explain/support.h"

#define TIMEOUT "Failed status 12: wr_id 0 syndrom 0x81\n"

static const char *top_cause(const char *log)
{
	struct report report;

	scan_text(&report, log);
	assert_true(report.ranking.count > 0);
	return cause_id(report.ranking.causes[0].id);
}

static void check_top_causes(const char *const cases[][2], size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(top_cause(cases[i][1]), cases[i][0]) != 0)
			fail_msg("%s, not %s, for: %s", top_cause(cases[i][1]), cases[i][0],
				 cases[i][1]);
}

static bool lists(const char *log, enum cause cause)
{
	struct report report;

	scan_text(&report, log);
	for (size_t i = 0; i < report.ranking.count; i++)
		if (report.ranking.causes[i].id == cause)
			return true;
	return false;
}

static void test_clues_move_their_cause_to_the_top(void **state)
{
	static const char *const cases[][2] = {
		{ "wrong_gid", TIMEOUT },
		{ "wrong_device", "Link type : IB\n" TIMEOUT },
		{ "wrong_device",
		  "status=12 opcode=0 vendor err 129 localGid ::ffff:192.0.2.1 remoteGids::ffff:198.51.100.2" },
		{ "mtu_mismatch", "Mtu : 4096[B]\nMtu : 1024[B]\n" TIMEOUT },
		{ "wrong_gid", "Mtu : 1024[B]\nMtu : 1024[B]\n" TIMEOUT },
		{ "wrong_device", "NET/IB : Using [0]mlx5_0:1/IB\n" TIMEOUT },
		{ "wrong_device", "on mlx5_0:1/IB (synd 0x15 vend 0x81 hw_synd 0/0)" },
		{ "packet_loss", TIMEOUT "scnt=9128, ccnt=9000\n" },
		{ "peer_gone", "rank 3: Segmentation fault\n" TIMEOUT },
		{ "link_down", "mlx5_core 0000:3b:00.0 ens1: Link down\n" TIMEOUT },
		{ "link_flapping", "mlx5_core ens1: Link down\nmlx5_core ens1: Link up\n" TIMEOUT },
		{ "link_flapping",
		  "Got async event : port error\nGot async event : port active\n" },
		{ "wrong_gid", "mlx5_core ens1: Link up\n" TIMEOUT },
		{ "unknown", "wc status 4" },
		{ "pci_acs_or_iommu",
		  "DMAR: [DMA Read] Request device [3b:00.0] fault addr 0\nwc status 4" },
		{ "memlock",
		  "libibverbs: Warning: RLIMIT_MEMLOCK is 65536 bytes.\nCouldn't create CQ" },
		{ "no_gid",
		  " GID: 00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00\nFailed to modify QP 9 to RTR" },
		{ "no_listener", "cma event RDMA_CM_EVENT_REJECTED, error 8" },
		{ "rdma_filtered", "cma event RDMA_CM_EVENT_UNREACHABLE, error -110" },
		{ "receiver_not_ready", "RNR retry counter exceeded" },
		{ "unknown", "IBV_WC_TM_ERR" },
		{ "first_error_missing", "WR flushed" },
	};

	(void)state;
	check_top_causes(cases, ARRAY_SIZE(cases));
}

static void test_each_clue_is_cited_with_its_line(void **state)
{
	static const char *const cases[][2] = {
		{ "link-local",
		  " GID: 254:128:00:00:00:00:00:00:80:84:00:255:254:00:00:01\n" TIMEOUT },
		{ "link-local",
		  "local address: LID 0x0000, QPN 0x11, PSN 0x2a, GID fe80::1\n" TIMEOUT },
		{ "link-local",
		  "with status=12 opcode=0 len=0 localGid fe80::1 remoteGids fe80::2" },
		{ "is empty",
		  "local address: LID 0x0000, QPN 0x11, PSN 0x2a, GID ::\nFailed to modify QP to RTR" },
		{ "is empty",
		  "ibv_modify_qp failed with 61, local GID index 3, local GID ::, remote" },
		{ "table changed", "NET/IB : mlx5_0:1 GID table changed\n" TIMEOUT },
		{ "GPUDirect", "via NET/IB/0/GDRDMA\nwc status 4 vendor_err 81" },
		{ "not found", "NET/IB : No device found.\nNo IB devices found" },
		{ "never have worked", "scnt=128, ccnt=0\n" TIMEOUT },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct ranked_cause *top;
		struct report report;
		bool cited = false;

		scan_text(&report, cases[i][1]);
		top = &report.ranking.causes[0];
		for (size_t j = 0; j < top->evidence_count; j++)
			cited |= strstr(top->evidence[j].text, cases[i][0]) &&
				 top->evidence[j].location.line == 1;
		if (!cited)
			fail_msg("no \"%s\" for: %s", cases[i][0], cases[i][1]);
	}
}

static void test_a_crash_after_the_error_is_not_its_cause(void **state)
{
	(void)state;
	assert_string_equal(top_cause(TIMEOUT "rank 3: Segmentation fault\n"), "wrong_gid");
}

static void test_a_crash_long_before_the_error_is_not_its_cause(void **state)
{
	char log[4096], *end = stpcpy(log, "editor: Segmentation fault");

	(void)state;
	memset(end, '\n', 2000);
	memcpy(end + 2000, TIMEOUT, sizeof(TIMEOUT));
	assert_string_equal(top_cause(log), "wrong_gid");
}

static void test_the_link_layer_rules_causes_out(void **state)
{
	(void)state;
	assert_true(lists(TIMEOUT, CAUSE_PKEY_MISMATCH) && lists(TIMEOUT, CAUSE_ARP_FLUX));
	assert_false(lists("Link type : Ethernet\n" TIMEOUT, CAUSE_PKEY_MISMATCH));
	assert_false(lists("Link type : IB\n" TIMEOUT, CAUSE_ARP_FLUX));
	assert_true(lists("Link type : IB\nLink type : Ethernet\n" TIMEOUT, CAUSE_ARP_FLUX));
}

#define RUN(device, mtu) " Dual-port : OFF\tDevice : " device "\n Mtu : " mtu "[B]\n"
#define RESULTS " #bytes #iterations BW peak[MB/sec]\n 65536 1000 11.20 11.10 0.000177\n"
#define IBSTAT(device, state)                                                                      \
	"CA '" device "'\n\tPort 1:\n\t\tState: " state "\n\t\tPhysical state: x\n"
#define DEVINFO(device, mtu) "hca_id:\t" device "\n\tactive_mtu:\t" mtu " (5)\n"
#define ON_MLX5_0 "n1:7:9 [0] NCCL WARN NET/IB: Got completion with status=12 opcode=0 hca mlx5_0\n"
#define PORT_ERROR(host, device) host ":7:9 [0] mlx5_core " device ": Link down\n"

static void test_a_clue_counts_only_for_its_own_device_and_run(void **state)
{
	static const char *const cases[][2] = {
		{ "mtu_mismatch", RUN("mlx5_1", "4096") RUN("mlx5_0", "1024") TIMEOUT },
		{ "mtu_mismatch", RUN("mlx5_0", "1024") TIMEOUT RUN("mlx5_1", "4096") },
		{ "wrong_gid", RUN("mlx5_0", "4096") RESULTS RUN("mlx5_0", "1024") TIMEOUT },
		{ "wrong_gid", RUN("mlx5_0", "1024") TIMEOUT RUN("mlx5_0", "4096") RESULTS },
		{ "wrong_gid",
		  RUN("mlx5_0", "4096") RUN("mlx5_0", "1024") RUN("mlx5_0", "1024") TIMEOUT },
		{ "wrong_gid", RUN("mlx5_0", "1024") "Link type : IB\n" RESULTS ON_MLX5_0 },
		{ "wrong_gid", DEVINFO("mlx5_0", "4096") DEVINFO("mlx5_1", "1024") TIMEOUT },
		{ "mtu_mismatch", DEVINFO("mlx5_0", "4096") DEVINFO("mlx5_0", "1024") TIMEOUT },
		{ "wrong_gid", DEVINFO("mlx5_1", "4096") DEVINFO("mlx5_1", "1024") ON_MLX5_0 },
		{ "link_down", ON_MLX5_0 IBSTAT("mlx5_0", "Down") IBSTAT("mlx5_1", "Active") },
		{ "link_down", TIMEOUT IBSTAT("lab0", "Initializing") },
		{ "wrong_gid", ON_MLX5_0 IBSTAT("mlx5_1", "Down") },
		{ "wrong_gid", TIMEOUT IBSTAT("mlx5_0", "Active") IBSTAT("mlx5_1", "Down") },
		{ "link_down",
		  ON_MLX5_0 "mlx5_0 port 1 ==> eth0 (Down)\nmlx5_1 port 1 ==> eth1 (Up)\n" },
		{ "wrong_gid", ON_MLX5_0 "link mlx5_1/1 state DOWN\nlink mlx5_0/1 state ACTIVE\n" },
		{ "link_down", PORT_ERROR("n1", "mlx5_0") ON_MLX5_0 },
		{ "wrong_gid", PORT_ERROR("n1", "mlx5_1") ON_MLX5_0 },
		{ "link_down", PORT_ERROR("n2", "mlx5_1") ON_MLX5_0 },
		{ "wrong_device", "Using [0]mlx5_1:1/RoCE [1]mlx5_0:1/IB\n" ON_MLX5_0 },
		{ "wrong_gid", "Using [0]mlx5_1:1/IB [1]mlx5_0:1/RoCE\n" ON_MLX5_0 },
	};

	(void)state;
	check_top_causes(cases, ARRAY_SIZE(cases));
}

static void test_many_good_runs_do_not_crowd_out_the_failed_one(void **state)
{
	static char log[1 << 16];
	char *end = log;

	(void)state;
	for (int i = 0; i < 300; i++)
		end = stpcpy(end, RUN("mlx5_0", "1024") RESULTS);
	stpcpy(end, RUN("mlx5_0", "128") TIMEOUT);
	assert_string_equal(top_cause(log), "mtu_mismatch");
}

static void test_a_warning_about_an_unused_device_is_not_the_first_error(void **state)
{
#define WARNING "Driver bnxt_re does not support the kernel ABI of 7 for device bnxt_re0\n"
	(void)state;
	assert_string_equal(top_cause(WARNING), "no_device");
	assert_string_equal(top_cause("Call to ibv_open_device failed\n" ON_MLX5_0), "wrong_gid");
	assert_string_equal(top_cause(WARNING ON_MLX5_0), "wrong_gid");
	assert_string_equal(top_cause("No suitable GID found on mlx5_0/\nNo available RNIC"),
			    "no_gid");
	assert_string_equal(top_cause("No suitable GID found on mlx5_0/\n" ON_MLX5_0), "no_gid");
}

static void test_vendor_errors_are_decoded_per_driver(void **state)
{
	static const char *const cases[][2] = {
		{ "transport timeout", "mlx5_0: wc status 12 vendor_err 129" },
		{ "not published", "bnxt_re0: wc status 12 vendor_err 129" },
		{ "on bnxt_re", "using bnxt_re0\nwc status 12 vendor_err 10" },
		{ "not published", "mlx5_0: wc status 12 vendor_err 10" },
		{ "not published", "mlx5_0: wc status 12 vendor_err 81" },
		{ "gave none", "rxe0: wc status 12 vendor_err 0" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct report report;

		scan_text(&report, cases[i][1]);
		assert_int_equal(report.errors[0].code_count, 2);
		assert_non_null(strstr(report.errors[0].codes[1].meaning, cases[i][0]));
	}
}

static void test_every_cause_has_a_section_in_the_manual(void **state)
{
	static char manual[1 << 16];
	FILE *file = fopen(SOURCE_DIR "/../../docs/troubleshooting.md", "r");

	(void)state;
	assert_non_null(file);
	assert_in_range(fread(manual, 1, sizeof(manual) - 1, file), 1, sizeof(manual) - 2);
	fclose(file);
	for (int i = 0; i < CAUSE_COUNT; i++) {
		const struct cause_help *cause = cause_help(i);
		char heading[64];

		snprintf(heading, sizeof(heading), "\n### %s\n", cause_id(i));
		assert_int_equal(cause_find(cause_id(i)), i);
		if (!strstr(manual, heading) || !strstr(manual, cause->run))
			fail_msg("the manual lacks %s, or its command", cause_id(i));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_clues_move_their_cause_to_the_top),
		cmocka_unit_test(test_each_clue_is_cited_with_its_line),
		cmocka_unit_test(test_a_crash_after_the_error_is_not_its_cause),
		cmocka_unit_test(test_a_crash_long_before_the_error_is_not_its_cause),
		cmocka_unit_test(test_the_link_layer_rules_causes_out),
		cmocka_unit_test(test_a_clue_counts_only_for_its_own_device_and_run),
		cmocka_unit_test(test_many_good_runs_do_not_crowd_out_the_failed_one),
		cmocka_unit_test(test_a_warning_about_an_unused_device_is_not_the_first_error),
		cmocka_unit_test(test_vendor_errors_are_decoded_per_driver),
		cmocka_unit_test(test_every_cause_has_a_section_in_the_manual),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
