/* rdmactl reconnect: asks the daemon to replace the QPs of one connection, or of all. */
#include "cli/control.h"

static const char usage[] =
	"Usage: rdmactl reconnect ID [OPTION...]\n"
	"       rdmactl reconnect --all [OPTION...]\n"
	"Replaces a connection's QPs, as after a fault: outstanding work is flushed.\n"
	"It does not wait. Exits with 1 if a connection was not ready.\n\n"
	"  -a, --all          every connection that you can see\n";

static void print(json_object *reply)
{
	get_each(id, reply, "reconnecting")
		printf("%.8s is reconnecting\n", json_object_get_string(id));
	get_each(id, reply, "not_ready")
		printf("%.8s is not ready, so it has no QP to replace\n",
		       json_object_get_string(id));
	if (!count_of(get(reply, "reconnecting")) && !count_of(get(reply, "not_ready")))
		puts("No connections.");
}

static bool is_fine(json_object *reply)
{
	return !count_of(get(reply, "not_ready"));
}

static int run(int argc, char **argv)
{
	bool all = false;
	struct arguments arguments = {
		.usage = usage,
		.operand_name = "an id",
		.operand_optional = true,
		.options = { { "all", 'a', .flag = &all } },
	};
	int status = arguments_parse(&arguments, argc, argv);
	json_object *request;

	if (status != CARRY_ON)
		return status;
	if (all == (arguments.operand != NULL))
		return complain(EXIT_USAGE, "reconnect needs either a connection's id or --all");
	request = request_new("reconnect");
	if (all)
		json_add_bool(request, "all", true);
	else
		json_add_text(request, "id", arguments.operand);
	return control_report(request, &arguments, print, is_fine);
}

const struct command command_reconnect = { "reconnect", "give a connection new QPs", run };
