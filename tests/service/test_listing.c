/* Tests the replies that list connections in slices, through the daemon's real control socket. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/control/session.h"
#include "daemon/core/drain.h"
#include "lib/base/system.h"

/* Their list is larger than the kernel's buffer. */
#define MANY 1000
#define TURNS_MAX 100000
#define SLICE_BYTES_MAX (LISTING_SLICE_ENTRIES * 2048)

static struct config config;
static struct daemon the_daemon;
static char run_folder[32];
static struct evbuffer *received;
static int caller;

static struct end end_of(unsigned int number)
{
	return (struct end){ .id = { { 1, number >> 8, number & 0xff } } };
}

static struct connection *connection_of(unsigned int number)
{
	struct end end = end_of(number);

	return connection_find(the_daemon.core, &end);
}

static void add_connection(unsigned int number)
{
	struct record record = {
		.type = RECORD_CONNECTION,
		.owner = { .uid = getuid(), .pid = getpid() },
		.end = end_of(number),
		.binding = { .boot = { { 2 } }, .device = "rxe0", .mtu = 1024 },
	};

	assert_int_equal(core_restore(the_daemon.core, NO_SLOT, &record), 0);
}

static int set_up(void **state UNUSED)
{
	struct sockaddr_un address;

	TEXT_COPY(run_folder, "/tmp/rdmad-listing.XXXXXX");
	assert_true(mkdtemp(run_folder) && !setenv("RDMAD_RUN_DIR", run_folder, true));
	config_init(&config);
	the_daemon = (struct daemon){ .config = &config, .base = event_base_new() };
	the_daemon.core = core_new(&the_daemon, &config.settings, &(struct id){ { 1 } }, "here");
	assert_false(metrics_start(&the_daemon) || state_file_start(&the_daemon) ||
		     control_start(&the_daemon));
	for (unsigned int i = 0; i < MANY; i++)
		add_connection(i);
	received = evbuffer_new();
	caller = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	assert_false(system_socket_address(&address, CONTROL_SOCKET) ||
		     connect(caller, (struct sockaddr *)&address, sizeof(address)));
	return 0;
}

static int tear_down(void **state UNUSED)
{
	char ledger[sizeof(run_folder) + 8] = "";

	close(caller);
	evbuffer_free(received);
	control_stop(&the_daemon);
	core_free(the_daemon.core);
	user_schedulers_stop(&the_daemon);
	state_file_stop(&the_daemon);
	metrics_stop(&the_daemon);
	event_base_free(the_daemon.base);
	TEXT_APPEND(ledger, "%s/ledger", run_folder);
	unlink(ledger);
	rmdir(run_folder);
	return 0;
}

static void turn(void)
{
	event_base_loop(the_daemon.base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
}

static struct session *the_session(void)
{
	return list_first(&the_daemon.control->sessions, struct session, node);
}

/* Returns when the listing has begun. */
static void ask(const char *request)
{
	assert_int_equal(write(caller, request, strlen(request)), strlen(request));
	for (int turns = 0; !the_session() || !the_session()->held; turns++) {
		assert_true(turns < TURNS_MAX);
		turn();
	}
}

static json_object *read_line(void (*between_turns)(void))
{
	json_object *object;
	char *line;

	for (int turns = 0; !(line = evbuffer_readln(received, NULL, EVBUFFER_EOL_LF)); turns++) {
		size_t before = evbuffer_get_length(received);

		assert_true(turns < TURNS_MAX);
		turn();
		while (evbuffer_read(received, caller, -1) > 0)
			continue;
		if (between_turns && evbuffer_get_length(received) > before)
			between_turns();
	}
	object = json_tokener_parse(line);
	assert_non_null(object);
	free(line);
	return object;
}

static const char *text_of(json_object *object, const char *key)
{
	return json_object_get_string(json_object_object_get(object, key)) ?: "";
}

static unsigned int number_at(json_object *list, size_t index)
{
	char digits[5] = "";

	memcpy(digits, text_of(json_object_array_get_idx(list, index), "id") + 2, 4);
	return strtoul(digits, NULL, 16);
}

static void assert_lists_all(json_object *reply, const char *key)
{
	json_object *list = json_object_object_get(reply, key);

	assert_int_equal(json_object_array_length(list), MANY);
	for (unsigned int i = 0; i < MANY; i++)
		assert_int_equal(number_at(list, i), i);
	json_object_put(reply);
}

static void check_size_of_turn(void)
{
	static size_t before;
	size_t size = evbuffer_get_length(received);

	assert_true(size < before + SLICE_BYTES_MAX);
	before = size;
}

static void test_a_turn_of_the_loop_writes_one_slice(void **state UNUSED)
{
	json_object *reply;

	ask("{\"command\": \"status\"}\n{\"command\": \"devices\"}\n");
	reply = read_line(check_size_of_turn);
	assert_string_equal(text_of(reply, "ok"), "true");
	assert_non_null(json_object_object_get(reply, "listeners"));
	assert_lists_all(reply, "connections");
	reply = read_line(NULL);
	assert_non_null(json_object_object_get(reply, "devices"));
	json_object_put(reply);
}

static void test_an_unread_reply_holds_one_slice_until_its_caller_goes(void **state UNUSED)
{
	const struct user *user = connection_of(0)->user;

	ask("{\"command\": \"status\"}\n");
	for (int i = 0; i < 10 * MANY; i++)
		turn();
	assert_non_null(the_session()->held);
	assert_in_range(user->output_bytes, 1, SLICE_BYTES_MAX);
	shutdown(caller, SHUT_RDWR);
	for (int turns = 0; the_session(); turns++) {
		assert_true(turns < TURNS_MAX);
		turn();
	}
	assert_int_equal(user->output_bytes, 0);
}

/* Ends the connection that is to be listed next and any other, and adds more than a slice. */
static void churn(void)
{
	static unsigned int added, victim;
	struct connection *conn =
		connection_find(the_daemon.core, &the_session()->listing.next_end);

	if (conn)
		connection_free(conn);
	victim = (victim + 337) % MANY;
	if (connection_of(victim))
		connection_free(connection_of(victim));
	for (int i = 0; i <= LISTING_SLICE_ENTRIES; i++)
		add_connection(MANY + added++);
}

static void test_a_connection_that_stays_is_listed_once_whatever_others_do(void **state UNUSED)
{
	unsigned int times[MANY] = { 0 }, stayed = 0;
	json_object *reply, *list;

	ask("{\"command\": \"status\"}\n");
	reply = read_line(churn);
	list = json_object_object_get(reply, "connections");
	for (size_t i = 0; i < json_object_array_length(list); i++) {
		assert_true(number_at(list, i) < MANY);
		assert_int_equal(times[number_at(list, i)]++, 0);
	}
	for (unsigned int i = 0; i < MANY; i++) {
		stayed += connection_of(i) != NULL;
		assert_true(times[i] || !connection_of(i));
	}
	assert_in_range(stayed, MANY / 2, MANY - 100);
	json_object_put(reply);
}

static void test_events_during_a_snapshot_follow_it_in_order(void **state UNUSED)
{
	json_object *line;
	int64_t seq;

	ask("{\"command\": \"events\", \"snapshot\": true}\n");
	for (int i = 0; i < 3; i++)
		connection_notice(connection_of(i), NOTICE_CONNECTION_RESUMED, FAULT(REASON_NONE));
	line = read_line(NULL);
	seq = json_object_get_int64(json_object_object_get(line, "seq"));
	assert_lists_all(line, "connections");
	for (int i = 0; i < 3; i++) {
		line = read_line(NULL);
		assert_string_equal(text_of(line, "type"), "connection.resumed");
		assert_int_equal(json_object_get_int64(json_object_object_get(line, "seq")), ++seq);
		json_object_put(line);
	}
}

static void add_closed(unsigned int number)
{
	closed_add(the_daemon.control->closed, &(struct timespec){ 0 },
		   &(struct view){ .end = end_of(number), .uid = getuid() });
}

static void overwrite_closed(void)
{
	for (int i = 0; i < LISTING_SLICE_ENTRIES / 2; i++)
		add_closed(MANY);
}

static void test_closed_ones_are_listed_once_while_their_ring_turns(void **state UNUSED)
{
	for (unsigned int i = 0; i < MANY; i++)
		add_closed(i);
	ask("{\"command\": \"status\", \"closed\": true}\n");
	assert_lists_all(read_line(overwrite_closed), "connections");
	assert_true(closed_forgotten(the_daemon.control->closed) > 0);
}

static void test_a_closed_one_is_listed_once_if_its_ending_is_corrected(void **state UNUSED)
{
	const struct end ends[] = { end_of(0), end_of(MANY - 1) };
	enum ending_outcome before;

	for (unsigned int i = 0; i < MANY; i++)
		add_closed(i);
	ask("{\"command\": \"status\", \"closed\": true}\n");
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		assert_non_null(closed_correct_ending(the_daemon.control->closed, &ends[i],
						      &(struct identity){ .uid = getuid() },
						      &FAULT(REASON_DATA_LOST), &before));
	assert_lists_all(read_line(NULL), "connections");
}

static void test_a_drain_lists_all_that_remain(void **state UNUSED)
{
	turn();
	the_session()->viewer.admin = true;
	assert_int_equal(
		drain_restore(the_daemon.core, NO_SLOT, &(struct binding){ .device = "rxe0" }), 0);
	ask("{\"command\": \"drain\", \"device\": \"rxe0\"}\n");
	assert_lists_all(read_line(NULL), "remaining");
}

static void test_a_slice_ends_among_the_connections_of_other_users(void **state UNUSED)
{
	struct listing listing = { .core = the_daemon.core, .viewer.uid = getuid() + 1 };
	json_object *reply = json_tokener_parse("{\"connections\": []}");
	unsigned int slices = 1;

	assert_int_equal(listing_begin(&listing, reply, received, received), 0);
	while (listing_add_slice(&listing, received))
		slices++;
	assert_int_equal(slices, MANY / LISTING_SLICE_VISITS + 1);
	assert_int_equal(evbuffer_get_length(received), strlen("{\"connections\":[]}\n"));
	json_object_put(reply);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_a_turn_of_the_loop_writes_one_slice),
		TEST(test_an_unread_reply_holds_one_slice_until_its_caller_goes),
		TEST(test_a_connection_that_stays_is_listed_once_whatever_others_do),
		TEST(test_events_during_a_snapshot_follow_it_in_order),
		TEST(test_closed_ones_are_listed_once_while_their_ring_turns),
		TEST(test_a_closed_one_is_listed_once_if_its_ending_is_corrected),
		TEST(test_a_drain_lists_all_that_remain),
		TEST(test_a_slice_ends_among_the_connections_of_other_users),
	};

	signal(SIGPIPE, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
