/* Builds metric families, and prints them in Prometheus's text format. */
#include "daemon/monitor/family.h"

#include "lib/json/builder.h"

struct family family_add(json_object *families, const char *name, const char *type,
			 const char *help)
{
	json_object *object = json_add_object(families, NULL);

	json_add_text(object, "name", name);
	json_add_text(object, "type", type);
	json_add_text(object, "help", help);
	return (struct family){ name, json_add_array(object, "samples") };
}

void family_sample(struct family family, const char *suffix, const char *const *labels,
		   double value)
{
	json_object *sample = json_add_object(family.samples, NULL), *set;
	char name[96], digits[32];

	snprintf(name, sizeof(name), "%s%s", family.name, suffix);
	snprintf(digits, sizeof(digits), "%.15g", value);
	json_add_text(sample, "name", name);
	set = json_add_object(sample, "labels");
	for (; labels && labels[0]; labels += 2)
		json_add(set, labels[0], json_object_new_string(labels[1]));
	json_add(sample, "value", json_object_new_double_s(value, digits));
}

static const char *text_of(json_object *object, const char *key)
{
	return json_object_get_string(json_object_object_get(object, key)) ?: "";
}

static void print_label_value(const char *text, FILE *to)
{
	fputc('"', to);
	for (; text && *text; text++) {
		if (*text == '"' || *text == '\\')
			fputc('\\', to);
		fputc(*text < ' ' || *text > '~' ? '?' : *text, to);
	}
	fputc('"', to);
}

static void print_sample(json_object *sample, FILE *to)
{
	json_object *labels = json_object_object_get(sample, "labels");
	char before = '{';

	if (!labels)
		return;
	fputs(text_of(sample, "name"), to);
	json_object_object_foreach(labels, name, value) {
		fprintf(to, "%c%s=", before, name);
		print_label_value(json_object_get_string(value), to);
		before = ',';
	}
	fprintf(to, "%s %s\n", before == ',' ? "}" : "", text_of(sample, "value"));
}

void families_print(json_object *families, FILE *to)
{
	for (size_t i = 0; i < json_object_array_length(families); i++) {
		json_object *family = json_object_array_get_idx(families, i);
		json_object *samples = json_object_object_get(family, "samples");

		fprintf(to, "# HELP %s %s\n", text_of(family, "name"), text_of(family, "help"));
		fprintf(to, "# TYPE %s %s\n", text_of(family, "name"), text_of(family, "type"));
		for (size_t j = 0; samples && j < json_object_array_length(samples); j++)
			print_sample(json_object_array_get_idx(samples, j), to);
	}
}
