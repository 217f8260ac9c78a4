/*
 * Converts between structs and JSON by walking a schema. The depth of recursion depends on the
 * schema and never on the input.
 */
#include "lib/doctor/facts/serialize.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/doctor/facts/schema.h"

#define DEPTH_MAX 16
/*
 * Bounds the parser's memory: json-c can use 800 bytes for 2 bytes of input. The largest valid
 * report has under 160,000 values.
 */
#define VALUES_MAX 200000
#define PATH_SIZE 96

static const struct document_type facts_type = { "rdmad_facts", FACTS_FORMAT,
						 "rdmactl doctor --save", facts_schema };

static uint64_t load(const char *at, size_t size)
{
	return size == sizeof(uint64_t) ? *(const uint64_t *)at : *(const uint32_t *)at;
}

static void store(char *at, size_t size, uint64_t number)
{
	if (size == sizeof(uint64_t))
		*(uint64_t *)at = number;
	else
		*(uint32_t *)at = number;
}

static void write_record(json_object *object, const struct member *members, const char *record);

static void write_member(json_object *object, const struct member *member, const char *record)
{
	const char *at = record + member->offset, *key = member->key;
	json_object *list;

	switch (member->kind) {
	case MEMBER_TEXT:
		/* Not json_add_text(), which writes empty text as null. */
		json_add(object, key, json_object_new_string(at));
		break;
	case MEMBER_FLAG:
		json_add_bool(object, key, *(const bool *)at);
		break;
	case MEMBER_NUMBER:
		json_add_number(object, key, MIN(load(at, member->size), member->max));
		break;
	case MEMBER_OPTIONAL_NUMBER:
		json_add_number(object, key,
				MIN(((const struct optional_number *)at)->value, member->max));
		break;
	case MEMBER_CHOICE:
		json_add_text(object, key, member->names[load(at, member->size)]);
		break;
	case MEMBER_ADDRESS:
		json_add_text(object, key, address_format((const struct address *)at).text);
		break;
	case MEMBER_RECORD:
		write_record(json_add_object(object, key), member->items, at);
		break;
	case MEMBER_LIST:
		list = json_add_array(object, key);
		for (size_t i = 0; i < load(record + member->count_offset, sizeof(uint32_t)); i++)
			write_record(json_add_object(list, NULL), member->items,
				     at + i * member->size);
	}
}

static bool is_unset(const struct member *member, const char *record)
{
	const char *at = record + member->offset;

	switch (member->kind) {
	case MEMBER_TEXT:
		return !at[0];
	case MEMBER_FLAG:
		return !*(const bool *)at;
	case MEMBER_OPTIONAL_NUMBER:
		return !((const struct optional_number *)at)->known;
	case MEMBER_NUMBER:
	case MEMBER_CHOICE:
		return !load(at, member->size);
	case MEMBER_LIST:
		return !load(record + member->count_offset, sizeof(uint32_t));
	default:
		return false;
	}
}

static void write_record(json_object *object, const struct member *members, const char *record)
{
	for (; members->key; members++)
		if (!members->added || !is_unset(members, record))
			write_member(object, members, record);
}

json_object *document_write(const struct document_type *type, const void *record)
{
	json_object *object = json_object_new_object();

	json_begin();
	json_add_number(object, type->key, type->version);
	write_record(object, type->members, record);
	return json_finish(object);
}

json_object *facts_to_json(const struct facts *facts)
{
	return document_write(&facts_type, facts);
}

PRINTF_LIKE(2, 3) static int refuse(struct read_error *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error->text, sizeof(error->text), format, arguments);
	va_end(arguments);
	return -EINVAL;
}

/* Returns NULL unless the value is a string without a NUL byte. */
static const char *string_of(json_object *value)
{
	const char *text =
		json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;

	return text && strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}

static int read_record(json_object *object, const struct member *members, char *record,
		       const char *path, struct read_error *error);

static int read_list(json_object *list, const struct member *member, char *record, const char *path,
		     struct read_error *error)
{
	int status = 0;

	if (!json_object_is_type(list, json_type_array) ||
	    json_object_array_length(list) > member->max)
		return refuse(error, "%s must be a list of at most %" PRIu64, path, member->max);
	store(record + member->count_offset, sizeof(uint32_t), json_object_array_length(list));
	for (size_t i = 0; !status && i < json_object_array_length(list); i++) {
		char inner[PATH_SIZE];

		snprintf(inner, sizeof(inner), "%.64s[%zu].", path, i);
		status = read_record(json_object_array_get_idx(list, i), member->items,
				     record + member->offset + i * member->size, inner, error);
	}
	return status;
}

static int read_member(json_object *value, const struct member *member, char *record,
		       const char *path, struct read_error *error)
{
	const char *text = string_of(value);
	char *at = record + member->offset, inner[PATH_SIZE];

	switch (member->kind) {
	case MEMBER_TEXT:
		if (!text || strlen(text) >= member->size)
			return refuse(error, "%s must be text of at most %zu bytes", path,
				      member->size - 1);
		text_copy(at, member->size, text);
		text_make_printable(at);
		return 0;
	case MEMBER_FLAG:
		if (!json_object_is_type(value, json_type_boolean))
			return refuse(error, "%s must be true or false", path);
		*(bool *)at = json_object_get_boolean(value);
		return 0;
	case MEMBER_NUMBER:
	case MEMBER_OPTIONAL_NUMBER:
		if (!json_object_is_type(value, json_type_int) ||
		    (uint64_t)json_object_get_int64(value) > member->max)
			return refuse(error, "%s must be a whole number from 0 to %" PRIu64, path,
				      member->max);
		if (member->kind == MEMBER_NUMBER)
			store(at, member->size, json_object_get_int64(value));
		else
			*(struct optional_number *)at =
				(struct optional_number){ true, json_object_get_int64(value) };
		return 0;
	case MEMBER_CHOICE:
		for (size_t i = 0; text && i <= member->max; i++)
			if (!strcmp(text, member->names[i])) {
				store(at, member->size, i);
				return 0;
			}
		return refuse(error, "%s must be a known word, such as \"%s\"", path,
			      member->names[0]);
	case MEMBER_ADDRESS:
		if (!text || !address_parse((struct address *)at, text))
			return refuse(error, "%s must be an IP address", path);
		return 0;
	case MEMBER_RECORD:
		snprintf(inner, sizeof(inner), "%.64s.", path);
		return read_record(value, member->items, at, inner, error);
	default:
		return read_list(value, member, record, path, error);
	}
}

static int read_record(json_object *object, const struct member *members, char *record,
		       const char *path, struct read_error *error)
{
	int status = 0;

	for (; !status && members->key; members++) {
		char inner[PATH_SIZE];
		json_object *value;

		snprintf(inner, sizeof(inner), "%.64s%s", path, members->key);
		if (json_object_object_get_ex(object, members->key, &value))
			status = read_member(value, members, record, inner, error);
		else if (!members->added)
			status = refuse(error, "%s is missing", inner);
	}
	return status;
}

static size_t count_bytes(const char *text, size_t size, const char *wanted)
{
	size_t count = 0;

	for (size_t i = 0; i < size; i++)
		count += text[i] && strchr(wanted, text[i]);
	return count;
}

int document_parse(json_object **out, const char *text, size_t size, struct read_error *error)
{
	json_tokener *tokener;
	enum json_tokener_error failure;
	size_t end;

	if (size > FACTS_TEXT_MAX || count_bytes(text, size, ",[{") > VALUES_MAX)
		return refuse(error, "it is larger than any report: over %d MiB or %d values",
			      FACTS_TEXT_MAX >> 20, VALUES_MAX);
	tokener = json_tokener_new_ex(DEPTH_MAX);
	if (!tokener)
		return refuse(error, "out of memory");
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
	*out = json_tokener_parse_ex(tokener, text, size);
	failure = json_tokener_get_error(tokener);
	end = json_tokener_get_parse_end(tokener);
	json_tokener_free(tokener);
	if (failure == json_tokener_continue)
		return refuse(error, "it is empty or cut short");
	/* json-c stops at a NUL byte after a complete value, and calls that a success. */
	if (failure || end != size)
		return refuse(error, "it is not JSON in UTF-8: %s on line %zu",
			      failure ? json_tokener_error_desc(failure) : "a NUL byte",
			      1 + count_bytes(text, MIN(end, size), "\n"));
	return 0;
}

int document_read(const struct document_type *type, void *record, json_object *object,
		  struct read_error *error)
{
	json_object *version = json_object_object_get(object, type->key);

	if (!json_object_is_type(version, json_type_int))
		return refuse(error, "it was not written by %s", type->writer);
	if (json_object_get_int64(version) != type->version)
		return refuse(error, "it has format %" PRId64 ", and this version reads format %d",
			      json_object_get_int64(version), type->version);
	return read_record(object, type->members, record, "", error);
}

int facts_from_json(struct facts **out, json_object *object, struct read_error *error)
{
	struct facts *facts = calloc(1, sizeof(*facts));
	int status = facts ? document_read(&facts_type, facts, object, error)
			   : refuse(error, "out of memory");

	if (status)
		free(facts);
	else
		*out = facts;
	return status;
}

int facts_parse(struct facts **out, const char *text, size_t size, struct read_error *error)
{
	/* Windows editors add a byte order mark, which RFC 8259 lets a reader skip. */
	size_t mark = size >= 3 && !memcmp(text, "\xef\xbb\xbf", 3) ? 3 : 0;
	json_object *object = NULL;
	int status = document_parse(&object, text + mark, size - mark, error);

	if (!status)
		status = facts_from_json(out, object, error);
	json_object_put(object);
	return status;
}
