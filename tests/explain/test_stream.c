/*
 * Tests the scanner on whole streams: the size of reads never changes a report, text is told from
 * binary data, and no input makes the output unsafe to print. Random input comes from fixed seeds.
 */
#include <iconv.h>
#include <json-c/json.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "cli/explain/printable.h"
#include "tests/explain/messages.h"
#include "tests/explain/support.h"

#define LOG_SIZE 200000
#define SEEDS 12

static char buffer[1 << 22];

/* Fills the buffer with pieces of messages, escapes and random bytes. */
static void make_junk(uint64_t seed)
{
	static const char *const specials[] = {
		"\n",
		"\r\n",
		"\r",
		"\033[",
		"\033]0;title\a",
		"\\n",
		"\\u001b[0m",
		"#012",
		"> ",
		"\xc2\x9b",
		"\xe2\x80\xae",
		"\xed\xa0\x80",
		"\xf0\x9f\x98\x80",
		" ",
	};

	for (size_t size = 0; size < LOG_SIZE;) {
		const char *text = messages[random_below(&seed, message_count)].text;
		size_t length;

		switch (random_below(&seed, 4)) {
		case 0:
			text = specials[random_below(&seed, ARRAY_SIZE(specials))];
			break;
		case 1:
			text += random_below(&seed, strlen(text));
			break;
		case 2:
			buffer[size - (size ? random_below(&seed, size < 40 ? size : 40) : 0)] =
				(char)random_below(&seed, 256);
			continue;
		default:
			break;
		}
		length = strlen(text);
		memcpy(buffer + size, text, length + 1);
		size += length;
	}
}

static void test_the_size_of_reads_never_changes_the_report(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct report report;
		char *whole, *pieces;

		make_junk(seed);
		if (seed % 4 == 0) {
			buffer[0] = (char)0xff;
			buffer[1] = (char)0xfe;
		}
		scan_bytes(&report, buffer, LOG_SIZE, 0);
		assert_true(seed % 4 == 0 || report.flushes > 0);
		whole = render(&report, true);
		scan_bytes(&report, buffer, LOG_SIZE, seed);
		pieces = render(&report, true);
		assert_string_equal(whole, pieces);
		free(whole);
		free(pieces);
	}
}

/* Random indents make the messages straddle every block and window differently. */
static void test_no_message_is_lost_or_doubled_at_a_boundary(void **state)
{
	static const char line[] =
		"\033[31mapp: wc status 5 (Work Request Flushed Error)\033[0m, vendor_err 249\r\n";
	static const char last[] = "app: wr_id 7 status 12 vendor_err 129";
	size_t size = 0, count = 0;
	struct report report;
	uint64_t seed = 1;

	(void)state;
	while (size < sizeof(buffer) - 1024) {
		size_t indent = random_below(&seed, 16);

		memset(buffer + size, '.', indent);
		size = stpcpy(buffer + size + indent, line) - buffer;
		count++;
	}
	size = stpcpy(buffer + size, last) - buffer;
	scan_bytes(&report, buffer, size, 7);
	assert_int_equal(report.flushes, count);
	assert_int_equal(report.lines, count + 1);
	assert_int_equal(report.error_count, 1);
	assert_int_equal(report.errors[0].error.context.location.line, count + 1);
	assert_string_equal(report.errors[0].error.excerpt, last);
}

static void test_an_error_is_found_in_the_middle_of_a_huge_line(void **state)
{
	static const char message[] = " Failed status 12: wr_id 0 syndrom 0x81 ";
	char summary[SUMMARY_MAX];
	struct report report;

	(void)state;
	memset(buffer, 'x', sizeof(buffer));
	memcpy(buffer + sizeof(buffer) / 2, message, sizeof(message) - 1);
	scan_bytes(&report, buffer, sizeof(buffer), 0);
	assert_string_equal(summarise(&report, summary), "status=12 vendor_err=129");
	assert_int_equal(report.lines, 1);
	assert_non_null(strstr(report.errors[0].error.excerpt, message));
}

static void test_lines_are_numbered_as_grep_numbers_them(void **state)
{
	/* U+4E0A holds the byte of a newline, and D800 is half a character. */
	static const char wide[] = "\xff\xfe\x0a\x4e\x00\xd8\n\0W\0R\0 \0f\0l\0u\0s\0h\0e\0d\0";
	struct report report;

	(void)state;
	scan_text(&report, "\n\r\n10%\r20%\r{\"log\":\"a\\nb\"}\n>\n  \nWR flushed\n");
	assert_int_equal(report.first_flush.line, 6);
	assert_int_equal(report.lines, 6);
	scan_bytes(&report, wide, sizeof(wide) - 1, 3);
	assert_int_equal(report.first_flush.line, 2);
	scan_text(&report, "");
	assert_int_equal(report.lines, 0);
}

static void test_random_bytes_and_zeros_are_not_text(void **state)
{
	struct report report;

	(void)state;
	for (uint64_t run = 0, seed = 1; run < 400; run++) {
		size_t size = 64 << run % 8;

		for (size_t i = 0; i < size; i++)
			buffer[i] = (char)random_below(&seed, 256);
		assert_int_equal(scan_bytes(&report, buffer, size, run), CONTENT_BINARY);
	}
	/* The last of them again, as if it were UTF-16. */
	buffer[0] = (char)0xff;
	buffer[1] = (char)0xfe;
	assert_int_equal(scan_bytes(&report, buffer, 4096, 0), CONTENT_BINARY);
	memset(buffer, 0, 4096);
	assert_int_equal(scan_bytes(&report, buffer, 4096, 0), CONTENT_BINARY);
}

/* Converts UTF-8 into the buffer, and returns the size. */
static size_t encode(const char *text, const char *charset)
{
	size_t left = strlen(text), room = sizeof(buffer);
	iconv_t converter = iconv_open(charset, "UTF-8");
	char *in = (char *)text, *out = buffer;

	assert_int_equal(iconv(converter, &in, &left, &out, &room), 0);
	iconv_close(converter);
	return out - buffer;
}

static void test_logs_in_common_encodings_are_text(void **state)
{
#define ACCENTED "r\u00e9seau: wc status 12"
#define MARKED "\ufeff" ACCENTED " \u4e0a\U0001f600"
	static const struct {
		const char *charset, *log, *excerpt;
	} cases[] = {
		{ "UTF-8", ACCENTED, ACCENTED },
		{ "UTF-8", MARKED, &MARKED[3] },
		{ "UTF-16LE", MARKED, &MARKED[3] },
		{ "UTF-16BE", MARKED, &MARKED[3] },
		{ "UTF-32LE", MARKED, &MARKED[3] },
		{ "UTF-32BE", MARKED, &MARKED[3] },
		{ "UTF-16LE", ACCENTED, "r?seau: wc status 12" },
		{ "ISO-8859-1", ACCENTED, "r?seau: wc status 12" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		size_t size = encode(cases[i].log, cases[i].charset);
		struct report report;

		assert_int_equal(scan_bytes(&report, buffer, size, i), CONTENT_TEXT);
		assert_string_equal(report.errors[0].error.excerpt, cases[i].excerpt);
	}
}

/* A crash, or rotation by truncating, leaves a run of NULs in a log. */
static void test_a_log_with_a_hole_or_a_little_junk_is_text(void **state)
{
	char *end = buffer + 100000;
	struct report report;

	(void)state;
	memset(buffer, 0, end - buffer);
	for (int i = 0; i < 20; i++)
		end = stpcpy(end, i == 10 ? "\1\xff\2\n" : "\033[1mall is well\033[m\17\a\n");
	assert_int_equal(scan_bytes(&report, buffer, end - buffer, 0), CONTENT_TEXT);
	assert_int_equal(report.lines, 20);
}

/* journalctl -o json-seq puts RS before each record. */
static void test_a_log_that_starts_with_one_control_is_text(void **state)
{
	struct report report;
	int size = sprintf(buffer, "\36{\"__CURSOR\":\"%0120d\",\"MESSAGE\":\"all is well\"}\n", 0);

	(void)state;
	assert_int_equal(scan_bytes(&report, buffer, size, 0), CONTENT_TEXT);
	buffer[1] = '\4';
	memset(buffer + size, 'x', 1000);
	assert_int_equal(scan_bytes(&report, buffer, size + 1000, 0), CONTENT_BINARY);
}

static void test_a_log_in_another_script_or_with_a_shell_prompt_is_text(void **state)
{
	static const char *const lines[] = {
		"\xf3\xcf\xc5\xc4\xc9\xce\xc5\xce\xc9\xc5 ok\n", /* KOI8-R */
		"\xc1\xac\xbd\xd3\xd2\xd1\xbd\xa8\xc1\xa2\n",	 /* GBK */
		"root@host-a \ue0b0 ibstat\n",
	};
	struct report report;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		int size = 0;

		while (size < 1000)
			size += sprintf(buffer + size, "%s", lines[i]);
		assert_int_equal(scan_bytes(&report, buffer, size, 0), CONTENT_TEXT);
	}
}

static void assert_safe_utf8(const char *text)
{
	mbstate_t shift = { 0 };

	for (size_t left = strlen(text); left;) {
		wchar_t c = 0;
		size_t length = mbrtowc(&c, text, left, &shift);

		assert_in_range(length, 1, 4);
		assert_true(c == '\n' || (c >= ' ' && c < 0x7f) || (c >= 0xa0 && c != 0x202e));
		text += length;
		left -= length;
	}
}

static void test_junk_gives_valid_json_and_no_control_characters(void **state)
{
	size_t errors = 0;

	(void)state;
	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	make_junk(99);
	for (size_t start = 0; start < LOG_SIZE - 1000; start += 1000) {
		struct json_object *parsed;
		struct report report;
		char *text, *json;

		scan_bytes(&report, buffer + start, 1000, 0);
		errors += report.error_count;
		text = render(&report, false);
		json = render(&report, true);
		assert_safe_utf8(text);
		assert_safe_utf8(json);
		parsed = json_tokener_parse(json);
		assert_non_null(parsed);
		json_object_put(parsed);
		free(text);
		free(json);
	}
	assert_true(errors > 100);
}

static void test_printable_text_keeps_whole_characters(void **state)
{
	char copy[16];

	(void)state;
	assert_string_equal(printable_copy(copy, 16, "a\033\xc2\x9b\xc0\x80\xc3\xa9"),
			    "a????\xc3\xa9");
	assert_string_equal(printable_copy(copy, 3, "a\xc3\xa9"), "a");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_size_of_reads_never_changes_the_report),
		cmocka_unit_test(test_no_message_is_lost_or_doubled_at_a_boundary),
		cmocka_unit_test(test_an_error_is_found_in_the_middle_of_a_huge_line),
		cmocka_unit_test(test_lines_are_numbered_as_grep_numbers_them),
		cmocka_unit_test(test_random_bytes_and_zeros_are_not_text),
		cmocka_unit_test(test_logs_in_common_encodings_are_text),
		cmocka_unit_test(test_a_log_with_a_hole_or_a_little_junk_is_text),
		cmocka_unit_test(test_a_log_that_starts_with_one_control_is_text),
		cmocka_unit_test(test_a_log_in_another_script_or_with_a_shell_prompt_is_text),
		cmocka_unit_test(test_junk_gives_valid_json_and_no_control_characters),
		cmocka_unit_test(test_printable_text_keeps_whole_characters),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
