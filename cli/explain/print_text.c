/* Prints a report as text: the errors, the flushes, and the causes with a command for each. */
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "cli/explain/printable.h"
#include "cli/explain/report.h"

/* Any further causes are listed only by their ids. */
#define CAUSES_IN_FULL 4

struct printer {
	FILE *out;
	const char *bold, *red, *plain;
};

static const char *plural(uint64_t count, const char *ending)
{
	return count == 1 ? "" : ending;
}

static void print_location(const struct printer *p, struct location location)
{
	char file[PATH_MAX];

	if (strcmp(location.file, "-") == 0)
		fprintf(p->out, "line %" PRIu64, location.line);
	else
		fprintf(p->out, "%s:%" PRIu64, printable_copy(file, sizeof(file), location.file),
			location.line);
}

static void print_code(const struct printer *p, const struct decoded_code *code)
{
	fputs(code->label, p->out);
	if (code->value != ABSENT)
		fprintf(p->out, " %" PRId64, code->value);
	if (strcmp(code->type, "vendor_err") == 0)
		fprintf(p->out, " (0x%" PRIx64 ")", (uint64_t)code->value);
	if (code->name)
		fprintf(p->out, code->value == ABSENT ? " %s" : " (%s)", code->name);
}

static void print_codes(const struct printer *p, const char *indent,
			const struct decoded_code *codes, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		fprintf(p->out, "%s%s", indent, p->bold);
		print_code(p, &codes[i]);
		fprintf(p->out, "%s: %s\n", p->plain,
			codes[i].meaning ? codes[i].meaning : "not a known value");
	}
}

static void print_first_error(const struct printer *p, const struct decoded_error *first)
{
	const struct log_error *error = &first->error;

	fprintf(p->out, "%sFirst error%s at ", p->red, p->plain);
	print_location(p, error->context.location);
	if (error->context.device[0])
		fprintf(p->out, ", on %s", error->context.device);
	if (error->count > 1)
		fprintf(p->out, " (reported %" PRIu64 " times)", error->count);
	fprintf(p->out, "\n  > %s\n", error->excerpt);
	print_codes(p, "  ", first->codes, first->code_count);
	if (first->code_count == 0)
		fputs("  A completion failed, but the log does not give its status.\n", p->out);
}

static void print_later_errors(const struct printer *p, const struct report *report)
{
	if (report->error_count > 1)
		fputs("\nLater errors, which may follow from the first:\n", p->out);
	for (size_t i = 1; i < report->error_count; i++) {
		const struct decoded_error *later = &report->errors[i];

		fputs("  ", p->out);
		print_location(p, later->error.context.location);
		for (size_t j = 0; j < later->code_count; j++) {
			fputs(j ? ", " : ": ", p->out);
			print_code(p, &later->codes[j]);
		}
		if (later->code_count == 0)
			fputs(": A completion failed", p->out);
		if (later->error.is_warning)
			fputs(" (only a warning)", p->out);
		if (later->error.count > 1)
			fprintf(p->out, " (%" PRIu64 " times)", later->error.count);
		fputc('\n', p->out);
	}
	if (report->unlisted_errors)
		fprintf(p->out, "  and %" PRIu64 " more\n", report->unlisted_errors);
}

static void print_shared(const struct printer *p, const struct shared *shared)
{
	if (!shared->failures) {
		fputs("The logs show no host or device that these share.\n", p->out);
		return;
	}
	fprintf(p->out, "%s%s %zu failures ", p->bold, shared->by_time ? "The first" : "All",
		shared->failures);
	if (!shared->host[0]) {
		fprintf(p->out,
			"are on a device named %s.%s If that is one rail, check its switch.\n",
			shared->device, p->plain);
		return;
	}
	fprintf(p->out, shared->other_host[0] ? "are between %s" : "involve %s", shared->host);
	if (shared->device[0])
		fprintf(p->out, " (%s)", shared->device);
	if (shared->other_host[0])
		fprintf(p->out, " and %s", shared->other_host);
	fprintf(p->out, ".%s Check %s first.\n", p->plain,
		shared->other_host[0] ? "those hosts" : "that host");
}

static void print_failures(const struct printer *p, const struct report *report)
{
	if (!report->failure_count)
		return;
	fprintf(p->out, "\nFirst failures, %s:\n",
		report->shared.by_time ? "by their timestamps"
				       : "in the order of the input, for lack of timestamps");
	for (size_t i = 0; i < report->failure_count; i++) {
		const struct context *failure = &report->failures[i];
		const struct origin *origin = &failure->origin;

		fputs("  ", p->out);
		if (report->shared.by_time)
			fprintf(p->out, "%s  ",
				timestamp_is_known(&origin->time) ? origin->time.text
								  : "(no time)");
		print_location(p, failure->location);
		if (origin->host[0])
			fprintf(p->out, ", host %s", origin->host);
		if (failure->device[0])
			fprintf(p->out, ", on %s", failure->device);
		if (origin->peer[0])
			fprintf(p->out, ", peer %s", origin->peer);
		fputc('\n', p->out);
	}
	print_shared(p, &report->shared);
}

static void print_suspects(const struct printer *p, const struct report *report)
{
	uint64_t lines = report->suspect_lines;

	fprintf(p->out,
		"%sPossible RDMA failure%s: no known error matched, but %" PRIu64 " %s like one.\n",
		p->red, p->plain, lines, lines == 1 ? "line looks" : "lines look");
	for (size_t i = 0; i < report->suspect_count; i++) {
		fputs("  ", p->out);
		print_location(p, report->suspects[i].location);
		fprintf(p->out, ": %s\n", report->suspects[i].excerpt);
	}
	if (lines > report->suspect_count)
		fprintf(p->out, "  and %" PRIu64 " more\n", lines - report->suspect_count);
}

static void print_log(const struct printer *p, const struct report *report)
{
	if (report->error_count) {
		print_first_error(p, &report->errors[0]);
		print_later_errors(p, report);
		print_failures(p, report);
	} else if (report->flushes) {
		fprintf(p->out,
			"%sOnly flushes%s: the error that caused them is not in this log.\n",
			p->red, p->plain);
	} else if (report->suspect_count) {
		print_suspects(p, report);
	} else if (report->lines == 0) {
		fputs("No RDMA error found: the input is empty.\n"
		      "  Most tools print errors on standard error. Run: COMMAND 2>&1 | rdmactl explain\n",
		      p->out);
	} else {
		fprintf(p->out, "No RDMA error found in %" PRIu64 " line%s.\n", report->lines,
			plural(report->lines, "s"));
	}
	if (report->flushes) {
		fprintf(p->out, "\nIgnored: %" PRIu64 " flush%s (status 5), starting at ",
			report->flushes, plural(report->flushes, "es"));
		print_location(p, report->first_flush);
		fputs(". A flush is an effect of an error, never its cause.\n", p->out);
	}
}

static void print_lookup(const struct printer *p, const struct report *report)
{
	if (report->error_count)
		print_codes(p, "", report->errors[0].codes, report->errors[0].code_count);
	if (report->error_count && report->other_code_count)
		fputs("\nThe same number also has these unrelated meanings:\n", p->out);
	print_codes(p, report->error_count ? "  " : "", report->other_codes,
		    report->other_code_count);
}

static void print_cause(const struct printer *p, const struct ranked_cause *ranked)
{
	const struct cause_help *cause = cause_help(ranked->id);

	fprintf(p->out, "%s%s%s: %s\n", p->bold, cause_id(ranked->id), p->plain, cause->meaning);
	for (size_t i = 0; i < ranked->evidence_count; i++) {
		fprintf(p->out, "     Note:  %s", ranked->evidence[i].text);
		if (ranked->evidence[i].location.line) {
			fputs(" (", p->out);
			print_location(p, ranked->evidence[i].location);
			fputc(')', p->out);
		}
		fputc('\n', p->out);
	}
	fprintf(p->out, "     Run:   %s\n     Check: %s\n", cause->run, cause->look_for);
}

static void print_ranking(const struct printer *p, const struct ranking *ranking)
{
	fputs("\nLikely causes, the most likely first:\n", p->out);
	for (size_t i = 0; i < ranking->count; i++) {
		if (i < CAUSES_IN_FULL) {
			fprintf(p->out, "  %zu. ", i + 1);
			print_cause(p, &ranking->causes[i]);
		} else {
			fprintf(p->out, "%s%s", i == CAUSES_IN_FULL ? "  Also possible: " : ", ",
				cause_id(ranking->causes[i].id));
		}
	}
	if (ranking->count > CAUSES_IN_FULL)
		fputs("\n  For any of these, run: rdmactl explain CAUSE\n", p->out);
}

void report_print_text(const struct report *report, bool colour, FILE *out)
{
	const struct ranking *ranking = &report->ranking;
	struct printer p = { out, "", "", "" };

	if (colour)
		p = (struct printer){ out, "\033[1m", "\033[1;31m", "\033[0m" };
	if (report->is_lookup)
		print_lookup(&p, report);
	else
		print_log(&p, report);
	if (ranking->count && report->is_lookup && report->error_count == 0)
		print_cause(&p, &ranking->causes[0]);
	else if (ranking->count)
		print_ranking(&p, ranking);
	if (ranking->count || report->suspect_count)
		fputs("\nTo test the hosts and the network between them, run: rdmactl doctor PEER\n",
		      out);
	if (ranking->count)
		fprintf(out, "Fixes: %s#%s\n", causes_page, cause_id(ranking->causes[0].id));
}
