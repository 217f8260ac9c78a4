/*
 * Prints doctor's text output: the ports, the probes, the findings, the settings to use, and a
 * conclusion.
 */
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/doctor/render.h"
#include "cli/table.h"

#define INDENT 8
#define WRAP_COLUMNS_MIN 40

static void print_host(json_object *host)
{
	struct sheet sheet;

	printf("%s, Linux %s, at %s\n", get_text(host, "host").text, get_text(host, "kernel").text,
	       get_text(host, "time").text);
	if (!count_of(get(host, "ports"))) {
		putchar('\n');
		return;
	}
	sheet = sheet_new("PORT,STATE,INTERFACE,ADDRESS,>GID,TYPE,>MTU,>GBIT/S,>CLASS");
	get_each(port, host, "ports") {
		json_object *rate = get(port, "rate_mbps");

		sheet_add(&sheet, words_of("%s/%s", get_text(port, "device").text,
					   get_text(port, "port").text));
		sheet_add_state(&sheet, get_text(port, "state"));
		sheet_add(&sheet, get_text(port, "interface"));
		sheet_add(&sheet, get_text(port, "address"));
		sheet_add(&sheet, get_text(port, "gid_index"));
		sheet_add(&sheet, get_text(port, "type"));
		sheet_add(&sheet, get_text(port, "mtu"));
		sheet_add(&sheet, rate ? words_of("%g", json_object_get_double(rate) / 1000)
				       : words_of("-"));
		sheet_add(&sheet, get_text(port, "traffic_class"));
	}
	sheet_print(&sheet);
	putchar('\n');
}

/* Lines are wrapped only on a terminal, so that grep finds a whole sentence in a file. */
static void print_sentence(const char *label, const char *text)
{
	struct winsize screen = { 0 };
	size_t room;

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen);
	room = screen.ws_col >= WRAP_COLUMNS_MIN ? (size_t)screen.ws_col - INDENT : SIZE_MAX;
	for (; strlen(text) > room; label = "") {
		const char *space = memrchr(text, ' ', room + 1);

		if (!space)
			break;
		printf("  %-*s%.*s\n", INDENT - 2, label, (int)(space - text), text);
		text = space + 1;
	}
	printf("  %-*s%s\n", INDENT - 2, label, text);
}

static void print_finding(json_object *finding)
{
	enum tone tone = get_is(finding, "severity", "error")	  ? TONE_BAD
			 : get_is(finding, "severity", "warning") ? TONE_UNSURE
								  : TONE_PLAIN;

	print_toned(tone, "%s", get_text(finding, "severity").text);
	if (!get_is(finding, "cause", "unknown"))
		print_toned(tone, ": %s", get_text(finding, "cause").text);
	printf(" on %s\n", get_text(finding, "host").text);
	print_sentence("Seen:", get_long_text(finding, "evidence"));
	if (get_is(finding, "fix_is_command", "true")) {
		/* A command is never wrapped, so that it can be pasted. */
		printf("  Run:  %s\n", get_long_text(finding, "fix"));
		print_sentence("Note:", get_long_text(finding, "note"));
	} else {
		print_sentence("Fix:", get_long_text(finding, "fix"));
	}
	putchar('\n');
}

void findings_print(json_object *document)
{
	bool in_info = false;

	get_each(finding, document, "findings") {
		if (!in_info && get_is(finding, "severity", "info")) {
			puts("Not faults, but worth knowing:\n");
			in_info = true;
		}
		print_finding(finding);
	}
	if (!get_is(document, "omitted", "0"))
		puts("More findings, none of them more severe, are left out.\n");
}

static void print_settings(json_object *document, size_t side)
{
	json_object *all = get(document, "settings");
	json_object *settings = json_object_array_get_idx(all, side);

	printf("On %s, to reach %s over %s rail%s:\n  NCCL      %s\n  UCX       %s\n",
	       get_text(settings, "host").text,
	       get_text(json_object_array_get_idx(all, !side), "host").text,
	       get_text(settings, "rails").text, get_is(settings, "rails", "1") ? "" : "s",
	       get_long_text(settings, "nccl"), get_long_text(settings, "ucx"));
	get_each(path, document, "paths") {
		json_object *end = json_object_array_get_idx(get(path, "ends"), side);
		json_object *other = json_object_array_get_idx(get(path, "ends"), !side);

		printf("  perftest  %s  # to %s%s\n", get_text(end, "perftest").text,
		       get_text(other, get(other, "address") ? "address" : "device").text,
		       get_is(path, "rail", "true") ? "" : ", not one of the rails");
	}
	putchar('\n');
}

static bool all_probes_are_fine(json_object *document)
{
	get_each(probe, document, "probes")
		if (!get_is(probe, "result", "ok") && !get_is(probe, "result", "separate"))
			return false;
	return true;
}

void diagnosis_print(json_object *document)
{
	get_each(host, document, "hosts")
		print_host(host);
	probes_print(get(document, "probes"));
	findings_print(document);
	for (size_t side = 0; side < count_of(get(document, "settings")); side++)
		print_settings(document, side);
	if (!get_is(document, "fine", "true"))
		printf("Nothing was changed. Each fix is for the host that is named; commands need "
		       "root.\nMore on each cause: %s\n",
		       causes_page);
	else if (!all_probes_are_fine(document))
		print_toned(
			TONE_GOOD,
			"No fault found on the rails. The other probes that failed are explained above.\n");
	else if (count_of(get(document, "probes")))
		print_toned(TONE_GOOD, "All is well: no fault on either host, or between them.\n");
	else if (get(document, "contact"))
		print_toned(TONE_GOOD, "No fault found, in what could be seen.\n");
	else if (count_of(get(document, "hosts")) == 1)
		print_toned(TONE_GOOD, "No fault found on this host.\n");
	else
		print_toned(TONE_GOOD, "No fault found in the two hosts' settings. The network "
				       "between them was not tested.\n");
}
