/* The numbers and ids of causes are released interfaces. These tests pin them. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "lib/protocol/fault.h"
#include "tests/doctor/tree.h"

/* In the order of the numbers that are sent on the wire and kept in the state file. */
static const char *const path_cause_ids[] = {
	/* clang-format off */
	"unknown", "rdma_filtered", "mtu_mismatch", "mtu_blackhole", "packet_loss", "cm_stuck",
	"arp_flux", "stale_neighbour", "neighbour_unreachable", "wrong_device", "no_gid",
	"no_device", "link_down", "roce_version_mismatch", "pkey_mismatch", "memlock",
	"transmit_drop",
	/* clang-format on */
};

static const struct fault timeout = { .reason = REASON_COMPLETION, .status = IBV_WC_RETRY_EXC_ERR };

static void test_each_number_on_the_wire_keeps_its_id(void **state UNUSED)
{
	for (size_t number = 0; number <= UINT8_MAX; number++) {
		const struct fault known = { .reason = REASON_PATH_SILENT, .cause = number };
		size_t expected = number < ARRAY_SIZE(path_cause_ids) ? number : 0;

		assert_string_equal(fault_cause_id(&known), path_cause_ids[expected]);
		assert_int_equal(fault_attribute(timeout, &known).cause, expected);
	}
}

static void test_a_reason_implies_its_cause_and_only_path_causes_are_passed_on(void **state UNUSED)
{
	static const struct {
		struct fault fault;
		const char *id;
		int number;
	} cases[] = {
		{ { .reason = REASON_LARGE_PROBE_FAILED }, "mtu_blackhole", 3 },
		{ { .reason = REASON_LOSSY }, "packet_loss", 4 },
		{ { .reason = REASON_WRONG_DEVICE }, "wrong_device", 9 },
		{ { .reason = REASON_ADDRESS_REMOVED }, "no_gid", 10 },
		{ { .reason = REASON_DEVICE_REMOVED }, "no_device", 11 },
		{ { .reason = REASON_NO_DEVICE }, "no_device", 11 },
		{ { .reason = REASON_LINK_DOWN }, "link_down", 12 },
		{ { .reason = REASON_QP_FAILED, .code = ENOMEM }, "memlock", 15 },
		{ { .reason = REASON_NOT_OBSERVED }, "first_error_missing", 0 },
		{ { .reason = REASON_NO_LISTENER }, "no_listener", 0 },
		{ { .reason = REASON_EXITED }, "peer_gone", 0 },
		{ { .reason = REASON_REBOOTED }, "peer_gone", 0 },
		{ { .reason = REASON_FORGOTTEN }, "peer_gone", 0 },
		{ { .reason = REASON_CM_REJECTED, .code = 10 }, "stale_connection", 0 },
		{ { .reason = REASON_COMPLETION, .status = IBV_WC_RNR_RETRY_EXC_ERR },
		  "receiver_not_ready",
		  0 },
		{ { .reason = REASON_CLOSED }, "unknown", 0 },
		{ { .reason = REASON_COUNT }, "unknown", 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_string_equal(fault_cause_id(&cases[i].fault), cases[i].id);
		assert_int_equal(fault_attribute(timeout, &cases[i].fault).cause, cases[i].number);
	}
}

static void test_a_paths_cause_goes_only_to_faults_that_a_path_can_give(void **state UNUSED)
{
	const struct fault bad_key = { .reason = REASON_COMPLETION,
				       .status = IBV_WC_REM_ACCESS_ERR };
	struct fault got;

	for (int number = 0; number <= UINT8_MAX; number++) {
		const struct fault known = { .reason = REASON_PATH_SILENT, .cause = number };

		got = fault_attribute(bad_key, &known);
		assert_string_equal(fault_cause_id(&got), "unknown");
	}
	got = fault_attribute(timeout, &FAULT_REMOTE(REASON_LINK_DOWN));
	assert_mentions(fault_explain(&got).text,
			"RETRY_EXC_ERR, vendor error 0) [cause: link_down]");
}

static void test_a_sentence_agrees_with_its_cause(void **state UNUSED)
{
	for (int reason = 0; reason < REASON_COUNT; reason++)
		for (int i = 2; i < 2 * CAUSE_PATH_COUNT; i++) {
			const struct fault fault = { reason, .remote = i % 2, .cause = i / 2 };
			struct fault_text said = fault_explain(&fault);

			if (!fault_is_of_path(&fault))
				continue;
			assert_null(strstr(said.text, "TCP"));
			assert_null(strstr(said.text, "(null)"));
			assert_null(strstr(said.text, "was not observed"));
			assert_true(fault.cause == CAUSE_RDMA_FILTERED ||
				    !strstr(said.text, "4791"));
			assert_mentions(said.text, cause_id(fault.cause));
		}
}

static void test_a_silent_rail_is_not_called_a_silent_host(void **state UNUSED)
{
	struct fault fault = FAULT(REASON_HOST_UNREACHABLE);

	assert_mentions(fault_describe(&fault).text, "the host does not answer");
	fault.of_rail = true;
	assert_mentions(fault_describe(&fault).text, "address on this rail does not answer");
}

static void test_a_silent_rail_is_sent_with_no_vendor_error_and_keeps_its_cause(void **state UNUSED)
{
	enum {
		CAUSE_BYTE = 4,
		VENDOR_ERR_BYTE,
		RELEASED_SIZE = 13
	};

	for (int cause = 0; cause <= CAUSE_ARP_FLUX; cause++) {
		struct fault sent = FAULT_CODE(REASON_HOST_UNREACHABLE, ETIMEDOUT), got = { 0 };
		uint8_t wire[RELEASED_SIZE];
		struct codec out = codec_encoder(wire, sizeof(wire));
		struct codec in = codec_decoder(wire, sizeof(wire));

		sent.of_rail = true;
		sent.cause = cause;
		codec_fault(&out, &sent);
		assert_int_equal(codec_finish(&out), RELEASED_SIZE);
		assert_memory_equal(wire + VENDOR_ERR_BYTE, "\0\0\0", sizeof(uint32_t));
		assert_int_equal(cause_for_path(wire[CAUSE_BYTE]), cause);
		codec_fault(&in, &got);
		assert_true(!got.vendor_err && got.cause == cause && got.code == ETIMEDOUT);
		assert_string_equal(fault_explain(&got).text, fault_explain(&sent).text);
	}
}

static void test_the_other_causes_keep_their_ids(void **state UNUSED)
{
	assert_int_equal(cause_find("wrong_gid"), CAUSE_WRONG_GID);
	assert_int_equal(cause_find("pci_acs_or_iommu"), CAUSE_PCI_ACS_OR_IOMMU);
	assert_int_equal(cause_find("LINK_FLAPPING"), CAUSE_LINK_FLAPPING);
	assert_int_equal(cause_find("gremlins"), -ENOENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_number_on_the_wire_keeps_its_id),
		cmocka_unit_test(
			test_a_reason_implies_its_cause_and_only_path_causes_are_passed_on),
		cmocka_unit_test(test_a_paths_cause_goes_only_to_faults_that_a_path_can_give),
		cmocka_unit_test(test_a_sentence_agrees_with_its_cause),
		cmocka_unit_test(test_a_silent_rail_is_not_called_a_silent_host),
		cmocka_unit_test(
			test_a_silent_rail_is_sent_with_no_vendor_error_and_keeps_its_cause),
		cmocka_unit_test(test_the_other_causes_keep_their_ids),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
