/*
 * Prints the probes: a grid of local against remote ports, then a row for each direction of each
 * pair of addresses. Pairs that cross rails are only in the grid.
 */
#include <stdio.h>
#include <string.h>

#include "cli/doctor/render.h"
#include "cli/table.h"

#define CELL_WIDTH 8

struct ports {
	struct words names[PAIRS_MAX];
	size_t count;
};

/* Returns the probe's end at this host (side 0) or at the other. */
static json_object *end_of(json_object *probe, int side)
{
	return get(probe, get_is(probe, "direction", "back") != side ? "to" : "from");
}

static struct words port_of(json_object *probe, int side)
{
	json_object *end = end_of(probe, side);

	return words_of("%s/%s", get_text(end, "device").text, get_text(end, "port").text);
}

static void list_ports(json_object *probes, int side, struct ports *ports)
{
	ports->count = 0;
	for (size_t i = 0; i < count_of(probes) && ports->count < PAIRS_MAX; i++) {
		struct words name = port_of(json_object_array_get_idx(probes, i), side);
		size_t at = 0;

		while (at < ports->count && strcmp(ports->names[at].text, name.text) != 0)
			at++;
		if (at == ports->count)
			ports->names[ports->count++] = name;
	}
}

/* The worst result between two ports, over their addresses and both directions. */
static struct words cell_of(json_object *probes, const char *ours, const char *theirs)
{
	static const char *const results[] = {
		"-", "separate", "ok", "suspect", "lossy", "failed"
	};
	size_t worst = 0;

	for (size_t i = 0; i < count_of(probes); i++) {
		json_object *probe = json_object_array_get_idx(probes, i);

		if (strcmp(port_of(probe, 0).text, ours) != 0 ||
		    strcmp(port_of(probe, 1).text, theirs) != 0)
			continue;
		for (size_t r = worst; r < ARRAY_SIZE(results); r++)
			if (get_is(probe, "result", results[r]))
				worst = r;
	}
	return words_of("%s", results[worst]);
}

static void print_grid(json_object *probes)
{
	json_object *first = json_object_array_get_idx(probes, 0);
	struct words corner = words_of("%s \\ %s", get_text(end_of(first, 0), "host").text,
				       get_text(end_of(first, 1), "host").text);
	static struct ports ours, theirs;
	int width = strlen(corner.text);

	list_ports(probes, 0, &ours);
	list_ports(probes, 1, &theirs);
	for (size_t row = 0; row < ours.count; row++)
		width = MAX(width, (int)strlen(ours.names[row].text));
	printf("%-*s", width, corner.text);
	for (size_t column = 0; column < theirs.count; column++)
		printf("  %*s", CELL_WIDTH, theirs.names[column].text);
	for (size_t row = 0; row < ours.count; row++) {
		printf("\n%-*s", width, ours.names[row].text);
		for (size_t column = 0; column < theirs.count; column++) {
			const char *name = theirs.names[column].text;
			struct words cell = cell_of(probes, ours.names[row].text, name);

			print_toned(cell.text[0] == '-' ? TONE_PLAIN : tone_of(cell.text), "  %*s",
				    MAX((int)strlen(name), CELL_WIDTH), cell.text);
		}
	}
	fputs("\n\n", stdout);
}

static struct words outcome_of(json_object *probe)
{
	static const char *const words[][2] = {
		{ "untried", "-" },   { "passed", "ok" },	    { "no_route", "no route" },
		{ "no_qp", "no QP" }, { "cm_silent", "no answer" }, { "cm_rejected", "rejected" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (get_is(probe, "outcome", words[i][0]))
			return words_of("%s", words[i][1]);
	if (get_is(probe, "outcome", "failed"))
		return words_of("status %s", get_text(probe, "code").text);
	return words_of("%s B %s", get_text(probe, "failed_bytes").text,
			get_is(probe, "arrived_bytes", get_text(probe, "failed_bytes").text)
				? "got no ACK"
				: "lost");
}

static void print_rows(json_object *probes)
{
	struct sheet sheet = sheet_new("FROM,TO,>MTU,>CLASS,DIRECT,CM,>ROUND TRIP,>MB/S,RESULT");

	for (size_t i = 0; i < count_of(probes); i++) {
		json_object *probe = json_object_array_get_idx(probes, i);
		json_object *direct = get(probe, "direct"), *cm = get(probe, "cm");
		json_object *first = get_is(direct, "outcome", "untried") ? cm : direct;
		json_object *rate = get(get(probe, "transfer"), "bytes_per_s");

		if (get_is(probe, "cross_rail", "true"))
			continue;
		sheet_add(&sheet, get_text(get(probe, "from"), "address"));
		sheet_add(&sheet, get_text(get(probe, "to"), "address"));
		sheet_add(&sheet, get_text(first, "mtu"));
		sheet_add(&sheet, get_text(first, "traffic_class"));
		sheet_add(&sheet, outcome_of(direct));
		sheet_add(&sheet, outcome_of(cm));
		sheet_add(&sheet, get_duration(first, "round_trip_us", 1));
		sheet_add(&sheet, rate ? words_of("%.1f", json_object_get_double(rate) / 1e6)
				       : words_of("-"));
		sheet_add_state(&sheet, get_text(probe, "result"));
	}
	sheet_print(&sheet);
	putchar('\n');
}

void probes_print(json_object *list)
{
	if (!count_of(list))
		return;
	print_grid(list);
	print_rows(list);
}
