/* A metric and its samples in the JSON model, and that model in Prometheus's text format. */
#pragma once

#include <json.h>
#include <stdio.h>

struct family {
	const char *name;
	json_object *samples;
};

/* Names and values in turn, ending with NULL. */
#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct family family_add(json_object *families, const char *name, const char *type,
			 const char *help);
/* The labels may be NULL. The suffix is "" but for the parts of a histogram. */
void family_sample(struct family family, const char *suffix, const char *const *labels,
		   double value);
void families_print(json_object *families, FILE *to);
