/*
 * Tests particular messages: the largest of each format, values out of range, and later versions.
 */
#include <errno.h>
#include <string.h>

#include "lib/protocol/broker.h"
#include "lib/protocol/peer.h"
#include "lib/protocol/record.h"
#include "tests/unit/support.h"

#define FILL_TEXT(array, letter) memset(array, letter, sizeof(array) - 1)

static uint8_t wire[PEER_MESSAGE_MAX];

/* Static, so that its padding is zero like that of a decoded one. */
static const struct binding *longest_binding(void)
{
	static struct binding binding = {
		.boot = { { 9 } }, .stamp = UINT64_MAX, .mtu = MTU_MAX, .method = METHOD_DIRECT
	};

	binding.named = ip("203.0.113.2");
	binding.local = ip("2001:db8::1");
	binding.remote = ip("2001:db8::2");
	FILL_TEXT(binding.node, 'n');
	FILL_TEXT(binding.device, 'd');
	FILL_TEXT(binding.peer_device, 'p');
	return &binding;
}

static void test_longest_connection_fits_a_packet_and_arrives(void **state UNUSED)
{
	struct broker_message got, sent = { .type = BROKER_CONNECTION,
					    .end = { { { 7 } }, ROLE_ACCEPTOR },
					    .port = 7000,
					    .params.give_up_ms = 1234,
					    .binding = *longest_binding(),
					    .data.size = PRIVATE_DATA_MAX,
					    .generation = UINT32_MAX,
					    .fault = FAULT_CODE(REASON_SYSTEM, -5) };
	int size;

	FILL_TEXT(sent.host, 'h');
	FILL_TEXT(sent.params.device, 't');
	FILL_TEXT(sent.params.preferred, 'w');
	random_bytes(sent.data.bytes, PRIVATE_DATA_MAX);
	size = broker_encode(&sent, wire, BROKER_MESSAGE_MAX);
	assert_true(size > 0);
	assert_int_equal(broker_decode(&got, wire, size), size);
	assert_memory_equal(&got.end, &sent.end, sizeof(got.end));
	assert_memory_equal(&got.binding, longest_binding(), sizeof(got.binding));
	assert_memory_equal(&got.data, &sent.data, sizeof(got.data));
	assert_string_equal(got.host, sent.host);
	assert_string_equal(got.params.device, sent.params.device);
	assert_string_equal(got.params.preferred, sent.params.preferred);
	assert_true(got.port == 7000 && got.params.give_up_ms == 1234 &&
		    got.generation == UINT32_MAX && got.fault.code == -5);
}

static void test_hello_with_the_most_rails_fits_and_keeps_local_facts_back(void **state UNUSED)
{
	static struct rails ours = { .serial = 3, .count = RAILS_MAX }, theirs;
	struct peer_message got, sent = { .type = PEER_HELLO,
					  .version_min = PEER_VERSION_MIN,
					  .version_max = PEER_VERSION_MAX,
					  .boot = { { 1 } },
					  .instance = { { 2 } },
					  .rails = &ours };
	const struct rail *last = &theirs.rail[RAILS_MAX - 1];
	int size;

	FILL_TEXT(sent.node, 'n');
	for (unsigned int i = 0; i < RAILS_MAX; i++) {
		ours.rail[i] = (struct rail){ .port = i,
					      .address = ip("192.0.2.1"),
					      .prefix = 24,
					      .mtu = 1024,
					      .up = true,
					      .stamp = 5,
					      .interface = "eth0" };
		FILL_TEXT(ours.rail[i].device, 'd');
	}
	theirs = ours;
	size = peer_message_encode(&sent, wire, PEER_MESSAGE_MAX);
	assert_true(size > 0);
	assert_int_equal(peer_message_decode(&got, &theirs, wire, size), size);
	assert_true(theirs.serial == 3 && theirs.count == RAILS_MAX);
	assert_true(last->port == RAILS_MAX - 1 && last->prefix == 24 && last->mtu == 1024 &&
		    last->up);
	assert_true(!last->stamp && !last->interface[0]);

	ours.count++;
	assert_int_equal(peer_message_encode(&sent, wire, PEER_MESSAGE_MAX), -EBADMSG);
}

static void test_longest_record_fits_its_slot_and_a_zeroed_slot_is_free(void **state UNUSED)
{
	struct record got, kept = { .type = RECORD_CONNECTION,
				    .owner = { 1000, 42, UINT64_MAX, 77 },
				    .port = 7000,
				    .binding = *longest_binding(),
				    .ending = FAULT_REMOTE(REASON_CLOSED),
				    .announced = { { [15] = 5 } } };
	uint8_t slot[RECORD_SIZE];
	int size = record_encode(&kept, slot);

	assert_true(size > 0);
	assert_int_equal(record_decode(&got, slot), size);
	assert_memory_equal(&got.owner, &kept.owner, sizeof(got.owner));
	assert_memory_equal(&got.binding, longest_binding(), sizeof(got.binding));
	assert_true(got.port == 7000 && got.ending.reason == REASON_CLOSED && got.ending.remote);
	assert_true(id_equal(&got.announced, &kept.announced));

	memset(slot, 0, sizeof(slot));
	assert_true(record_decode(&got, slot) > 0 && got.type == RECORD_FREE);
	memset(slot, 0xff, sizeof(slot));
	assert_int_equal(record_decode(&got, slot), -EBADMSG);
}

/* One function describes both directions, so what cannot be written cannot be read. */
static void test_values_out_of_range_are_refused(void **state UNUSED)
{
	static const struct {
		struct broker_message good, bad;
	} pairs[] = {
#define PAIR(kind, member, good, bad)                                                              \
	{                                                                                          \
		{ .type = (kind), .end.id = { { 1 } }, .member = (good) },                         \
		{                                                                                  \
			.type = (kind), .end.id = { { 1 } }, .member = (bad)                       \
		}                                                                                  \
	}
		PAIR(BROKER_PROBE, end.role, ROLE_ACCEPTOR, ROLE_ACCEPTOR + 1),
		PAIR(BROKER_LISTEN, params.retry_count, 6, 7),
		PAIR(BROKER_LISTEN, params.ack_timeout, PARAM_DEFAULT, 32),
		PAIR(BROKER_LISTEN, params.mode, MODE_COUNT - 1, MODE_COUNT),
		PAIR(BROKER_CLOSE, data.size, PRIVATE_DATA_MAX, PRIVATE_DATA_MAX + 1),
		PAIR(BROKER_PREPARED, qp.qpn, PSN_MASK, PSN_MASK + 1),
		PAIR(BROKER_ACTIVATE, setup.mtu, MTU_MAX, 2 * MTU_MAX),
		PAIR(BROKER_ACTIVATE, setup.mtu, 1024, 1500),
		PAIR(BROKER_COMMIT, binding.mtu, MTU_MIN, MTU_MIN / 2),
		PAIR(BROKER_ADOPT, claim.mtu, MTU_MIN, 0),
		PAIR(BROKER_KEY, key.step, KEY_UNKNOWN, KEY_UNKNOWN + 1),
#undef PAIR
		{ { .type = BROKER_ADOPT,
		    .end.id = { { 1 } },
		    .claim = { .mtu = MTU_MIN, .lmc = LMC_MAX } },
		  { .type = BROKER_ADOPT,
		    .end.id = { { 1 } },
		    .claim = { .mtu = MTU_MIN, .lmc = LMC_MAX + 1 } } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		if (broker_encode(&pairs[i].good, wire, sizeof(wire)) <= 0 ||
		    broker_encode(&pairs[i].bad, wire, sizeof(wire)) != -EBADMSG)
			fail_msg("pair %zu", i);
}

static void test_frozen_follows_what_a_released_daemon_reads_of_a_state(void **state UNUSED)
{
	for (uint32_t atomics = 0; atomics <= ATOMICS_HELD; atomics++) {
		struct peer_message got,
			sent = { .type = PEER_STATE, .end.id = { { 1 } }, .atomics = atomics };
		int released_size = peer_message_encode(&sent, wire, sizeof(wire)), size;
		struct rails rails;

		sent.frozen = 1;
		size = peer_message_encode(&sent, wire, sizeof(wire));
		assert_int_equal(peer_message_decode(&got, &rails, wire, size), size);
		assert_true(got.atomics == atomics && got.frozen);
		assert_int_equal(peer_message_decode(&got, &rails, wire, size - 4), released_size);
		assert_true(got.atomics == atomics && !got.frozen);
	}
}

static void test_rail_details_follow_what_a_released_daemon_reads(void **state UNUSED)
{
	static struct rails ours = { .count = 1 }, theirs;
	struct peer_message got, sent = { .version_min = PEER_VERSION_MIN,
					  .version_max = PEER_VERSION_MAX,
					  .boot = { { 1 } },
					  .instance = { { 2 } },
					  .rails = &ours };

	for (unsigned int i = 0; i < 4; i++) {
		bool details = i % 2;
		int size;

		sent.type = i < 2 ? PEER_HELLO : PEER_RAILS;
		sent.features = sent.rail_features = details ? PEER_FEATURE_RAIL_DETAILS : 0;
		ours.rail[0] = (struct rail){ .device = "mlx5_0",
					      .address = ip("192.0.2.1"),
					      .mtu = 1024,
					      .speed = details * 400000,
					      .spreadable = details };
		size = peer_message_encode(&sent, wire, PEER_MESSAGE_MAX);
		assert_int_equal(peer_message_decode(&got, &theirs, wire, size), size);
		assert_true(theirs.rail[0].speed == ours.rail[0].speed &&
			    theirs.rail[0].spreadable == details);
	}
}

static void test_hello_of_a_later_version_gives_its_range(void **state UNUSED)
{
	struct peer_message got, sent = { .type = PEER_HELLO,
					  .version_min = PEER_VERSION_MAX + 1,
					  .version_max = PEER_VERSION_MAX + 2 };
	static struct rails rails;
	int size;

	random_bytes(wire, 200);
	size = peer_message_encode(&sent, wire, 200);
	assert_true(size > 0);
	assert_int_equal(peer_message_decode(&got, &rails, wire, 200), size);
	assert_true(got.version_min == sent.version_min && got.version_max == sent.version_max);
}

static void test_cm_token_survives_padding_and_refuses_other_data(void **state UNUSED)
{
	uint8_t padded[56] = { 0 };
	uint64_t token;

	assert_int_equal(cm_token_decode(&token, padded, sizeof(padded)), -EBADMSG);
	assert_int_equal(cm_token_decode(&token, NULL, sizeof(padded)), -EBADMSG);
	cm_token_encode(0x1122334455667788, padded);
	assert_int_equal(cm_token_decode(&token, padded, CM_TOKEN_SIZE - 1), -EBADMSG);
	assert_int_equal(cm_token_decode(&token, padded, sizeof(padded)), CM_TOKEN_SIZE);
	assert_int_equal(token, 0x1122334455667788);
}

static void test_every_reason_has_its_own_id_an_errno_and_a_sentence(void **state UNUSED)
{
	/* REASON_COUNT stands for a reason from a later version. */
	for (unsigned int reason = 1; reason <= REASON_COUNT; reason++) {
		struct fault fault = FAULT(reason), mirrored = fault_mirror(fault);

		assert_non_null(fault_reason_id(&fault));
		assert_true(fault_errno(&fault) < 0 && mirrored.remote);
		assert_in_range(strlen(fault_describe(&mirrored).text), 10,
				sizeof(struct fault_text) - 2);
		for (unsigned int other = 0; other < reason; other++)
			assert_string_not_equal(fault_reason_id(&fault),
						fault_reason_id(&FAULT(other)));
	}
}

static void test_every_unsupported_feature_has_its_own_sentence(void **state UNUSED)
{
	/* 0 has the sentence that a feature from a later version gets. */
	for (int what = 1; what < UNSUPPORTED_COUNT; what++)
		for (int other = 0; other < what; other++)
			assert_string_not_equal(fault_describe(&FAULT_UNSUPPORTED(what)).text,
						fault_describe(&FAULT_UNSUPPORTED(other)).text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_longest_connection_fits_a_packet_and_arrives),
		cmocka_unit_test(test_hello_with_the_most_rails_fits_and_keeps_local_facts_back),
		cmocka_unit_test(test_longest_record_fits_its_slot_and_a_zeroed_slot_is_free),
		cmocka_unit_test(test_values_out_of_range_are_refused),
		cmocka_unit_test(test_frozen_follows_what_a_released_daemon_reads_of_a_state),
		cmocka_unit_test(test_rail_details_follow_what_a_released_daemon_reads),
		cmocka_unit_test(test_hello_of_a_later_version_gives_its_range),
		cmocka_unit_test(test_cm_token_survives_padding_and_refuses_other_data),
		cmocka_unit_test(test_every_reason_has_its_own_id_an_errno_and_a_sentence),
		cmocka_unit_test(test_every_unsupported_feature_has_its_own_sentence),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
