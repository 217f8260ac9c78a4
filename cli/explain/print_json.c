/* Prints a report as JSON. Every key is always present, and is null where the log does not say. */
#include <errno.h>
#include <limits.h>

#include "cli/explain/printable.h"
#include "cli/explain/report.h"
#include "lib/json/builder.h"

static void add_value(json_object *parent, const char *key, int64_t value)
{
	json_add_number_if(parent, key, value != ABSENT, value);
}

static void add_location(json_object *parent, struct location location)
{
	char file[PATH_MAX];

	json_add_text(parent, "file",
		      location.line ? printable_copy(file, sizeof(file), location.file) : NULL);
	json_add_number_if(parent, "line", location.line, (int64_t)location.line);
}

static void add_origin(json_object *parent, const struct origin *origin)
{
	json_add_text(parent, "time", origin->time.text);
	json_add_text(parent, "host", origin->host);
	json_add_text(parent, "peer", origin->peer);
}

static void add_codes(json_object *parent, const char *key, const struct decoded_code *codes,
		      size_t count)
{
	json_object *list = json_add_array(parent, key);

	for (size_t i = 0; i < count; i++) {
		json_object *node = json_add_object(list, NULL);

		json_add_text(node, "type", codes[i].type);
		add_value(node, "value", codes[i].value);
		json_add_text(node, "name", codes[i].name);
		json_add_text(node, "meaning", codes[i].meaning);
	}
}

static void add_error(json_object *parent, const char *key, const struct decoded_error *decoded)
{
	const struct log_error *error = &decoded->error;
	const int64_t *values = error->capture.values;
	json_object *node = json_add_object(parent, key);

	json_add_text(node, "kind", decoded->kind);
	add_location(node, error->context.location);
	add_value(node, "status", values[VALUE_STATUS]);
	json_add_text(node, "name", decoded->name);
	add_value(node, "vendor_err", values[VALUE_VENDOR_ERROR]);
	add_value(node, "errno", values[VALUE_ERRNO]);
	add_value(node, "reject_reason", values[VALUE_REJECT_REASON]);
	json_add_text(node, "device", error->context.device);
	json_add_text(node, "text", error->excerpt);
	json_add_number(node, "count", (int64_t)error->count);
	add_codes(node, "codes", decoded->codes, decoded->code_count);
	add_origin(node, &error->context.origin);
}

static void add_cause(json_object *list, const struct ranked_cause *ranked)
{
	const struct cause_help *cause = cause_help(ranked->id);
	json_object *node = json_add_object(list, NULL), *evidence;

	json_add_text(node, "cause", cause_id(ranked->id));
	json_add_text(node, "meaning", cause->meaning);
	evidence = json_add_array(node, "evidence");
	for (size_t i = 0; i < ranked->evidence_count; i++) {
		json_object *item = json_add_object(evidence, NULL);

		json_add_text(item, "text", ranked->evidence[i].text);
		add_location(item, ranked->evidence[i].location);
	}
	json_add_text(node, "run", cause->run);
	json_add_text(node, "check", cause->look_for);
}

static void add_failures(json_object *root, const struct report *report)
{
	const struct shared *shared = &report->shared;
	json_object *list = json_add_array(root, "first_failures"), *node;

	for (size_t i = 0; i < report->failure_count; i++) {
		node = json_add_object(list, NULL);
		add_location(node, report->failures[i].location);
		json_add_text(node, "device", report->failures[i].device);
		add_origin(node, &report->failures[i].origin);
	}
	if (!shared->failures) {
		json_add_null(root, "shared");
		return;
	}
	node = json_add_object(root, "shared");
	json_add_text(node, "host", shared->host);
	json_add_text(node, "other_host", shared->other_host);
	json_add_text(node, "device", shared->device);
	json_add_number(node, "failures", (int64_t)shared->failures);
	json_add_bool(node, "by_time", shared->by_time);
}

static void add_suspects(json_object *root, const struct report *report)
{
	json_object *list = json_add_array(root, "unrecognised");

	for (size_t i = 0; i < report->suspect_count; i++) {
		json_object *node = json_add_object(list, NULL);

		add_location(node, report->suspects[i].location);
		json_add_text(node, "text", report->suspects[i].excerpt);
	}
	json_add_number(root, "unrecognised_lines", (int64_t)report->suspect_lines);
}

int report_print_json(const struct report *report, FILE *out)
{
	json_object *root = json_object_new_object(), *list;
	const char *text;

	if (report->error_count)
		add_error(root, "first_error", &report->errors[0]);
	else
		json_add_null(root, "first_error");
	json_add_number(root, "flushes", (int64_t)report->flushes);
	list = json_add_array(root, "causes");
	for (size_t i = 0; i < report->ranking.count; i++)
		add_cause(list, &report->ranking.causes[i]);
	list = json_add_array(root, "later_errors");
	for (size_t i = 1; i < report->error_count; i++)
		add_error(list, NULL, &report->errors[i]);
	json_add_number(root, "unlisted_errors", (int64_t)report->unlisted_errors);
	json_add_number(root, "lines", (int64_t)report->lines);
	add_codes(root, "other_codes", report->other_codes, report->other_code_count);
	add_failures(root, report);
	add_suspects(root, report);

	root = json_finish(root);
	text = json_render(root, false);
	if (text)
		fprintf(out, "%s\n", text);
	json_object_put(root);
	return text ? 0 : -ENOMEM;
}
