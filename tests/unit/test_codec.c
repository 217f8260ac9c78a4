/* Tests the codec's integers, booleans and text, from which every message is built. */
#include <errno.h>
#include <string.h>

#include "lib/protocol/codec.h"
#include "tests/unit/support.h"

static void test_integers_are_big_endian_and_keep_their_sign(void **state UNUSED)
{
	static const uint8_t wire[] = { 1,    2,    3, 4, 5, 6, 0xff, 0xff, 0xff,
					0xfe, 0x80, 0, 0, 0, 0, 0,    0,    7 };
	uint8_t written[sizeof(wire)];
	struct codec codecs[] = { codec_decoder(wire, sizeof(wire)),
				  codec_encoder(written, sizeof(written)) };
	uint16_t u16 = 0;
	uint32_t u32 = 0;
	int32_t i32 = 0;
	uint64_t u64 = 0;

	for (size_t i = 0; i < ARRAY_SIZE(codecs); i++) {
		codec_u16(&codecs[i], &u16);
		codec_u32(&codecs[i], &u32);
		codec_i32(&codecs[i], &i32);
		codec_u64(&codecs[i], &u64);
		assert_int_equal(codec_finish(&codecs[i]), sizeof(wire));
		assert_true(u16 == 0x0102 && u32 == 0x03040506 && i32 == -2 &&
			    u64 == 0x8000000000000007);
	}
	assert_memory_equal(written, wire, sizeof(wire));
}

static void test_failure_is_sticky(void **state UNUSED)
{
	struct codec codec = codec_decoder("abc", 3);
	uint32_t too_wide = 0;
	uint8_t would_fit = 0;

	codec_u32(&codec, &too_wide);
	codec_u8(&codec, &would_fit);
	assert_int_equal(codec_finish(&codec), -EBADMSG);
	assert_int_equal(would_fit, 0);
}

static void test_boolean_is_zero_or_one(void **state UNUSED)
{
	for (unsigned int byte = 0; byte < 256; byte++) {
		uint8_t wire = byte;
		struct codec codec = codec_decoder(&wire, 1);
		bool value = false;

		codec_bool(&codec, &value);
		assert_int_equal(codec_finish(&codec), byte <= 1 ? 1 : -EBADMSG);
	}
}

static int decode_text(const char *wire, size_t size, char text[5])
{
	struct codec codec = codec_decoder(wire, size);

	codec_text(&codec, text, 5);
	return codec_finish(&codec);
}

static void test_text_arrives_terminated_and_printable(void **state UNUSED)
{
	char text[5] = "....";

	assert_int_equal(decode_text("\2hi", 3, text), 3);
	assert_string_equal(text, "hi");
	assert_int_equal(decode_text("\4\033x\n\377", 5, text), 5);
	assert_string_equal(text, "?x??");
}

static void test_text_that_is_too_long_cut_or_holds_a_nul_is_refused(void **state UNUSED)
{
	char text[5] = "";

	assert_int_equal(decode_text("\5hello", 6, text), -EBADMSG);
	assert_int_equal(decode_text("\4hi", 3, text), -EBADMSG);
	assert_int_equal(decode_text("\3h\0i", 4, text), -EBADMSG);
}

static void test_unterminated_text_is_cut_to_what_a_reader_accepts(void **state UNUSED)
{
	char text[5] = { 'h', 'e', 'l', 'l', 'o' }, wire[8];
	struct codec codec = codec_encoder(wire, sizeof(wire));

	CODEC_TEXT(&codec, text);
	assert_int_equal(decode_text(wire, codec_finish(&codec), text), 5);
	assert_string_equal(text, "hell");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_integers_are_big_endian_and_keep_their_sign),
		cmocka_unit_test(test_failure_is_sticky),
		cmocka_unit_test(test_boolean_is_zero_or_one),
		cmocka_unit_test(test_text_arrives_terminated_and_printable),
		cmocka_unit_test(test_text_that_is_too_long_cut_or_holds_a_nul_is_refused),
		cmocka_unit_test(test_unterminated_text_is_cut_to_what_a_reader_accepts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
