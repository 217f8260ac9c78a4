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
	json_object *ports = get(reply, "devices");
	struct sheet sheet;

	if (!count_of(ports)) {
		puts("No RDMA device. rdmad takes one up as soon as it appears.");
		return;
	}
	sheet = sheet_new("DEVICE,>PORT,STATE,TRANSPORT,>MTU,INTERFACE,>GID,ADDRESS");
	for (size_t i = 0; i < count_of(ports); i++) {
		json_object *port = json_object_array_get_idx(ports, i),
			    *rails = get(port, "rails");

		if (!count_of(rails))
			add_row(&sheet, port, NULL);
		for (size_t j = 0; j < count_of(rails); j++)
			add_row(&sheet, port, json_object_array_get_idx(rails, j));
	}
	sheet_print(&sheet);
}

static bool is_fine(json_object *reply)
{
	json_object *ports = get(reply, "devices");

	for (size_t i = 0; i < count_of(ports); i++) {
		json_object *rails = get(json_object_array_get_idx(ports, i), "rails");

		for (size_t j = 0; j < count_of(rails); j++)
			if (get_is(json_object_array_get_idx(rails, j), "up", "true"))
				return true;
	}
	return false;
}

static int run(int argc, char **argv)
{
	struct arguments arguments = { .usage = usage };
	int status = arguments_parse(&arguments, argc, argv);

	if (status != CARRY_ON)
		return status;
	return control_report(request_new("devices"), &arguments, &(struct view){ print, is_fine });
}

const struct command command_devices = { "devices", "list RDMA ports and their addresses", run };
