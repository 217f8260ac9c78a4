/* rdmactl devices: lists each RDMA port, with one row for each of its rails, or tests them. */
#include "cli/control.h"
#include "cli/selftest/report.h"
#include "cli/table.h"

static const char usage[] =
	"Usage: rdmactl devices [OPTION...] [DEVICE]\n"
	"Lists the RDMA ports and their addresses. Exits with 1 if none of them can be used.\n\n"
	"  -t, --test         test each device, or DEVICE, in loopback; this needs no daemon\n";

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

static int test_devices(const struct arguments *arguments)
{
	json_object *report = selftest_report(arguments->operand);
	bool any_passed = false, any_failed = false;

	if (arguments->operand && !count_of(get(report, "devices"))) {
		json_object_put(report);
		return complain(EXIT_NOT_FINE,
				"there is no RDMA device \"%s\"; see rdmactl devices",
				arguments->operand);
	}
	get_each(device, report, "devices") {
		any_passed |= get_is(device, "result", "passed");
		any_failed |=
			get_is(device, "result", "failed") || get_is(device, "result", "error");
	}
	if (arguments->json)
		print_json(report, false);
	else
		selftest_print(report);
	json_object_put(report);
	return any_passed && !any_failed ? EXIT_FINE : EXIT_NOT_FINE;
}

static int run(int argc, char **argv)
{
	bool tests = false;
	struct arguments arguments = { .usage = usage,
				       .operand_name = "a device",
				       .operand_optional = true,
				       .options = { { "test", 't', .flag = &tests } } };
	int status = arguments_parse(&arguments, argc, argv);

	if (status != CARRY_ON)
		return status;
	if (tests)
		return test_devices(&arguments);
	if (arguments.operand)
		return complain(
			EXIT_USAGE,
			"unexpected argument \"%s\" without --test; see rdmactl devices --help",
			arguments.operand);
	return control_report(request_new("devices"), &arguments, print, is_fine);
}

const struct command command_devices = { "devices", "list RDMA ports and their addresses", run };
