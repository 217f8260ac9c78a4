/* rdmactl metrics: prints the metrics, which the daemon formats as text or as JSON. */
#include "cli/control.h"

static const char usage[] = "Usage: rdmactl metrics [OPTION...]\n"
			    "Prints the daemon's metrics in Prometheus's text format.\n\n";

static void print(json_object *reply)
{
	fputs(json_object_get_string(get(reply, "text")) ?: "", stdout);
}

static bool is_fine(json_object *reply)
{
	return get(reply, "text") || get(reply, "metrics");
}

static int run(int argc, char **argv)
{
	struct arguments arguments = { .usage = usage };
	int status = arguments_parse(&arguments, argc, argv);
	json_object *request;

	if (status != CARRY_ON)
		return status;
	request = request_new("metrics");
	json_add_bool(request, "text", !arguments.json);
	return control_report(request, &arguments, print, is_fine);
}

const struct command command_metrics = { "metrics", "print metrics for Prometheus", run };
