/*
 * Fuzzes rdmactl explain. Any log must give printable text and valid JSON, and the same report
 * whether it is read whole or in pieces. A form feed starts another file, as from another rank.
 */
#include <json.h>
#include <stdlib.h>
#include <string.h>

#include "cli/explain/report.h"
#include "cli/explain/scanner.h"
#include "tests/fuzz/fuzz.h"

static char *render(const struct report *report, bool json)
{
	char *text;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	ENSURE(stream);
	if (json)
		ENSURE(!report_print_json(report, stream));
	else
		report_print_text(report, false, stream);
	ENSURE(!fclose(stream));
	return text;
}

static void check_output(const struct report *report)
{
	char *text = render(report, false), *json = render(report, true);
	json_tokener *parser = json_tokener_new();

	json_tokener_set_flags(parser, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
	json_object_put(json_tokener_parse_ex(parser, json, strlen(json) + 1));
	ENSURE(json_tokener_get_error(parser) == json_tokener_success);
	ENSURE(!strpbrk(text, "\a\b\r\033"));
	json_tokener_free(parser);
	free(text);
	free(json);
}

static char *explain(const char *log, size_t size, size_t piece)
{
	static const char *const names[] = { "-", "b.log", "c.log", "d.log" };
	static struct report report;
	const char *end = log + size;
	struct scanner *scanner;

	memset(&report, 0, sizeof(report));
	ENSURE(!scanner_new(&scanner));
	for (size_t i = 0; i < ARRAY_SIZE(names) && log; i++) {
		const char *next = i + 1 < ARRAY_SIZE(names) ? memchr(log, '\f', end - log) : NULL;
		size_t length = (next ?: end) - log;

		scanner_start_file(scanner, names[i]);
		for (size_t done = 0; done < length; done += piece)
			scanner_write(scanner, log + done, MIN(piece, length - done));
		scanner_finish_file(scanner);
		log = next ? next + 1 : NULL;
	}
	report_from_findings(&report, scanner_findings(scanner));
	scanner_free(scanner);
	if (piece == size)
		check_output(&report);
	return render(&report, true);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	char *whole = explain((const char *)bytes, size, size);
	char *in_pieces = explain((const char *)bytes, size, 7);
	char *code = strndup((const char *)bytes, size);
	static struct report report;

	ENSURE(code && !strcmp(whole, in_pieces));
	memset(&report, 0, sizeof(report));
	if (!report_from_code(&report, code))
		check_output(&report);
	free(whole);
	free(in_pieces);
	free(code);
	return 0;
}

/* The sample logs of tests/explain are the other seeds. */
void fuzz_seeds(void)
{
	seed_add_text("0x81");
	seed_add_text("RETRY_EXC_ERR");
	seed_add_text("wrong_gid");
	seed_add_text("[2025-03-03 10:00:02+01:00] n1:7:9 [0] from peer 192.0.2.3<1> wc status 12\f"
		      "Mar  3 10:00:01 n2 kernel: mlx5_0: Timed out tx for 192.0.2.3@o2ib\f"
		      "[1740996000.5] n3:7:9 [0] OOB eth0:192.0.2.3<0> Segmentation fault");
}
