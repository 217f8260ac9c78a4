/*
 * Defines the report: the findings with their codes decoded and their causes ranked. The text and
 * the JSON are both printed from it, so they always agree.
 */
#pragma once

#include <stdio.h>

#include "cli/explain/ranking.h"
#include "cli/explain/shared.h"

/* An error has at most three codes, and a bare number has at most four meanings. */
#define CODES_MAX 4
#define FAILURES_SHOWN 8

struct decoded_code {
	const char *type;  /* The JSON key of the value, such as "status" or "errno". */
	const char *label; /* The name of the type in the text report. */
	int64_t value;	   /* ABSENT for a call. */
	const char *name;  /* This and the meaning may be NULL. */
	const char *meaning;
};

struct decoded_error {
	struct log_error error; /* Its excerpt is printable. */
	const char *kind;
	const char *name; /* The name of its status, event or function, or NULL. */
	struct decoded_code codes[CODES_MAX];
	size_t code_count;
};

struct report {
	bool is_lookup;
	struct decoded_error errors[ERRORS_MAX]; /* The first error, then the other kinds. */
	size_t error_count;
	uint64_t unlisted_errors;
	/* These are empty unless the logs are from several hosts or files. */
	struct context failures[FAILURES_SHOWN];
	size_t failure_count;
	struct shared shared;
	/* These are empty if an error or a flush was found. The excerpts are printable. */
	struct suspect suspects[SUSPECTS_MAX];
	size_t suspect_count;
	uint64_t suspect_lines;
	uint64_t flushes;
	struct location first_flush;
	uint64_t lines;
	/* What else a code that was looked up can mean. */
	struct decoded_code other_codes[CODES_MAX];
	size_t other_code_count;
	struct ranking ranking;
};

void report_from_findings(struct report *report, const struct findings *findings);

/* Whether the logs hold an error, a flush, or a line that looks like a failure. */
bool report_has_failure(const struct report *report);

/* Explains a number, the name or text of a code, or a cause id. Returns 0 or -ENOENT. */
int report_from_code(struct report *report, const char *code);

/* Decodes one value. The vendor error's meaning is left to the caller. */
struct decoded_code decode_code(enum value type, int64_t value);

void report_print_text(const struct report *report, bool colour, FILE *out);
/* Returns 0 or -ENOMEM. */
int report_print_json(const struct report *report, FILE *out);
