/* Tests the formats: saved reports, probe runs as JSON, and the messages between two daemons. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/doctor/probe/message.h"
#include "lib/doctor/probe/redact.h"
#include "tests/doctor/tree.h"

static struct read_error refusal;

static char *report_of(struct tree *tree)
{
	json_object *object;
	char *text;

	tree_roce(tree);
	tree_write(tree, "hw_counters/out_of_sequence", "7");
	tree_read(tree);
	object = facts_to_json(&tree->facts);
	text = strdup(json_object_to_json_string_ext(object, JSON_C_TO_STRING_PLAIN));
	json_object_put(object);
	assert_non_null(text);
	return text;
}

/* Parses the report with the first `old` replaced. Returns NULL if it is refused. */
static struct facts *parse_with(const char *text, const char *old, const char *new)
{
	const char *at = strstr(text, old);
	struct facts *facts = NULL;
	char *changed;
	int size, status;

	assert_non_null(at);
	size = asprintf(&changed, "%.*s%s%s", (int)(at - text), text, new, at + strlen(old));
	assert_true(size > 0);
	status = facts_parse(&facts, changed, size, &refusal);
	assert_int_equal(status, facts ? 0 : -EINVAL);
	free(changed);
	return facts;
}

static void test_a_report_may_have_a_byte_order_mark_and_unknown_keys(void **state)
{
	struct bench *bench = *state;
	char *text = report_of(&bench->trees[0]);
	struct facts *facts = parse_with(text, "{", "\xef\xbb\xbf{\"later\":[1],");
	json_object *again;

	assert_non_null(facts);
	assert_int_equal(facts->ports[0].counters[0].total, 7);
	again = facts_to_json(facts);
	assert_string_equal(json_object_to_json_string_ext(again, JSON_C_TO_STRING_PLAIN), text);
	json_object_put(again);
	free(facts);
	free(text);
}

/* The text of a file that release 0.1.0 wrote, without its final newline. */
static const char *released(const char *path)
{
	static char text[8192];
	FILE *file = fopen(path, "re");
	size_t size;

	assert_non_null(file);
	size = fread(text, 1, sizeof(text), file);
	fclose(file);
	assert_in_range(size, 1, sizeof(text) - 1);
	text[size - 1] = '\0';
	return text;
}

/* This report has an entry in every list. */
static void test_a_released_report_is_read_and_written_back_unchanged(void **state UNUSED)
{
	const char *text = released(SOURCE_DIR "/released/report.json");
	struct facts *facts;
	json_object *again;

	assert_int_equal(facts_parse(&facts, text, strlen(text), &refusal), 0);
	again = facts_to_json(facts);
	assert_string_equal(json_render(again, true), text);
	json_object_put(again);
	free(facts);
}

static void test_a_released_probe_run_is_read_and_written_back_unchanged(void **state)
{
	const char *text = released(SOURCE_DIR "/released/probe_run.json");
	struct probe_run *run = &((struct bench *)*state)->run;
	json_object *object = json_tokener_parse(text), *again;
	struct facts *peer;

	assert_int_equal(probe_run_from_json(run, &peer, object, &refusal), 0);
	again = probe_run_to_json(run, peer);
	assert_string_equal(json_render(again, true), text);
	json_object_put(again);
	json_object_put(object);
}

static void test_class_0_is_not_an_unknown_class(void **state)
{
	char *text = report_of(((struct bench *)*state)->trees);
	struct facts *facts = parse_with(text, "\"gids\"", "\"traffic_class\":0,\"gids\"");
	json_object *again = facts_to_json(facts);

	assert_null(strstr(text, "traffic_class"));
	assert_mentions(json_render(again, false), "\"traffic_class\":0,");
	assert_null(parse_with(text, "\"gids\"", "\"traffic_class\":256,\"gids\""));
	assert_mentions(refusal.text, "traffic_class must be a whole number from 0 to 255");
	json_object_put(again);
	free(facts);
	free(text);
}

static void test_a_bad_report_is_refused_with_the_reason(void **state)
{
	static const char *const cases[][3] = {
		{ "\"rdmad_facts\":1", "\"rdmad_facts\":2", "format 2" },
		{ "rdmad_facts", "other", "not written by" },
		{ "\"kernel\"", "\"colonel\"", "kernel is missing" },
		{ "\"number\":1", "\"number\":-1", "ports[0].number must be a whole number" },
		{ "\"number\":1", "\"number\":1.5", "ports[0].number must be a whole number" },
		{ "\"active\"", "\"lively\"", "ports[0].state must be a known word" },
		{ "\"192.0.2.1\"", "\"192.0.2\"", "must be an IP address" },
		{ "\"eth0\"", "\"a-name-that-is-too-long\"", "at most 15 bytes" },
		{ "\"gaps\":[]", "\"gaps\":[1,2,3,4,5,6]", "a list of at most 5" },
		{ "\"gaps\":[]}", "\"gaps\":[", "cut short" },
		{ "{", "node-1$ {", "not JSON" },
	};
	char *text = report_of(((struct bench *)*state)->trees);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_null(parse_with(text, cases[i][0], cases[i][1]));
		assert_mentions(refusal.text, cases[i][2]);
	}
	free(text);
}

static void test_bytes_that_are_not_utf8_json_are_refused(void **state UNUSED)
{
#define BYTES(literal) literal, sizeof(literal) - 1
	static const struct {
		const char *bytes;
		size_t size;
		const char *message;
	} cases[] = {
		{ BYTES(""), "empty" },
		{ BYTES("\xff\xfe{\0}\0"), "not JSON in UTF-8" }, /* UTF-16 */
		{ BYTES("{\0}\0"), "not JSON in UTF-8" },
		{ BYTES("\0{\0}"), "not JSON in UTF-8" },
		{ BYTES("{\"host\":\"\xe9t\"}"), "not JSON in UTF-8" }, /* Latin-1 */
		{ BYTES("{\"host\":\"a\0b\"}"), "not JSON in UTF-8" },
		{ BYTES("\x1f\x8b\x08\0"), "not JSON in UTF-8" }, /* gzip */
		{ BYTES("{}\n\0{}"), "a NUL byte on line 2" },
		{ BYTES("{}\0"), "a NUL byte on line 1" },
	};
	struct facts *facts;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(facts_parse(&facts, cases[i].bytes, cases[i].size, &refusal),
				 -EINVAL);
		assert_mentions(refusal.text, cases[i].message);
	}
}

static void test_control_characters_do_not_survive(void **state)
{
	char *text = report_of(((struct bench *)*state)->trees);
	struct facts *facts = parse_with(text, "node-1", "a\\u001b[2J\\nb");

	assert_non_null(facts);
	assert_true(facts && strlen(facts->host) == 7 && !strpbrk(facts->host, "\033\n"));
	free(facts);
	free(text);
}

static void test_a_probe_run_survives_json_with_the_peers_facts(void **state)
{
	struct bench *bench = *state;
	struct probe_run *read = calloc(1, sizeof(*read));
	struct direction_result *back = &bench->run.pairs[1].directions[1];
	json_object *object;
	struct facts *peer;

	bench->run.pair_count = 2;
	back->probes[VIA_CM].outcome = OUTCOME_CM_REJECTED;
	back->transfer.receiver = (struct rises){ 1, { { "out_of_sequence", .rise = 9 } } };
	object = probe_run_to_json(&bench->run, &bench->trees[1].facts);
	assert_int_equal(probe_run_from_json(read, &peer, object, &refusal), 0);
	assert_memory_equal(read, &bench->run, sizeof(*read));
	assert_string_equal(peer->host, "node-2");
	json_object_put(object);
	free(peer);
	free(read);
}

static void test_the_largest_messages_fit_and_truncated_ones_are_refused(void **state UNUSED)
{
	static const enum message_type types[] = { MESSAGE_ADDRESSES, MESSAGE_OFFERS,
						   MESSAGE_RESULTS, MESSAGE_TRANSFER };
	static uint8_t bytes[MESSAGE_SIZE_MAX];
	struct message message;

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		int size = message_encode(&(struct message){ .type = types[i], .count = PAIRS_MAX },
					  bytes, sizeof(bytes));

		assert_true(size > 0);
		assert_int_equal(message_decode(&message, bytes, size), size);
		while (size--)
			assert_int_equal(message_decode(&message, bytes, size), -EBADMSG);
	}
}

static void test_results_carry_the_class_behind_the_released_fields(void **state UNUSED)
{
	static uint8_t bytes[MESSAGE_SIZE_MAX], plain[MESSAGE_SIZE_MAX];
	struct message message = { .type = MESSAGE_RESULTS, .count = PAIRS_MAX }, read;
	struct probe_result *last = &message.results[PAIRS_MAX - 1][VIA_CM];
	int released_size, size;

	*last = (struct probe_result){ OUTCOME_PASSED, .traffic_class = { true, 106 },
				       .service_level = 3, .empty_write = OUTCOME_LOST };
	released_size = message_encode(&message, plain, sizeof(plain));
	message.extended = true;
	size = message_encode(&message, bytes, sizeof(bytes));
	assert_true(size > released_size);
	assert_memory_equal(bytes, plain, released_size);

	last = &read.results[PAIRS_MAX - 1][VIA_CM];
	assert_int_equal(message_decode(&read, bytes, size), size);
	assert_true(last->traffic_class.value == 106 && last->service_level == 3 &&
		    last->empty_write == OUTCOME_LOST);
	assert_int_equal(message_decode(&read, bytes, size - 1), -EBADMSG);
	assert_int_equal(message_decode(&read, plain, released_size), released_size);
	assert_true(last->outcome == OUTCOME_PASSED && !last->traffic_class.known);
}

static void test_an_invalid_plan_is_refused(void **state UNUSED)
{
	struct message plan = { .type = MESSAGE_PLAN, .count = 1 }, read;
	uint8_t bytes[MESSAGE_SIZE_MAX] = { 0 };
	/* Its count, the first address's family, the MTU and the flag. */
	static const uint8_t damage[][2] = {
		{ 1, PAIRS_MAX + 1 }, { 12, 0 }, { 34, 0x20 }, { 36, 2 }
	};

	plan.plan[0].mtu = 1024;
	assert_true(address_parse(&plan.plan[0].ends[0], "192.0.2.1"));
	assert_true(address_parse(&plan.plan[0].ends[1], "192.0.2.2"));
	for (size_t i = 0; i < ARRAY_SIZE(damage); i++) {
		assert_int_equal(message_encode(&plan, bytes, sizeof(bytes)), 37);
		assert_int_equal(message_decode(&read, bytes, sizeof(bytes)), 37);
		bytes[damage[i][0]] = damage[i][1];
		assert_int_equal(message_decode(&read, bytes, sizeof(bytes)), -EBADMSG);
	}
}

static void test_a_client_learns_nothing_of_other_peers(void **state)
{
	static const char *const neighbours[] = { "192.0.2.77", "192.0.2.2", "192.0.2.78" };
	struct tree *tree = ((struct bench *)*state)->trees;
	struct facts *facts = &tree->facts;
	struct fact_route *route = &facts->routes[1];
	struct address client;

	tree_roce(tree);
	for (size_t i = 0; i < ARRAY_SIZE(neighbours); i++)
		address_parse(&facts->neighbours[facts->neighbour_count++].address, neighbours[i]);
	*route = (struct fact_route){ .gateway = facts->neighbours[2].address, .prefix = 32 };
	address_parse(&route->to, "198.51.100.9");
	facts->route_count++;
	client = facts->neighbours[1].address;

	facts_redact(facts, &client, 1);
	assert_int_equal(facts->route_count, 1);
	assert_int_equal(facts->routes[0].prefix, 24);
	assert_int_equal(facts->neighbour_count, 1);
	assert_true(address_equal(&facts->neighbours[0].address, &client));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		BENCH_TEST(test_a_report_may_have_a_byte_order_mark_and_unknown_keys),
		cmocka_unit_test(test_a_released_report_is_read_and_written_back_unchanged),
		BENCH_TEST(test_a_released_probe_run_is_read_and_written_back_unchanged),
		BENCH_TEST(test_class_0_is_not_an_unknown_class),
		BENCH_TEST(test_a_bad_report_is_refused_with_the_reason),
		cmocka_unit_test(test_bytes_that_are_not_utf8_json_are_refused),
		BENCH_TEST(test_control_characters_do_not_survive),
		BENCH_TEST(test_a_probe_run_survives_json_with_the_peers_facts),
		BENCH_TEST(test_the_largest_messages_fit_and_truncated_ones_are_refused),
		cmocka_unit_test(test_results_carry_the_class_behind_the_released_fields),
		BENCH_TEST(test_an_invalid_plan_is_refused),
		BENCH_TEST(test_a_client_learns_nothing_of_other_peers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
