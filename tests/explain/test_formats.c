/*
 * Tests what explain reads from each message, as it was printed and after it was quoted, coloured,
 * escaped, wrapped or encoded.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/explain/prefilter.h"
#include "tests/explain/messages.h"
#include "tests/explain/support.h"

/* Writes the message again, changed in some way that must not matter. */
typedef void mangle_fn(FILE *out, const char *text);

static void check_messages(mangle_fn *mangle)
{
	size_t wrong = 0;

	for (size_t i = 0; i < message_count; i++) {
		char summary[SUMMARY_MAX], *log = NULL;
		struct report report;
		const char *found;
		size_t size = 0;
		FILE *out = open_memstream(&log, &size);

		assert_non_null(out);
		mangle(out, messages[i].text);
		fclose(out);
		scan_bytes(&report, log, size, i);
		found = summarise(&report, summary);
		if (strcmp(found, messages[i].expected) != 0) {
			print_error("\"%s\", not \"%s\", from: %s\n", found, messages[i].expected,
				    messages[i].text);
			wrong++;
		}
		free(log);
	}
	assert_int_equal(wrong, 0);
}

static void replace(FILE *out, const char *text, const char *space, const char *newline)
{
	for (; *text; text++) {
		if (*text == ' ' || *text == '\n')
			fputs(*text == ' ' ? space : newline, out);
		else
			fputc(*text, out);
	}
}

static void as_printed(FILE *out, const char *text)
{
	fputs(text, out);
}

static void quoted_with_crlf(FILE *out, const char *text)
{
	fputs("> > ", out);
	replace(out, text, " ", " \r\n> > ");
	fputs("\r\n", out);
}

static void coloured(FILE *out, const char *text)
{
	fputs("\033[1;31m", out);
	replace(out, text, "\033[0m \033[38;5;208m", "\033(B\033[m\n");
}

static void oddly_spaced(FILE *out, const char *text)
{
	replace(out, text, "\t\xc2\xa0 ", "\n");
}

static void inside_json(FILE *out, const char *text)
{
	fputs("{\"log\":\"\\u001b[31m", out);
	for (; *text; text++) {
		if (*text == '\n')
			fputs("\\n", out);
		else if (*text == '<' || *text == '>')
			fprintf(out, "\\u%04x", *text);
		else
			fprintf(out, "%s%c", *text == '"' ? "\\" : "", *text);
	}
	fputs("\\n\",\"stream\":\"stderr\"}\n", out);
}

static void utf16_without_mark(FILE *out, const char *text)
{
	for (; *text; text++) {
		fputc('\0', out);
		fputc(*text, out);
	}
}

static void utf16(FILE *out, const char *text)
{
	fputs("\xfe\xff", out);
	utf16_without_mark(out, text);
}

static void test_messages_are_read(void **state)
{
	check_messages(*(mangle_fn **)*state);
}

static void test_wrapping_at_any_space_changes_nothing(void **state)
{
	static const char *const logs[] = {
		"NET/IB : Got completion from peer 192.0.2.2<1> with error 12, opcode 3, len 0, vendor err 129",
		"rpcrdma_event_process:154 wr_id 0 status 12 opcode 0 vendor_err 129 byte_len 0",
		"Transport retry count exceeded on mlx5_0:1/RoCE (synd 0x15 vend 0x81 hw_synd 0/0)",
		"RETRY EXCEEDED ERROR status number 12 for wr_id bd80 opcode 1 vendor error 129",
		"isert: send failure: transport retry counter exceeded (12) vend_err 81",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(logs); i++) {
		for (const char *at = logs[i]; (at = strchr(at, ' ')); at++) {
			char wrapped[256], summary[SUMMARY_MAX];
			struct report report;

			snprintf(wrapped, sizeof(wrapped), "> %.*s\n> %s\n", (int)(at - logs[i]),
				 logs[i], at + 1);
			scan_text(&report, wrapped);
			assert_string_equal(summarise(&report, summary),
					    "status=12 vendor_err=129");
		}
	}
}

static void test_a_line_may_be_wrapped_inside_a_word(void **state)
{
	static const char *const cases[][2] = {
		{ "status=12", "transport retry coun\nter exceeded" },
		{ "status=13", "IBV_WC_RNR_RETRY\n_EXC_ERR" },
		{ "(setting up the path) errno=22", "ibv_modify_qp failed with err\nor 22" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char summary[SUMMARY_MAX];
		struct report report;

		scan_text(&report, cases[i][1]);
		assert_string_equal(summarise(&report, summary), cases[i][0]);
	}
}

static void test_every_spelling_is_read_whole(void **state)
{
	static const char *const sources[] = {
		"{any_status_words}", "{any_async_words}", "{cm_words}", "{reject_words}", "{call}",
		"{errno_words}",
	};
	static struct pattern patterns[ARRAY_SIZE(sources)];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		struct spelling spelling = { 0 };

		assert_int_equal(pattern_compile(&patterns[i], sources[i], true), 0);
		while (field_next_spelling(patterns[i].fields[0], &spelling)) {
			struct span text = { spelling.text, strchr(spelling.text, '\0') };
			struct capture capture;

			assert_ptr_equal(pattern_match(&patterns[i], text, &capture), text.end);
			assert_int_equal(capture.values[patterns[i].fields[0]->value],
					 spelling.value);
		}
	}
}

/* Each number is a new prefix with several candidates, so the prefilter's cache overflows. */
static void test_messages_are_found_after_many_distinct_prefixes(void **state)
{
	char summary[SUMMARY_MAX], *log = NULL;
	struct report report;
	size_t size = 0;
	FILE *out = open_memstream(&log, &size);

	(void)state;
	for (int i = 0; i < 2 * PREFIXES_MAX; i++)
		fprintf(out, "status %d WR flushed\n", 1000 + i);
	fclose(out);
	scan_text(&report, log);
	assert_string_equal(summarise(&report, summary), "flushes=8192");
	free(log);
}

static void test_every_status_is_known_by_name(void **state)
{
	(void)state;
	for (size_t i = 1; i < statuses.count; i++) {
		const struct code *code = &statuses.codes[i];
		struct report report;
		char log[128];

		snprintf(log, sizeof(log), "tool: IBV_WC_%s\n", code->name);
		scan_text(&report, log);
		assert_int_equal(report.flushes + report.error_count, 1);
		if (code->value != STATUS_FLUSH)
			assert_int_equal(report.errors[0].codes[0].value, code->value);
	}
}

static void test_malformed_patterns_are_refused(void **state)
{
	static const char *const sources[] = {
		"text {nonsense}",
		"text {status",
		"text <a|b",
		"a>b",
		"{word}{word} {word} {word} {word} {word}",
	};
	struct pattern pattern;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		assert_int_equal(pattern_compile(&pattern, sources[i], true), -EINVAL);
}

#define READ_WHEN(mangle)                                                                          \
	{                                                                                          \
		"test_messages_are_read_" #mangle, test_messages_are_read, NULL, NULL,             \
			&(mangle_fn *)                                                             \
		{                                                                                  \
			mangle                                                                     \
		}                                                                                  \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		READ_WHEN(as_printed),
		READ_WHEN(quoted_with_crlf),
		READ_WHEN(coloured),
		READ_WHEN(oddly_spaced),
		READ_WHEN(inside_json),
		READ_WHEN(utf16),
		READ_WHEN(utf16_without_mark),
		cmocka_unit_test(test_wrapping_at_any_space_changes_nothing),
		cmocka_unit_test(test_a_line_may_be_wrapped_inside_a_word),
		cmocka_unit_test(test_every_spelling_is_read_whole),
		cmocka_unit_test(test_messages_are_found_after_many_distinct_prefixes),
		cmocka_unit_test(test_every_status_is_known_by_name),
		cmocka_unit_test(test_malformed_patterns_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
