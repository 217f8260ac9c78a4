/*
 * Writes the facts as JSON and reads them back, for saved reports and for the exchange between two
 * daemons. Other structs that have a schema (schema.h) use the same code.
 *
 * Within a format version, keys are only added. The reader ignores keys that it does not know, and
 * refuses a document in which a key is out of range, or one of the version's first keys is missing.
 */
#pragma once

#include "lib/doctor/facts/facts.h"
#include "lib/json/builder.h"

#define FACTS_FORMAT 1
#define FACTS_TEXT_MAX (8 << 20)

struct read_error {
	char text[256];
};

/*
 * A kind of document. Its format version is stored under `key`, and `writer` names its origin in
 * error messages.
 */
struct document_type {
	const char *key;
	int version;
	const char *writer;
	const struct member *members;
};

/* These return NULL if memory runs out. */
json_object *document_write(const struct document_type *type, const void *record);
json_object *facts_to_json(const struct facts *facts);

/* These return 0, or -EINVAL with the reason in `error`. The caller frees *out. */
int document_parse(json_object **out, const char *text, size_t size, struct read_error *error);
int document_read(const struct document_type *type, void *record, json_object *object,
		  struct read_error *error);
int facts_from_json(struct facts **out, json_object *object, struct read_error *error);
int facts_parse(struct facts **out, const char *text, size_t size, struct read_error *error);
