/*
 * rdmactl drain: asks the daemon to move connections off a device. The daemon replies at once, so
 * the request is repeated until no connection can still move or the timeout expires.
 */
#include <unistd.h>

#include "cli/control.h"
#include "lib/base/system.h"

static const char usage[] =
	"Usage: rdmactl drain DEVICE [OPTION...]\n"
	"Moves every connection off a device, for maintenance, and keeps new ones off it where they\n"
	"have a choice. Names those that could not move, and then exits with 1. The device stays\n"
	"drained until --undo or a reboot.\n\n"
	"  -u, --undo         put it back in use; connections move back by themselves\n"
	"  -t, --timeout S    wait this many seconds for them to move (10)\n";

#define ASK_INTERVAL (50 * MSEC)
/* How long to wait for a connection that has no other path yet, or no registered application. */
#define GRACE_PERIOD (2 * SECOND)

static void print(json_object *reply)
{
	struct words device = get_text(reply, "device");

	if (get_is(reply, "drained", "false"))
		printf("%s is back in use.\n", device.text);
	else if (!count_of(get(reply, "remaining")))
		printf("%s is drained: no connection uses it.\n", device.text);
	else
		printf("%s is drained, but these connections could not move:\n", device.text);
	get_each(conn, reply, "remaining")
		printf("  %.8s  %s (pid %s) with %s: %s\n", get_text(conn, "id").text,
		       get_text(conn, "process").text, get_text(conn, "pid").text,
		       get_text(conn, "peer").text, get_text(conn, "message").text);
}

static bool is_worth_waiting(json_object *reply, usec_t waited)
{
	get_each(conn, reply, "remaining")
		if (get_is(conn, "hindrance", "not_yet") ||
		    (waited < GRACE_PERIOD && !get_is(conn, "hindrance", "stays")))
			return true;
	return false;
}

static int ask(const char *device, bool undo, json_object **reply)
{
	json_object *request = request_new("drain");

	json_add_text(request, "device", device);
	json_add_bool(request, "undo", undo);
	return control_ask(request, REPLY_TIMEOUT_S, reply);
}

static int run(int argc, char **argv)
{
	bool undo = false;
	long timeout = 10;
	struct arguments arguments = {
		.usage = usage,
		.operand_name = "a device",
		.options = { { "undo", 'u', .flag = &undo },
			     { "timeout", 't', .number = &timeout, .most = 3600 } },
	};
	int status = arguments_parse(&arguments, argc, argv);
	usec_t started = system_now();
	json_object *reply;

	if (status != CARRY_ON)
		return status;
	while (!(status = ask(arguments.operand, undo, &reply)) &&
	       system_now() - started < timeout * SECOND &&
	       is_worth_waiting(reply, system_now() - started)) {
		json_object_put(reply);
		usleep(ASK_INTERVAL);
	}
	if (status)
		return status;
	if (arguments.json)
		print_json(reply, false);
	else
		print(reply);
	status = count_of(get(reply, "remaining")) ? EXIT_NOT_FINE : EXIT_FINE;
	json_object_put(reply);
	return status;
}

const struct command command_drain = { "drain", "move every connection off a device", run };
