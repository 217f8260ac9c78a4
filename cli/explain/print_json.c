/*
 * The report for programs. Every key is always present, and null where the log does not say.
 * A failed allocation is remembered and the building goes on, so there is one check, at the end.
 */
#include <errno.h>
#include <json-c/json.h>
#include <limits.h>

#include "cli/explain/printable.h"
#include "cli/explain/report.h"

struct node {
	struct json_object *object;
	bool *failed;
};

/* Adds to an array if the key is NULL. A NULL value stands for null. */
static bool attach(struct node parent, const char *key, struct json_object *value)
{
	if (parent.object && (key ? json_object_object_add(parent.object, key, value)
				  : json_object_array_add(parent.object, value)) == 0)
		return true;
	json_object_put(value);
	*parent.failed = true;
	return false;
}

static struct node add(struct node parent, const char *key, struct json_object *value)
{
	if (!value)
		*parent.failed = true;
	else if (!attach(parent, key, value))
		value = NULL;
	return (struct node){ value, parent.failed };
}

static void add_string(struct node parent, const char *key, const char *text)
{
	if (text && text[0])
		add(parent, key, json_object_new_string(text));
	else
		attach(parent, key, NULL);
}

static void add_number(struct node parent, const char *key, int64_t number)
{
	if (number != ABSENT)
		add(parent, key, json_object_new_int64(number));
	else
		attach(parent, key, NULL);
}

static void add_place(struct node parent, struct place place)
{
	char file[PATH_MAX];

	add_string(parent, "file",
		   place.line ? printable_copy(file, sizeof(file), place.file) : NULL);
	add_number(parent, "line", place.line ? (int64_t)place.line : ABSENT);
}

static void add_readings(struct node parent, const char *key, const struct reading *readings,
			 size_t count)
{
	struct node list = add(parent, key, json_object_new_array());

	for (size_t i = 0; i < count; i++) {
		struct node node = add(list, NULL, json_object_new_object());

		add_string(node, "type", readings[i].type);
		add_number(node, "value", readings[i].value);
		add_string(node, "name", readings[i].name);
		add_string(node, "meaning", readings[i].meaning);
	}
}

static void add_error(struct node parent, const char *key, const struct decoded_error *decoded)
{
	const struct log_error *error = &decoded->error;
	const int64_t *values = error->capture.values;
	struct node node = add(parent, key, json_object_new_object());

	add_string(node, "kind", decoded->kind);
	add_place(node, error->place);
	add_number(node, "status", values[VALUE_STATUS]);
	add_string(node, "name", decoded->name);
	add_number(node, "vendor_err", values[VALUE_VENDOR_ERROR]);
	add_number(node, "errno", values[VALUE_ERRNO]);
	add_number(node, "reject_reason", values[VALUE_REJECT_REASON]);
	add_string(node, "device", error->device);
	add_string(node, "text", error->excerpt);
	add_number(node, "count", (int64_t)error->count);
	add_readings(node, "codes", decoded->readings, decoded->reading_count);
}

static void add_cause(struct node list, const struct ranked_cause *ranked)
{
	const struct cause_help *cause = cause_help(ranked->id);
	struct node node = add(list, NULL, json_object_new_object()), evidence;

	add_string(node, "cause", cause_id(ranked->id));
	add_string(node, "meaning", cause->meaning);
	evidence = add(node, "evidence", json_object_new_array());
	for (size_t i = 0; i < ranked->evidence_count; i++) {
		struct node item = add(evidence, NULL, json_object_new_object());

		add_string(item, "text", ranked->evidence[i].text);
		add_place(item, ranked->evidence[i].place);
	}
	add_string(node, "run", cause->run);
	add_string(node, "check", cause->look_for);
}

int report_print_json(const struct report *report, FILE *out)
{
	bool failed = false;
	struct node root = { json_object_new_object(), &failed }, list;
	const char *text = NULL;

	if (report->error_count)
		add_error(root, "first_error", &report->errors[0]);
	else
		attach(root, "first_error", NULL);
	add_number(root, "flushes", (int64_t)report->flushes);
	list = add(root, "causes", json_object_new_array());
	for (size_t i = 0; i < report->ranking.count; i++)
		add_cause(list, &report->ranking.causes[i]);
	list = add(root, "later_errors", json_object_new_array());
	for (size_t i = 1; i < report->error_count; i++)
		add_error(list, NULL, &report->errors[i]);
	add_number(root, "unlisted_errors", (int64_t)report->unlisted_errors);
	add_number(root, "lines", (int64_t)report->lines);
	add_readings(root, "other_codes", report->other_readings, report->other_reading_count);

	if (!failed)
		text = json_object_to_json_string_ext(root.object, JSON_C_TO_STRING_NOSLASHESCAPE);
	if (text)
		fprintf(out, "%s\n", text);
	json_object_put(root.object);
	return text ? 0 : -ENOMEM;
}
