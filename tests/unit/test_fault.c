/* Which causes may be attributed to which errors. */
#include <infiniband/verbs.h>

#include "lib/protocol/fault.h"
#include "tests/unit/support.h"

static const char *cause_given(enum ibv_wc_status status, struct fault known)
{
	struct fault error = { .reason = REASON_COMPLETION, .status = status };

	error = fault_attribute(error, &known);
	return fault_cause_id(&error);
}

static void test_timeout_takes_any_cause_of_the_path(void **state UNUSED)
{
	assert_string_equal(cause_given(IBV_WC_RETRY_EXC_ERR, FAULT_REMOTE(REASON_LINK_DOWN)),
			    "link_down");
	assert_string_equal(cause_given(IBV_WC_RETRY_EXC_ERR, FAULT(REASON_LOSSY)), "packet_loss");
}

static void test_local_error_takes_only_a_cause_that_removes_local_routes(void **state UNUSED)
{
	assert_string_equal(cause_given(IBV_WC_LOC_QP_OP_ERR, FAULT(REASON_LINK_DOWN)),
			    "link_down");
	assert_string_equal(cause_given(IBV_WC_LOC_QP_OP_ERR, FAULT(REASON_ADDRESS_REMOVED)),
			    "no_gid");
	assert_string_equal(cause_given(IBV_WC_LOC_QP_OP_ERR, FAULT_REMOTE(REASON_LINK_DOWN)),
			    "unknown");
	assert_string_equal(cause_given(IBV_WC_LOC_QP_OP_ERR, FAULT(REASON_LOSSY)), "unknown");
	assert_string_equal(cause_given(IBV_WC_LOC_PROT_ERR, FAULT(REASON_LINK_DOWN)), "unknown");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_timeout_takes_any_cause_of_the_path),
		cmocka_unit_test(test_local_error_takes_only_a_cause_that_removes_local_routes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
