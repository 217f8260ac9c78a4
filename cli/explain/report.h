/* The one model behind the text and the JSON: findings, decoded and ranked. */
#pragma once

#include <stdio.h>

#include "cli/explain/ranking.h"

/* An error has at most a main code and two more; a bare number has four readings. */
#define READINGS_MAX 4

/* One code, decoded. */
struct reading {
	const char *type;  /* The JSON key of the value, such as "status" or "errno". */
	const char *label; /* The same for people. */
	int64_t value;	   /* ABSENT for a call. */
	const char *name;  /* This and the meaning may be NULL. */
	const char *meaning;
};

struct decoded_error {
	struct log_error error; /* Its excerpt and device are printable. */
	const char *kind;
	const char *name; /* Of its status, event or function. May be NULL. */
	struct reading readings[READINGS_MAX];
	size_t reading_count;
};

struct report {
	bool is_lookup;
	struct decoded_error errors[ERRORS_MAX]; /* The first error, then the other kinds. */
	size_t error_count;
	uint64_t unlisted_errors;
	uint64_t flushes;
	struct place first_flush;
	uint64_t lines;
	/* What else a code that was looked up can mean. */
	struct reading other_readings[READINGS_MAX];
	size_t other_reading_count;
	struct ranking ranking;
};

void report_from_findings(struct report *report, const struct findings *findings);

/* Explains a number, the name or text of a code, or a cause id. Returns 0 or -ENOENT. */
int report_from_code(struct report *report, const char *code);

/* Decodes one value. The vendor error's meaning is left to the caller. */
struct reading reading_of(enum value type, int64_t value);

void report_print_text(const struct report *report, bool colour, FILE *out);
/* Returns 0 or -ENOMEM. */
int report_print_json(const struct report *report, FILE *out);
