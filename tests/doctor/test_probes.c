/* Tests the rules that turn probe results into causes, with faults that the lab cannot inject. */
#include <errno.h>
#include <infiniband/verbs.h>

#include "tests/doctor/tree.h"

#define PASSED                                                                                     \
	((struct probe_result){ OUTCOME_PASSED, .mtu = 4096, .passed = 16384, .arrived = 16384 })
#define SILENT ((struct probe_result){ .outcome = OUTCOME_CM_SILENT })

static struct probe_result lost(uint32_t passed, uint32_t arrived, uint32_t failed)
{
	return (struct probe_result){ OUTCOME_LOST, .mtu = 4096, .passed = passed,
				      .arrived = arrived, .failed = failed };
}

/* A RoCE pair, or an InfiniBand one, on which every probe passed. */
static struct pair_result *healthy_pair(struct bench *bench, bool infiniband)
{
	struct probe_run *run = &bench->run;
	struct pair_result *result = run->pairs;

	for (int side = 0; side < 2; side++) {
		if (infiniband)
			tree_infiniband(&bench->trees[side], "0xffff");
		else
			tree_roce(&bench->trees[side]);
		tree_read(&bench->trees[side]);
		result->directions[side].probes[VIA_CM] = PASSED;
		if (!infiniband)
			result->directions[side].probes[VIA_DIRECT] = PASSED;
	}
	TEXT_COPY(run->host, "node-2");
	run->pair_count = 1;
	result->local = bench->trees[0].facts.addresses[0].address;
	result->remote = run->address = bench->trees[1].facts.addresses[0].address;
	result->tcp = TCP_ACCEPTED;
	return result;
}

static const struct finding *expect(struct bench *bench, const char *faults)
{
	const struct finding *first = bench_diagnose(bench, 2);

	assert_string_equal(bench_faults(bench), faults);
	return first;
}

static void drop_all_probes(struct pair_result *result)
{
	for (int side = 0; side < 2; side++) {
		result->directions[side].probes[VIA_DIRECT] = lost(0, 0, 8);
		result->directions[side].probes[VIA_CM] = SILENT;
	}
}

static void test_the_side_that_receives_nothing_gives_a_filters_direction(void **state)
{
	struct pair_result *result = healthy_pair(*state, false);

	expect(*state, "");
	drop_all_probes(result);
	assert_mentions(expect(*state, "error:rdma_filtered")->evidence, "both directions");
	result->directions[1].probes[VIA_DIRECT].arrived = 8;
	assert_mentions(expect(*state, "error:rdma_filtered")->evidence, "from node-1 to node-2");
}

static void test_silence_of_tcp_too_is_not_called_a_filter(void **state)
{
	struct pair_result *result = healthy_pair(*state, false);

	drop_all_probes(result);
	result->tcp = TCP_SILENT;
	expect(*state, "error:unknown");
}

static void test_a_wrong_neighbour_matters_only_if_probes_fail(void **state)
{
	struct bench *bench = *state;
	struct pair_result *result = healthy_pair(bench, false);
	struct facts *facts = &bench->trees[0].facts;

	facts->neighbours[facts->neighbour_count++] =
		(struct fact_neighbour){ result->remote, 2, "02:00:00:00:00:99", REACH_LEARNT };
	expect(bench, "");
	drop_all_probes(result);
	expect(bench, "error:stale_neighbour");
	assert_int_equal(diagnosis_first_fault(&bench->diagnosis)->cause, CAUSE_STALE_NEIGHBOUR);
}

static void test_a_black_hole_is_a_single_packet_that_never_arrives(void **state)
{
	struct pair_result *result = healthy_pair(*state, false);
	struct probe_result *probe = &result->directions[1].probes[VIA_DIRECT];
	const struct finding *findings;

	*probe = lost(2048, 2048, 4096);
	findings = expect(*state, "error:mtu_blackhole error:mtu_blackhole");
	assert_string_equal(findings[1].host, "node-2");
	assert_string_equal(findings[1].command, "ip link set dev eth0 mtu 2200");
	*probe = lost(2048, 4096, 4096);
	expect(*state, "error:packet_loss");
	*probe = lost(4096, 4096, 16384);
	expect(*state, "error:packet_loss");
}

static struct probe_result flushed(uint32_t passed, uint32_t failed)
{
	struct probe_result probe = lost(passed, passed, failed);

	probe.outcome = OUTCOME_FAILED;
	probe.code = IBV_WC_WR_FLUSH_ERR;
	return probe;
}

static void test_a_flush_on_soft_roce_is_a_packet_that_was_not_sent(void **state)
{
	struct bench *bench = *state;
	struct pair_result *result = healthy_pair(bench, false);
	struct probe_result *probe = &result->directions[1].probes[VIA_DIRECT];

	*probe = flushed(1024, 2048);
	expect(bench, "error:unknown");
	TEXT_COPY(bench->trees[1].facts.ports[0].driver, "rxe");
	expect(bench, "error:mtu_blackhole error:mtu_blackhole");
	*probe = flushed(4096, 16384);
	expect(bench, "error:transmit_drop");

	drop_all_probes(result);
	result->directions[0].probes[VIA_DIRECT].arrived = 8;
	*probe = flushed(0, 8);
	assert_string_equal(expect(bench, "error:transmit_drop")->host, "node-2");
}

static void test_a_silent_cm_beside_working_qps_is_stuck(void **state)
{
	struct bench *bench = *state;

	healthy_pair(bench, false)->directions[0].probes[VIA_CM] = SILENT;
	expect(bench, "error:cm_stuck");
	bench->trees[1].facts.ports[0].gsi = GSI_FAILED;
	assert_string_equal(expect(bench, "error:cm_stuck")->host, "node-2");
}

static void test_infiniband_is_never_blamed_on_a_udp_filter(void **state)
{
	struct pair_result *result = healthy_pair(*state, true);

	expect(*state, "");
	result->directions[0].probes[VIA_CM] = result->directions[1].probes[VIA_CM] = SILENT;
	expect(*state, "error:unknown");
	result->directions[0].probes[VIA_CM] = lost(0, 8, 8);
	result->directions[1].probes[VIA_CM] = lost(0, 0, 8);
	expect(*state, "error:unknown");
}

static void test_a_setup_failure_names_the_right_host(void **state)
{
	static const struct {
		enum outcome outcome;
		int code;
		const char *faults;
	} cases[] = {
		{ OUTCOME_NO_QP, ENOMEM, "error:memlock" },
		{ OUTCOME_NO_QP, EIO, "error:unknown" },
		{ OUTCOME_NO_ROUTE, ETIMEDOUT, "error:neighbour_unreachable" },
		{ OUTCOME_NO_ROUTE, ENODEV, "error:wrong_device" },
	};
	struct pair_result *result = healthy_pair(*state, false);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		for (int side = 0; side < 2; side++)
			result->directions[side].probes[VIA_DIRECT] =
				(struct probe_result){ cases[i].outcome, cases[i].code,
						       .at_receiver = !side };
		assert_string_equal(expect(*state, cases[i].faults)->host, "node-2");
	}
}

static void test_loss_needs_sequence_errors_and_gives_the_slowdown(void **state)
{
	struct transfer *transfer = &healthy_pair(*state, false)->directions[1].transfer;
	const struct finding *finding;

	*transfer = (struct transfer){ .bytes = 32 * TRANSFER_SHORT_SIZE,
				       .us = 32000,
				       .short_us = 100 };
	transfer->sender = (struct rises){ 1, { { "local_ack_timeout_err", .rise = 50 } } };
	expect(*state, "");
	transfer->receiver = (struct rises){ 1, { { "out_of_sequence", .rise = 12 } } };
	finding = expect(*state, "warning:packet_loss");
	assert_string_equal(finding->host, "node-2");
	assert_mentions(finding->evidence, "32.8 MB/s, 10.0 times slower");
	assert_mentions(finding->evidence, "out_of_sequence +12");
	transfer->receiver.counters[transfer->receiver.rise_count++] =
		(struct fact_counter){ "out_of_buffer", .rise = 12 };
	expect(*state, "");
	transfer->receiver.counters[1].rise = 1;
	expect(*state, "warning:packet_loss");
}

static void test_a_cm_ping_gives_findings_without_the_peers_daemon(void **state)
{
	static const struct {
		enum contact contact;
		struct probe_result cm_ping;
		const char *faults;
	} cases[] = {
		{ CONTACT_NO_DAEMON, { .outcome = OUTCOME_PASSED }, "" },
		{ CONTACT_BUSY, { .outcome = OUTCOME_PASSED }, "warning:unknown" },
		{ CONTACT_NO_DAEMON,
		  { .outcome = OUTCOME_CM_SILENT },
		  "warning:rdma_filtered warning:unknown" },
		{ CONTACT_UNANSWERED,
		  { .outcome = OUTCOME_CM_SILENT },
		  "error:peer_gone warning:unknown" },
		{ CONTACT_UNANSWERED,
		  { .outcome = OUTCOME_NO_ROUTE, .code = ETIMEDOUT },
		  "error:neighbour_unreachable warning:unknown" },
	};
	struct bench *bench = *state;

	healthy_pair(bench, false);
	bench->run.pair_count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		bench->run.contact = cases[i].contact;
		bench->run.cm_ping = cases[i].cm_ping;
		bench_diagnose(bench, 1);
		assert_string_equal(bench_faults(bench), cases[i].faults);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		BENCH_TEST(test_the_side_that_receives_nothing_gives_a_filters_direction),
		BENCH_TEST(test_silence_of_tcp_too_is_not_called_a_filter),
		BENCH_TEST(test_a_wrong_neighbour_matters_only_if_probes_fail),
		BENCH_TEST(test_a_black_hole_is_a_single_packet_that_never_arrives),
		BENCH_TEST(test_a_flush_on_soft_roce_is_a_packet_that_was_not_sent),
		BENCH_TEST(test_a_silent_cm_beside_working_qps_is_stuck),
		BENCH_TEST(test_infiniband_is_never_blamed_on_a_udp_filter),
		BENCH_TEST(test_a_setup_failure_names_the_right_host),
		BENCH_TEST(test_loss_needs_sequence_errors_and_gives_the_slowdown),
		BENCH_TEST(test_a_cm_ping_gives_findings_without_the_peers_daemon),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
