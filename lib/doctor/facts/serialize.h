/*
 * The facts as JSON. Within a format version keys are only added: a reader ignores those that it
 * does not know, and refuses a report in which one that it knows is missing or out of range.
 */
#pragma once

#include "lib/doctor/facts/facts.h"
#include "lib/json/builder.h"

#define FACTS_FORMAT 1
#define FACTS_TEXT_MAX (8 << 20)

struct read_error {
	char text[256];
};

/* A kind of document. Its version stands under `key`. */
struct document_type {
	const char *key;
	int version;
	const char *writer;
	const struct member *members;
};

/* These return NULL without memory. */
json_object *document_write(const struct document_type *type, const void *record);
json_object *facts_to_json(const struct facts *facts);

/* These return 0, or -EINVAL with a sentence. The caller frees *out. */
int document_read(const struct document_type *type, void *record, json_object *object,
		  struct read_error *error);
int facts_from_json(struct facts **out, json_object *object, struct read_error *error);
int facts_parse(struct facts **out, const char *text, size_t size, struct read_error *error);
