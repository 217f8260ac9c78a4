/*
 * Prints the text output of doctor --hosts: the findings, a grid, and the hosts to act on. The grid
 * has a column for each rail, and one row for all the hosts that have the same results.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/doctor/hosts.h"
#include "cli/doctor/render.h"
#include "cli/table.h"

#define GRID_ROWS_MAX 40
#define GRID_NAMES_SIZE 72
#define SUMMARY_NAMES_SIZE 4096

static const char *cell_of(json_object *host, const char *rail)
{
	get_each(port, host, "ports")
		if (get_is(port, "rail", rail))
			return get_long_text(port, "result");
	get_each(missing, host, "missing")
		if (!strcmp(json_object_get_string(missing), rail))
			return "missing";
	return "-";
}

static bool have_same_row(json_object *document, json_object *a, json_object *b)
{
	if (!get_is(a, "result", get_long_text(b, "result")))
		return false;
	get_each(rail, document, "rails")
		if (strcmp(cell_of(a, json_object_get_string(rail)),
			   cell_of(b, json_object_get_string(rail))) != 0)
			return false;
	return true;
}

/* Adds the row of the host at `first`, and marks each host that shares it. */
static void add_row(struct sheet *sheet, json_object *document, size_t first, bool *shown,
		    const char **names)
{
	json_object *hosts = get(document, "hosts");
	json_object *model = json_object_array_get_idx(hosts, first);
	char label[GRID_NAMES_SIZE];
	size_t count = 0;

	for (size_t i = first; i < count_of(hosts); i++) {
		json_object *host = json_object_array_get_idx(hosts, i);

		if (!shown[i] && have_same_row(document, model, host)) {
			shown[i] = true;
			names[count++] = get_long_text(host, "host");
		}
	}
	host_names_format(label, sizeof(label), names, count);
	sheet_add(sheet, words_of("%s", count == 1 ? names[0] : label));
	sheet_add(sheet, words_of("%zu", count));
	sheet_add_state(sheet, get_text(model, "result"));
	get_each(rail, document, "rails")
		sheet_add_state(sheet,
				words_of("%s", cell_of(model, json_object_get_string(rail))));
}

static void print_grid(json_object *document, const char **names)
{
	static const char *const order[] = { "faulty", "unchecked", "suspect", "ok" };
	struct sheet sheet = sheet_new("HOSTS,>COUNT,RESULT");
	json_object *hosts = get(document, "hosts");
	bool *shown = calloc(count_of(hosts), sizeof(*shown));
	size_t rows = 0, left_out = 0;

	require_memory(shown);
	get_each(rail, document, "rails")
		require_memory(
			scols_table_new_column(sheet.table, json_object_get_string(rail), 0, 0));
	for (size_t k = 0; k < ARRAY_SIZE(order); k++)
		for (size_t i = 0; i < count_of(hosts); i++) {
			if (shown[i] ||
			    !get_is(json_object_array_get_idx(hosts, i), "result", order[k]))
				continue;
			if (rows++ < GRID_ROWS_MAX)
				add_row(&sheet, document, i, shown, names);
			else
				left_out++;
		}
	sheet_print(&sheet);
	if (left_out)
		printf("%zu more hosts are left out; --json has them all.\n", left_out);
	putchar('\n');
	free(shown);
}

static void print_hosts(json_object *document, const char *key, const char *label, enum tone tone,
			const char **names)
{
	char text[SUMMARY_NAMES_SIZE];
	size_t count = 0;

	get_each(name, document, key)
		names[count++] = json_object_get_string(name);
	if (!count)
		return;
	host_names_format(text, sizeof(text), names, count);
	print_toned(tone, "%s: %s\n", label, text);
}

void cluster_print(json_object *document)
{
	size_t count = count_of(get(document, "hosts"));
	const char **names = calloc(count, sizeof(*names));

	require_memory(names);
	findings_print(document);
	if (!get_is(document, "fine", "true"))
		printf("Nothing was changed. More on each cause: %s\n\n", causes_page);
	print_grid(document, names);
	print_hosts(document, "faulty", "Faulty", TONE_BAD, names);
	print_hosts(document, "unchecked", "Not fully checked", TONE_UNSURE, names);
	print_hosts(document, "suspect", "In a failed pair, but not to blame alone", TONE_UNSURE,
		    names);
	if (get_is(document, "fine", "true") && count == 1)
		print_toned(TONE_GOOD, "No fault found on this host. With no other host in the "
				       "list, the network was not tested.\n");
	else if (get_is(document, "fine", "true"))
		print_toned(TONE_GOOD,
			    "No fault found on %zu hosts, in %s examinations of pairs.\n", count,
			    get_text(document, "examinations").text);
	free(names);
}
