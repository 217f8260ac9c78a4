/* Tests the limits of what the daemon remembers: events, closed connections and metric series. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "daemon/control/closed.h"
#include "daemon/control/timeline.h"
#include "daemon/core/path/path.h"
#include "daemon/monitor/adopted.h"
#include "daemon/monitor/family.h"
#include "daemon/monitor/path_series.h"

#define FUTURE_S 4000000000
#define ALICE 1000

static const struct viewer admin = { .admin = true }, alice = { .uid = ALICE };
static struct core core;

static int64_t number_of(json_object *object, const char *key)
{
	return json_object_get_int64(json_object_object_get(object, key));
}

static void test_ordinary_closes_do_not_push_out_a_fatal_one(void **state UNUSED)
{
	struct closed *closed = closed_new();
	struct closed_walk walk = { .closed = closed };
	const struct closed_entry *entry;
	uint32_t last = 0, count = 0;

	for (uint32_t pid = 1; pid <= 5000; pid++)
		closed_add(closed, &(struct timespec){ 0 },
			   &(struct view){ .pid = pid,
					   .outcome = pid % 1000 == 1 ? ENDING_FATAL
								      : ENDING_CONNECT_FAILED });
	for (; (entry = closed_next(&walk)); last = entry->view.pid, count++)
		assert_true(count ? entry->view.pid > last : entry->view.pid == 1);
	assert_true(last == 5000 && count == 1024 + 5);
	assert_int_equal(closed_forgotten(closed), 5000 - count);
	free(closed);
}

static void test_only_its_own_process_updates_a_closed_connection(void **state UNUSED)
{
	const struct view view = { .end.id = { { 1 } }, .pid = 7, .uid = ALICE };
	const struct identity owners[] = { { .uid = ALICE, .pid = 7 },
					   { .uid = ALICE, .pid = 8 },
					   { .uid = ALICE + 1, .pid = 7 } };
	struct closed *closed = closed_new();

	closed_add(closed, &(struct timespec){ 0 }, &view);
	for (size_t i = 0; i < ARRAY_SIZE(owners); i++)
		closed_update_stats(closed, &view.end, &owners[i],
				    &(struct queue_stats){ .sent_bytes = i + 1 });
	assert_int_equal(
		closed_next(&(struct closed_walk){ .closed = closed })->view.stats.sent_bytes, 1);
	free(closed);
}

static void test_a_corrected_ending_is_listed_once_and_kept_as_fatal(void **state UNUSED)
{
	const struct view view = { .pid = 7, .uid = ALICE, .ending = FAULT_REMOTE(REASON_CLOSED) };
	const struct identity owner = { .uid = ALICE, .pid = 7 },
			      other = { .uid = ALICE, .pid = 8 };
	const struct fault lost = FAULT(REASON_DATA_LOST);
	enum ending_outcome before = ENDING_OUTCOMES;
	struct closed *closed = closed_new();

	closed_add(closed, &(struct timespec){ .tv_sec = 5 }, &view);
	assert_null(closed_correct_ending(closed, &view.end, &other, &lost, &before));
	assert_null(
		closed_correct_ending(closed, &view.end, &owner, &FAULT(REASON_ABORTED), &before));
	assert_non_null(closed_correct_ending(closed, &view.end, &owner, &lost, &before));
	assert_int_equal(before, ENDING_BY_APPLICATION);
	assert_null(closed_correct_ending(closed, &view.end, &owner, &lost, &before));
	for (int round = 0; round < 2; round++) {
		struct closed_walk walk = { .closed = closed };
		const struct closed_entry *entry = closed_next(&walk);

		assert_true(entry->view.ending.reason == REASON_DATA_LOST &&
			    entry->view.outcome == ENDING_FATAL && entry->date.tv_sec == 5);
		while ((entry = closed_next(&walk)))
			assert_int_equal(entry->view.pid, 0);
		for (int i = 0; i < 2000; i++)
			closed_add(closed, &(struct timespec){ 0 }, &(struct view){ 0 });
	}
	free(closed);
}

static void test_an_exit_is_fatal_only_with_an_unhealed_failure(void **state UNUSED)
{
	struct connection conn = { .generation = 1,
				   .last_error = FAULT(REASON_LINK_DOWN),
				   .ending = FAULT(REASON_EXITED) };

	assert_int_equal(ending_outcome_of(&conn), ENDING_BY_APPLICATION);
	assert_int_equal(ending_error_of(&conn).reason, REASON_EXITED);
	conn.unhealed = conn.last_error;
	assert_int_equal(ending_outcome_of(&conn), ENDING_FATAL);
	assert_int_equal(ending_error_of(&conn).reason, REASON_LINK_DOWN);
}

/* Event N has the time FUTURE_S + N. Every tenth is shared, and the odd ones are Alice's. */
static struct timeline *timeline_of(uint64_t count)
{
	struct timeline *timeline = timeline_new();

	for (uint64_t seq = 1; seq <= count; seq++) {
		struct event_head head = { .seq = seq, .date.tv_sec = FUTURE_S + seq };
		json_object *line = event_line(&core, "rail.up", &head, NULL);

		if (seq % 10)
			timeline_add_own(timeline, &head, &(struct view){ .uid = seq % 2 * ALICE });
		else
			timeline_add_shared(timeline, &head, NULL, line);
		json_object_put(line);
	}
	return timeline;
}

/* Returns the first line, with the events in its member "events". */
static json_object *replay(uint64_t count, const struct viewer *viewer, int64_t from_seq)
{
	struct timeline *timeline = timeline_of(count);
	json_object *first = json_object_new_object();
	json_object *events =
		timeline_replay(first, timeline, &core, viewer, (FUTURE_S + from_seq) * SECOND);

	json_add(first, "events", json_tokener_parse(json_render(events, false)));
	json_object_put(events);
	timeline_free(timeline);
	return first;
}

static int64_t seq_at(json_object *first, size_t index)
{
	return number_of(json_object_array_get_idx(json_object_object_get(first, "events"), index),
			 "seq");
}

static void test_replay_is_in_order_and_hides_other_users(void **state UNUSED)
{
	static const int64_t expected[] = { 7, 9, 10, 11, 13 };
	json_object *first = replay(14, &alice, 7);

	assert_int_equal(number_of(first, "replayed"), ARRAY_SIZE(expected));
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
		assert_int_equal(seq_at(first, i), expected[i]);
	json_object_put(first);
}

static void test_replay_says_from_when_it_is_complete(void **state UNUSED)
{
	json_object *first = replay(3000, &admin, 0), *expected = json_object_new_object();
	/* Of 2,700 events of connections, 652 are dropped. The last of those is this one. */
	const int64_t dropped = 724, replayed = 2048 + 300;

	assert_int_equal(number_of(first, "replayed"), replayed);
	assert_int_equal(seq_at(first, 0), 10);
	for (int64_t seq = dropped + 1; seq <= 3000; seq++)
		assert_int_equal(seq_at(first, replayed - 1 - (3000 - seq)), seq);
	json_add_time(expected, "time", &(struct timespec){ .tv_sec = FUTURE_S + dropped });
	assert_true(json_object_equal(json_object_object_get(first, "complete_since"),
				      json_object_object_get(expected, "time")));
	json_object_put(expected);
	json_object_put(first);
}

static char *adopted_text(const struct adopted_failures *failures, const struct viewer *viewer)
{
	json_object *all = json_object_new_array();
	char *text;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	adopted_add_families(all, &core, failures, viewer);
	families_print(all, stream);
	fclose(stream);
	json_object_put(all);
	return text;
}

static void test_series_of_adopted_failures_are_limited_and_private(void **state UNUSED)
{
	struct connection conn = { .binding.mode = MODE_ADOPTED,
				   .process = "job",
				   .last_error = FAULT(REASON_LINK_DOWN) };
	const struct notice notice = { .type = NOTICE_CONNECTION_CLOSED, .connection = &conn };
	struct adopted_failures failures;
	char *text;

	assert_true(adopted_failures_init(&failures));
	list_init(&core.connections);
	for (int i = 0; i < 2000; i++) {
		conn.owner.uid = i % 100 ? 0 : ALICE;
		snprintf(conn.host, sizeof(conn.host), "peer-%d", i % 100 ? i : 0);
		adopted_count(&failures, &notice);
	}
	assert_int_equal(json_object_object_length(failures.named), 256);
	text = adopted_text(&failures, &admin);
	assert_true(strstr(text, "peer-1999\"") && !strstr(text, "peer-1\""));
	free(text);
	text = adopted_text(&failures, &alice);
	assert_non_null(strstr(text,
			       "{uid=\"1000\",process=\"job\",peer=\"peer-0\",error=\"link_down\","
			       "cause=\"link_down\",outcome=\"fatal\"} 20\n"));
	assert_null(strstr(text, "uid=\"0\""));
	free(text);
	adopted_failures_clear(&failures);
}

static void test_kills_in_an_outage_and_corrections_are_adopted_failures(void **state UNUSED)
{
	struct peer peer = { 0 };
	struct connection conn = { .binding.mode = MODE_ADOPTED,
				   .peer = &peer,
				   .last_error = FAULT(REASON_LINK_DOWN),
				   .unhealed = FAULT(REASON_LINK_DOWN),
				   .ending = FAULT(REASON_EXITED) };
	struct adopted_failures failures;
	char *text;

	assert_true(adopted_failures_init(&failures));
	list_init(&core.connections);
	adopted_count(&failures,
		      &(struct notice){ .type = NOTICE_CONNECTION_CLOSED, .connection = &conn });
	adopted_count_correction(&failures, &(struct view){ .mode = MODE_ADOPTED,
							    .ending = FAULT(REASON_DATA_LOST) });
	text = adopted_text(&failures, &admin);
	assert_non_null(
		strstr(text, "error=\"link_down\",cause=\"link_down\",outcome=\"fatal\"} 1\n"));
	assert_non_null(strstr(text, "error=\"data_lost\""));
	free(text);
	adopted_failures_clear(&failures);
}

static void test_a_reader_who_is_no_user_gets_totals_without_names(void **state UNUSED)
{
	struct connection conn = { .binding.mode = MODE_ADOPTED,
				   .host = "gpu7",
				   .last_error = FAULT(REASON_LINK_DOWN) };
	struct adopted_failures failures;
	char *text;

	assert_true(adopted_failures_init(&failures));
	for (int i = 0; i < 300; i++) {
		conn.owner.uid = ALICE + i;
		snprintf(conn.process, sizeof(conn.process), "secret-%hu", (unsigned short)i);
		adopted_count(&failures, &(struct notice){ .type = NOTICE_CONNECTION_CLOSED,
							   .connection = &conn });
	}
	list_init(&core.connections);
	list_init(&conn.node);
	list_append(&core.connections, &conn.node);
	conn.state = CONN_UNMATCHED;
	text = adopted_text(&failures, NULL);
	assert_non_null(strstr(text, "rdmad_adopted_qps{uid=\"\",process=\"\",peer=\"gpu7\""));
	assert_non_null(strstr(text, "outcome=\"fatal\"} 300\n"));
	assert_null(strstr(text, "secret"));
	free(text);
	adopted_failures_clear(&failures);
}

static void test_troubled_paths_get_series_before_sound_ones(void **state UNUSED)
{
	enum {
		COUNT = 5000
	};
	struct path *paths = calloc(COUNT, sizeof(*paths));
	struct peer peer = { .name = "gpu7" };
	json_object *all = json_object_new_array(), *samples;
	const char *text;

	list_init(&core.peers);
	list_init(&peer.node);
	list_init(&peer.paths);
	list_append(&core.peers, &peer.node);
	for (int i = 0; i < COUNT; i++) {
		paths[i] = (struct path){ .peer = &peer,
					  .state = PATH_UP,
					  .mtu = 4096,
					  .full_mtu = 4096,
					  .changed = system_now() };
		snprintf(paths[i].rail.device, sizeof(paths[i].rail.device), "dev%d", i);
		list_init(&paths[i].node);
		list_append(&peer.paths, &paths[i].node);
	}
	paths[4996].outages = paths[4997].outages = 1;
	paths[4996].changed -= 1000 * SECOND;
	paths[4998].mtu = 1024;
	paths[4999].state = PATH_DOWN;
	path_series_add(all, &core);
	samples = json_object_object_get(json_object_array_get_idx(all, 0), "samples");
	assert_int_equal(json_object_array_length(samples), 4096);
	text = json_object_to_json_string(samples);
	assert_true(strstr(text, "dev4997") && strstr(text, "dev4998") && strstr(text, "dev4999"));
	assert_null(strstr(text, "dev4996"));
	json_object_put(all);
	free(paths);
}

static void test_a_send_that_was_caught_in_flight_has_no_age(void **state UNUSED)
{
	struct connection conn = { .stats = { .counted = true, .sends = 1 },
				   .stats_at = system_now() - 100 * MSEC };

	assert_int_equal(view_oldest_send_ms(&conn), 0);
	conn.stats.oldest_ms = 1000;
	assert_true(view_oldest_send_ms(&conn) >= 1100);
	conn.stats.oldest_ms = 0;
	conn.stats_at -= 3 * SECOND; /* its process has frozen since */
	assert_true(view_oldest_send_ms(&conn) >= 3100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_ordinary_closes_do_not_push_out_a_fatal_one),
		cmocka_unit_test(test_only_its_own_process_updates_a_closed_connection),
		cmocka_unit_test(test_a_corrected_ending_is_listed_once_and_kept_as_fatal),
		cmocka_unit_test(test_an_exit_is_fatal_only_with_an_unhealed_failure),
		cmocka_unit_test(test_kills_in_an_outage_and_corrections_are_adopted_failures),
		cmocka_unit_test(test_replay_is_in_order_and_hides_other_users),
		cmocka_unit_test(test_replay_says_from_when_it_is_complete),
		cmocka_unit_test(test_series_of_adopted_failures_are_limited_and_private),
		cmocka_unit_test(test_a_reader_who_is_no_user_gets_totals_without_names),
		cmocka_unit_test(test_troubled_paths_get_series_before_sound_ones),
		cmocka_unit_test(test_a_send_that_was_caught_in_flight_has_no_age),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
