/*
 * A metric family is a metric's name, type and help text, with its samples. Families are built as
 * JSON, and Prometheus's text format is printed from that JSON, so the two always agree.
 */
#pragma once

#include <json.h>
#include <stdio.h>

struct family {
	const char *name;
	json_object *samples;
};

/* Takes label names and values alternately. The names must be string literals. */
#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct family family_add(json_object *families, const char *name, const char *type,
			 const char *help);
/* `labels` may be NULL. `suffix` is "" except for the series of a histogram. */
void family_sample(struct family family, const char *suffix, const char *const *labels,
		   double value);
void families_print(json_object *families, FILE *to);
