/* Tests the outbox on a real SEQPACKET socket with a minimal send buffer. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/outbox.h"
#include "tests/unit/support.h"

#define LIMIT 8192
#define WORDS_MAX 64

static struct outbox outbox;
static int writer, reader;
static uint32_t sent, received;

static int open_pair(void **state UNUSED)
{
	int fds[2], room = 1;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds))
		return -1;
	writer = fds[0];
	reader = fds[1];
	sent = received = 0;
	outbox_init(&outbox, LIMIT);
	return setsockopt(writer, SOL_SOCKET, SO_SNDBUF, &room, sizeof(room));
}

static int close_pair(void **state UNUSED)
{
	outbox_clear(&outbox);
	close(writer);
	if (reader >= 0)
		close(reader);
	return 0;
}

static size_t size_of(uint32_t number)
{
	return (1 + number % WORDS_MAX) * sizeof(number);
}

static int send_next(void)
{
	uint32_t message[WORDS_MAX] = { sent };
	int error = outbox_add(&outbox, message, size_of(sent));

	sent += !error;
	assert_in_range(outbox.bytes, 0, LIMIT);
	return error;
}

static bool receive_next(void)
{
	uint8_t bytes[PACKET_MAX];
	ssize_t size = recv(reader, bytes, sizeof(bytes), MSG_DONTWAIT | MSG_TRUNC);
	struct span packet = { bytes, size };

	if (size < 0)
		return false;
	assert_in_range(size, 1, PACKET_MAX);
	while (packet.size) {
		struct span message = packet_take(&packet);

		assert_int_equal(message.size, size_of(received));
		assert_memory_equal(message.bytes, &received, sizeof(received));
		received++;
	}
	return true;
}

static void fill(void)
{
	int error;

	while (!(error = send_next()))
		assert_int_equal(outbox_flush(&outbox, writer), 0);
	assert_int_equal(error, -ENOBUFS);
}

static void test_messages_share_a_packet_until_it_is_full(void **state UNUSED)
{
	while (!outbox_has_full_packet(&outbox))
		assert_int_equal(send_next(), 0);
	assert_false(receive_next());
	assert_int_equal(outbox_flush(&outbox, writer), 0);
	assert_true(receive_next());
	assert_true(outbox.bytes < PACKET_MAX && received > 1 && received == sent - 1);
}

static void test_reader_who_keeps_up_costs_no_allocation(void **state UNUSED)
{
	for (int i = 0; i < 3; i++) {
		assert_int_equal(send_next(), 0);
		assert_ptr_equal(outbox.packets.next, &outbox.own.node);
		assert_int_equal(outbox_flush(&outbox, writer), 0);
		assert_true(receive_next());
	}
}

static void test_message_too_long_for_a_packet_is_refused(void **state UNUSED)
{
	static const uint8_t message[PACKET_MAX];

	assert_int_equal(outbox_add(&outbox, message, PACKET_MAX - 1), -EMSGSIZE);
	assert_true(outbox_empty(&outbox));
	assert_int_equal(outbox_add(&outbox, message, PACKET_MAX - 2), 0);
}

static void test_message_that_overruns_its_packet_comes_out_empty(void **state UNUSED)
{
	static const uint8_t bytes[] = { 0, 1, 'a', 0, 2, 'b', 'c' };

	for (size_t size = 3; size < sizeof(bytes); size++) {
		struct span packet = { bytes, size };

		assert_int_equal(packet_take(&packet).size, 1);
		assert_int_equal(packet_take(&packet).size, 0);
		assert_int_equal(packet.size, 0);
	}
}

static void test_messages_arrive_whole_and_in_order_whatever_the_pace(void **state UNUSED)
{
	unsigned int refused = 0;

	random_seed(1);
	for (int step = 0; step < 20000; step++) {
		bool reader_is_slow = step / 1000 % 2;

		if (!random_below(4))
			assert_int_equal(outbox_flush(&outbox, writer), 0);
		else if (random_below(64) < (reader_is_slow ? 63U : 16U))
			refused += send_next() == -ENOBUFS;
		else
			receive_next();
	}
	do
		assert_int_equal(outbox_flush(&outbox, writer), 0);
	while (receive_next());
	assert_true(refused > 0 && sent > 1000 && received == sent);
	assert_true(outbox_empty(&outbox) && outbox.bytes == 0);
}

static void test_clear_gives_the_whole_limit_back(void **state UNUSED)
{
	fill();
	assert_false(outbox_empty(&outbox));
	outbox_clear(&outbox);
	assert_true(outbox_empty(&outbox) && outbox.bytes == 0);
}

static void test_closed_reader_is_an_error_and_not_a_signal(void **state UNUSED)
{
	fill();
	while (receive_next())
		continue;
	close(reader);
	reader = -1;
	assert_int_equal(outbox_flush(&outbox, writer), -EPIPE);
}

int main(void)
{
#define TEST(function) cmocka_unit_test_setup_teardown(function, open_pair, close_pair)
	const struct CMUnitTest tests[] = {
		TEST(test_messages_share_a_packet_until_it_is_full),
		TEST(test_reader_who_keeps_up_costs_no_allocation),
		TEST(test_message_too_long_for_a_packet_is_refused),
		cmocka_unit_test(test_message_that_overruns_its_packet_comes_out_empty),
		TEST(test_messages_arrive_whole_and_in_order_whatever_the_pace),
		TEST(test_clear_gives_the_whole_limit_back),
		TEST(test_closed_reader_is_an_error_and_not_a_signal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
