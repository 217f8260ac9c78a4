#include "daemon/monitor/family.h"

#include "daemon/control/put.h"

struct family family_add(json_object *families, const char *name, const char *type,
			 const char *help)
{
	json_object *object = json_object_new_object();

	put_text(object, "name", name);
	put_text(object, "type", type);
	put_text(object, "help", help);
	put_array(object, "samples");
	if (!families || !object || json_object_array_add(families, object)) {
		json_object_put(object);
		object = NULL;
	}
	return (struct family){ name, json_object_object_get(object, "samples") };
}

void family_sample(struct family family, const char *suffix, const char *const *labels,
		   double value)
{
	json_object *sample = json_object_new_object(), *set = json_object_new_object();
	char name[96], digits[32];

	snprintf(name, sizeof(name), "%s%s", family.name, suffix);
	snprintf(digits, sizeof(digits), "%.15g", value);
	for (; labels && labels[0]; labels += 2)
		put(set, labels[0], json_object_new_string(labels[1]));
	put_text(sample, "name", name);
	put(sample, "labels", set);
	put(sample, "value", json_object_new_double_s(value, digits));
	append(family.samples, sample);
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
