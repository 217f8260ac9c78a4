/*
 * Tests properties of every broker and peer message, whatever its layout.
 *
 * A random walk starts from one valid message of each type, changes a byte at a time, and keeps the
 * changes that the decoder accepts. A new field or type is therefore covered without any change to
 * this file.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/protocol/broker.h"
#include "lib/protocol/peer.h"
#include "tests/unit/support.h"

#define STEPS 1500
#define STEPS_BETWEEN_CUTS 300
#define GARBAGE_ROUNDS 20000
#define ROOM PEER_MESSAGE_MAX

struct format {
	size_t most;
	uint8_t known[2][2]; /* ranges of types that must have a sample */
	int (*sample)(uint8_t type, void *buffer, size_t size);
	/* Both work on one message of the format's own. */
	int (*decode)(const void *buffer, size_t size);
	int (*encode)(void *buffer, size_t size);
};

static struct broker_message broker_message;
static struct peer_message peer_message;
static struct rails rails;

static int sample_broker(uint8_t type, void *buffer, size_t size)
{
	broker_message = (struct broker_message){ .type = type,
						  .end.id = { { 1 } },
						  .setup.mtu = MTU_MIN,
						  .claim.mtu = MTU_MIN,
						  .risks_receive = 1,
						  .matched = { { 2 } } };
	return broker_encode(&broker_message, buffer, size);
}

static int decode_broker(const void *buffer, size_t size)
{
	return broker_decode(&broker_message, buffer, size);
}

static int encode_broker(void *buffer, size_t size)
{
	return broker_encode(&broker_message, buffer, size);
}

static int sample_peer(uint8_t type, void *buffer, size_t size)
{
	rails.count = 2;
	rails.rail[0] = rails.rail[1] =
		(struct rail){ .device = "rxe0", .address = ip("192.0.2.1"), .mtu = MTU_MIN };
	peer_message = (struct peer_message){ .type = type,
					      .version_min = PEER_VERSION_MIN,
					      .version_max = PEER_VERSION_MAX,
					      .boot = { { 1 } },
					      .instance = { { 2 } },
					      .rails = &rails,
					      .mtu = MTU_MIN,
					      .claim.mtu = MTU_MIN,
					      .pause_number = 1,
					      .risks_receive = 1,
					      .fault = FAULT(REASON_CLOSED) };
	return peer_message_encode(&peer_message, buffer, size);
}

static int decode_peer(const void *buffer, size_t size)
{
	return peer_message_decode(&peer_message, &rails, buffer, size);
}

static int encode_peer(void *buffer, size_t size)
{
	return peer_message_encode(&peer_message, buffer, size);
}

static struct format broker_format = {
	BROKER_MESSAGE_MAX, { { BROKER_HELLO, BROKER_ENDING }, { BROKER_WELCOME, BROKER_CONTACT } },
	sample_broker,	    decode_broker,
	encode_broker,
};

static struct format peer_format = {
	PEER_MESSAGE_MAX, { { PEER_HELLO, PEER_BUSY }, { PEER_MATCH, PEER_KEY } },
	sample_peer,	  decode_peer,
	encode_peer,
};

/* On the heap and of the exact size, so that ASan sees one byte too many. */
static void *exact_copy(const void *bytes, size_t size)
{
	void *copy = malloc(MAX(size, 1));

	assert_non_null(copy);
	return memcpy(copy, bytes, size);
}

static int decode_exactly(const struct format *format, const void *bytes, size_t size)
{
	void *copy = exact_copy(bytes, size);
	int used = format->decode(copy, size);

	free(copy);
	return used;
}

/* The only change allowed is that unprintable text comes back as question marks. */
static void check_round_trip(const struct format *format, const uint8_t *wire, int size)
{
	static uint8_t again[ROOM];

	assert_int_equal(decode_exactly(format, wire, size), size);
	assert_int_equal(format->encode(again, format->most), size);
	for (int i = 0; i < size; i++)
		if (again[i] != wire[i] && (again[i] != '?' || (wire[i] >= ' ' && wire[i] <= '~')))
			fail_msg("type %u: byte %d was %u, and came back as %u", wire[0], i,
				 wire[i], again[i]);
}

/* Keeps only the first `kept` optional fields of the decoded message, and returns its size. */
static int size_with_optional_fields(const struct format *format, int kept)
{
	static uint8_t shorter[ROOM];

	broker_message.params.preferred[0] = peer_message.preferred[0] = '\0';
	if (kept < 2)
		broker_message.preferred_id = peer_message.frozen = peer_message.risks_receive = 0;
	if (kept < 1) {
		broker_message.device_id = broker_message.holds_atomics = 0;
		broker_message.risks_receive = peer_message.pause_number = 0;
		peer_message.atomics = peer_message.holds_atomics = peer_message.rail_features = 0;
	}
	return format->encode(shorter, format->most);
}

/* A message that is cut within an optional field is the message without it and those after it. */
static void check_every_cut(const struct format *format, const uint8_t *wire, int size)
{
	int sizes[3];
	bool has_details;

	assert_int_equal(format->decode(wire, size), size);
	has_details = format == &peer_format && peer_message.rail_features;
	for (int kept = 2; kept >= 0; kept--)
		sizes[kept] = size_with_optional_fields(format, kept);
	for (int cut = 0; cut < size; cut++) {
		int whole = MIN((cut - sizes[0]) / (int)sizeof(uint32_t), 2);

		if (decode_exactly(format, wire, cut) !=
		    (cut < sizes[0] || (has_details && whole) ? -EBADMSG : sizes[whole]))
			fail_msg("type %u: %d of its %d bytes were accepted", wire[0], cut, size);
	}
	assert_int_equal(format->decode(wire, size), size);
	for (int cut = 0; cut < size; cut++) {
		void *small = exact_copy(wire, cut);

		assert_int_equal(format->encode(small, cut), -EBADMSG);
		free(small);
	}
}

/* Returns how many of its changes were accepted. */
static unsigned int walk(const struct format *format, uint8_t *wire, int size)
{
	unsigned int accepted = 0;

	for (int step = 0; step < STEPS; step++) {
		int place = size > 1 ? 1 + random_below(size - 1) : 1, used;
		uint8_t old = wire[place];

		wire[place] = random_below(2) ? random_below(256) : random_below(4);
		used = format->decode(wire, format->most);
		if (used < 0) {
			assert_int_equal(used, -EBADMSG);
			wire[place] = old;
		} else {
			size = used;
			accepted++;
		}
		check_round_trip(format, wire, size);
		if (step % STEPS_BETWEEN_CUTS == 0)
			check_every_cut(format, wire, size);
	}
	return accepted;
}

static bool is_known(const struct format *format, unsigned int type)
{
	for (size_t i = 0; i < ARRAY_SIZE(format->known); i++)
		if (type >= format->known[i][0] && type <= format->known[i][1])
			return true;
	return false;
}

static void test_round_trip_and_truncation(void **state)
{
	const struct format *format = *state;
	static uint8_t wire[ROOM];

	for (unsigned int type = 0; type < 256; type++) {
		int size;

		/* A byte of 1 is valid in any field that a changed length may move onto it. */
		memset(wire, 1, sizeof(wire));
		size = format->sample(type, wire, format->most);
		if (size < 0 && is_known(format, type))
			fail_msg("the sample is not a valid message of type %u", type);
		random_seed(type);
		if (size > 0)
			assert_true(walk(format, wire, size) > STEPS / 4);
	}
}

static void test_garbage(void **state)
{
	const struct format *format = *state;
	unsigned int accepted = 0;
	uint8_t wire[300] = { 0 };

	random_seed(1);
	for (int round = 0; round < GARBAGE_ROUNDS; round++) {
		/* Random bytes would fail at the first field with a range; small ones go deeper. */
		unsigned int size = random_below(sizeof(wire)), bound = random_below(2) ? 256 : 2;
		int used;

		for (unsigned int i = 0; i < size; i++)
			wire[i] = random_below(bound);
		wire[0] = random_below(128);
		used = decode_exactly(format, wire, size);
		if (used == -EBADMSG)
			continue;
		assert_in_range(used, 1, size);
		check_round_trip(format, wire, used);
		accepted++;
	}
	assert_in_range(accepted, 100, GARBAGE_ROUNDS / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		{ "test_broker_messages_come_back_whole_or_not_at_all",
		  test_round_trip_and_truncation, NULL, NULL, &broker_format },
		{ "test_peer_messages_come_back_whole_or_not_at_all",
		  test_round_trip_and_truncation, NULL, NULL, &peer_format },
		{ "test_broker_garbage_is_refused_or_is_a_message", test_garbage, NULL, NULL,
		  &broker_format },
		{ "test_peer_garbage_is_refused_or_is_a_message", test_garbage, NULL, NULL,
		  &peer_format },
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
