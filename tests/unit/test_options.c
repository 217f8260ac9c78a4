/* Tests the public option calls, and the parameters that the daemon gets from them. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "lib/client/domain.h"
#include "lib/client/group.h"
#include "lib/client/options.h"
#include "tests/unit/support.h"

static struct rdmac_options *options;

static int make_options(void **state UNUSED)
{
	return rdmac_options_new(&options);
}

static int free_options(void **state UNUSED)
{
	rdmac_options_free(options);
	return 0;
}

static void test_refused_value_changes_nothing_and_the_range_is_named(void **state UNUSED)
{
	assert_int_equal(rdmac_options_set(options, RDMAC_OPT_RETRY_COUNT, 6), 0);
	assert_int_equal(rdmac_options_set(options, RDMAC_OPT_RETRY_COUNT, 7), -EINVAL);
	assert_string_equal(rdmac_last_error(), "RDMAC_OPT_RETRY_COUNT must be from 0 to 6, not 7");
	assert_int_equal(options_conn_params(options).retry_count, 6);
}

static void test_no_option_wraps_a_wide_value_or_takes_a_negative_one(void **state UNUSED)
{
	static const int64_t values[] = { (1LL << 32) + 1, INT64_MAX, INT64_MIN, -2 };

	for (int option = RDMAC_OPT_SEND_DEPTH; option <= RDMAC_OPT_RNR_TIMER; option++) {
		bool is_duration = option == RDMAC_OPT_TIMEOUT_MS ||
				   option == RDMAC_OPT_GIVE_UP_MS || option == RDMAC_OPT_LINGER_MS;

		assert_int_equal(rdmac_options_set(options, option, 1), 0);
		for (size_t i = 0; i < ARRAY_SIZE(values); i++)
			assert_int_equal(rdmac_options_set(options, option, values[i]), -EINVAL);
		assert_int_equal(rdmac_options_set(options, option, RDMAC_FOREVER),
				 is_duration ? 0 : -EINVAL);
	}
	assert_int_equal(options_deadline(options, RDMAC_OPT_TIMEOUT_MS), NEVER);
}

static void test_option_of_a_later_version_has_its_own_error(void **state UNUSED)
{
	assert_int_equal(rdmac_options_set(options, 0, 1), -ENOPROTOOPT);
	assert_int_equal(rdmac_options_set(options, OPTION_COUNT, 1), -ENOPROTOOPT);
	assert_int_equal(rdmac_options_set(options, -1, 1), -ENOPROTOOPT);
}

static void test_daemon_chooses_what_is_not_set(void **state UNUSED)
{
	struct conn_params params = options_conn_params(options);

	assert_true(params.ack_timeout == PARAM_DEFAULT && params.retry_count == PARAM_DEFAULT &&
		    params.rnr_retry == PARAM_DEFAULT && params.rnr_timer == PARAM_DEFAULT);
	assert_int_equal(params.give_up_ms, 0);
	rdmac_options_set(options, RDMAC_OPT_RNR_RETRY, 0);
	rdmac_options_set(options, RDMAC_OPT_RNR_TIMER, 31);
	rdmac_options_set(options, RDMAC_OPT_GIVE_UP_MS, 1500);
	params = options_conn_params(options);
	assert_true(params.rnr_retry == 0 && params.rnr_timer == 31 && params.give_up_ms == 1500);
}

static void test_source_is_numeric_and_a_wildcard_means_none(void **state UNUSED)
{
	static const char *const wildcards[] = { NULL, "0.0.0.0", "::", "[::]", "::ffff:0.0.0.0" };

	for (size_t i = 0; i < ARRAY_SIZE(wildcards); i++) {
		assert_int_equal(rdmac_options_set_source(options, "192.0.2.1"), 0);
		assert_int_equal(rdmac_options_set_source(options, "host-a"), -EINVAL);
		assert_string_equal(address_format(&options->source).text, "192.0.2.1");
		assert_int_equal(rdmac_options_set_source(options, wildcards[i]), 0);
		assert_false(address_is_set(&options->source));
	}
}

static void test_device_and_private_data_are_refused_rather_than_cut(void **state UNUSED)
{
	char text[RDMAC_PRIVATE_DATA_MAX + 1] = "";

	memset(text, 'x', DEVICE_NAME_SIZE - 1);
	assert_int_equal(rdmac_options_set_device(options, text), 0);
	assert_string_equal(options_conn_params(options).device, text);
	text[DEVICE_NAME_SIZE - 1] = 'x';
	assert_int_equal(rdmac_options_set_device(options, text), -EINVAL);

	assert_int_equal(rdmac_options_set_private_data(options, text, sizeof(text) - 1), 0);
	assert_int_equal(rdmac_options_set_private_data(options, text, sizeof(text)), -EINVAL);
	assert_int_equal(rdmac_options_set_private_data(options, NULL, 1), -EINVAL);
	assert_int_equal(options->data.size, RDMAC_PRIVATE_DATA_MAX);
}

static void test_null_options_are_an_error_that_names_the_call(void **state UNUSED)
{
	assert_int_equal(rdmac_options_new(NULL), -EINVAL);
	assert_int_equal(rdmac_options_set(NULL, RDMAC_OPT_READS, 1), -EINVAL);
	assert_int_equal(rdmac_options_set_source(NULL, "::1"), -EINVAL);
	assert_int_equal(rdmac_options_set_device(NULL, "rxe0"), -EINVAL);
	assert_int_equal(rdmac_options_set_private_data(NULL, "", 0), -EINVAL);
	assert_int_equal(rdmac_options_set_domain(NULL, NULL), -EINVAL);
	assert_int_equal(rdmac_options_set_group(NULL, NULL), -EINVAL);
	assert_non_null(strstr(rdmac_last_error(), "rdmac_options_set_group"));
}

static void test_group_brings_its_domain_and_both_are_held(void **state UNUSED)
{
	static struct rdmac client, other_client;
	static struct rdmac_domain usual = { .client = &client }, other = { .client = &client };
	static struct rdmac_group group = { .client = &client, .options.domain = &other };
	struct rdmac_options held;

	client.default_domain = &usual;
	rdmac_options_set_group(options, &group);
	assert_int_equal(options_hold(&held, options, &client), 0);
	assert_true(held.domain == &other && other.users == 1 && group.users == 1);
	options_release(&held);

	assert_int_equal(options_hold(&held, options, &other_client), -EINVAL);
	rdmac_options_set_domain(options, &usual);
	assert_int_equal(options_hold(&held, options, &client), -EINVAL);
	assert_true(!usual.users && !other.users && !group.users);
}

static void test_version_macros_are_the_projects_version(void **state UNUSED)
{
	char text[32];

	snprintf(text, sizeof(text), "%d.%d.%d", RDMAC_VERSION_MAJOR, RDMAC_VERSION_MINOR,
		 RDMAC_VERSION_PATCH);
	assert_string_equal(text, RDMAD_VERSION);
}

static void test_planned_move_has_an_errno_of_its_own(void **state UNUSED)
{
	assert_int_equal(fault_errno(&FAULT(REASON_REQUESTED)), -ECANCELED);
	assert_int_equal(fault_errno(&FAULT(REASON_MOVED_BACK)), -ECANCELED);
	assert_int_equal(fault_errno(&FAULT(REASON_DRAINED)), -ECANCELED);
}

int main(void)
{
#define TEST(function) cmocka_unit_test_setup_teardown(function, make_options, free_options)
	const struct CMUnitTest tests[] = {
		TEST(test_refused_value_changes_nothing_and_the_range_is_named),
		TEST(test_no_option_wraps_a_wide_value_or_takes_a_negative_one),
		TEST(test_option_of_a_later_version_has_its_own_error),
		TEST(test_daemon_chooses_what_is_not_set),
		TEST(test_source_is_numeric_and_a_wildcard_means_none),
		TEST(test_device_and_private_data_are_refused_rather_than_cut),
		TEST(test_null_options_are_an_error_that_names_the_call),
		TEST(test_group_brings_its_domain_and_both_are_held),
		TEST(test_version_macros_are_the_projects_version),
		TEST(test_planned_move_has_an_errno_of_its_own),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
