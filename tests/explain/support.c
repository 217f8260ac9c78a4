/* Implements the helpers that the tests of explain share. */
#include "tests/explain/support.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

uint32_t random_below(uint64_t *seed, uint32_t limit)
{
	*seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return (uint32_t)(*seed >> 33) % limit;
}

enum content scan_bytes(struct report *report, const char *bytes, size_t size, uint64_t seed)
{
	const char *first = bytes;
	bool whole = seed == 0;
	struct scanner *scanner = NULL;
	enum content content;

	assert_int_equal(scanner_new(&scanner), 0);
	scanner_start_file(scanner, "-");
	while (size) {
		size_t piece =
			whole ? size : 1 + random_below(&seed, 1U << random_below(&seed, 16));

		if (bytes == first)
			piece = MAX(piece, SCANNER_FIRST_PIECE_MIN);
		piece = MIN(piece, size);
		scanner_write(scanner, bytes, piece);
		bytes += piece;
		size -= piece;
	}
	content = scanner_finish_file(scanner);
	report_from_findings(report, scanner_findings(scanner));
	scanner_free(scanner);
	return content;
}

void scan_files(struct report *report, const char *const *texts, size_t count)
{
	static char names[FILES_MAX][16];
	struct scanner *scanner = NULL;

	assert_true(count <= FILES_MAX);
	assert_int_equal(scanner_new(&scanner), 0);
	for (size_t i = 0; i < count; i++) {
		snprintf(names[i], sizeof(names[i]), "%u.log", (unsigned int)i);
		scanner_start_file(scanner, names[i]);
		scanner_write(scanner, texts[i], strlen(texts[i]));
		scanner_finish_file(scanner);
	}
	report_from_findings(report, scanner_findings(scanner));
	scanner_free(scanner);
}

void scan_text(struct report *report, const char *text)
{
	scan_bytes(report, text, strlen(text), 0);
}

const char *summarise(const struct report *report, char summary[SUMMARY_MAX])
{
	const struct decoded_error *first = &report->errors[0];
	FILE *out = fmemopen(summary, SUMMARY_MAX, "w");

	assert_non_null(out);
	if (report->error_count && first->code_count == 0)
		fprintf(out, " %s", first->kind);
	for (size_t i = 0; report->error_count && i < first->code_count; i++) {
		const struct decoded_code *code = &first->codes[i];

		if (code->value == ABSENT)
			fprintf(out, " (%s)", code->name);
		else
			fprintf(out, " %s=%" PRId64, code->type, code->value);
	}
	if (report->error_count && first->error.count > 1)
		fprintf(out, " count=%" PRIu64, first->error.count);
	if (report->error_count > 1)
		fprintf(out, " later=%zu", report->error_count - 1);
	if (report->flushes)
		fprintf(out, " flushes=%" PRIu64, report->flushes);
	if (report->suspect_count)
		fputs(" suspect", out);
	if (!report_has_failure(report))
		fputs(" nothing", out);
	fclose(out);
	return summary + 1;
}

char *render(const struct report *report, bool json)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	assert_non_null(out);
	if (json)
		assert_int_equal(report_print_json(report, out), 0);
	else
		report_print_text(report, false, out);
	fclose(out);
	return text;
}
