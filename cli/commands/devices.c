/* rdmactl devices: lists each RDMA port, with one row for each of its rails. */
#include "cli/control.h"
#include "cli/table.h"

static const char usage[] =
	"Usage: rdmactl devices [OPTION...]\n"
	"Lists the RDMA ports and their addresses. Exits with 1 if none of them can be used.\n\n";

static void add_row(struct sheet *sheet, json_object *port, json_object *rail)
{
	bool link_down = rail && get_is(port, "state", "active") && get_is(rail, "up", "false");

	sheet_add(sheet, get_text(port, "name"));
	sheet_add(sheet, get_text(port, "port"));
	if (link_down || get_is(port, "drained", "true"))
		sheet_add_state(sheet, words_of("%s", link_down ? "down" : "drained"));
	else
		sheet_add_state(sheet, get_text(port, "state"));
	sheet_add(sheet, get_text(port, "transport"));
	sheet_add(sheet, get_text(port, "mtu"));
	sheet_add(sheet, get_text(rail, "interface"));
	sheet_add(sheet, get_text(rail, "gid_index"));
	if (rail)
		sheet_add(sheet, words_of("%s/%s", get_text(rail, "address").text,
					  get_text(rail, "prefix").text));
	else if (get_is(port, "supported", "false"))
		sheet_add(sheet, words_of("iWARP is not supported"));
	else if (get_is(port, "excluded", "true"))
		sheet_add(sheet, words_of("left out by the configuration"));
	else
		sheet_add(sheet, words_of("none: not used until it has one"));
}

static void print(json_object *reply)
{
	struct sheet sheet;

	if (!count_of(get(reply, "devices"))) {
		puts("No RDMA device. rdmad starts to use one as soon as it appears.");
		return;
	}
	sheet = sheet_new("DEVICE,>PORT,STATE,TRANSPORT,>MTU,INTERFACE,>GID,ADDRESS");
	get_each(port, reply, "devices") {
		if (!count_of(get(port, "rails")))
			add_row(&sheet, port, NULL);
		get_each(rail, port, "rails")
			add_row(&sheet, port, rail);
	}
	sheet_print(&sheet);
}

static bool is_fine(json_object *reply)
{
	get_each(port, reply, "devices")
		get_each(rail, port, "rails")
			if (get_is(rail, "up", "true"))
				return true;
	return false;
}

static int run(int argc, char **argv)
{
	struct arguments arguments = { .usage = usage };
	int status = arguments_parse(&arguments, argc, argv);

	if (status != CARRY_ON)
		return status;
	return control_report(request_new("devices"), &arguments, print, is_fine);
}

const struct command command_devices = { "devices", "list RDMA ports and their addresses", run };
