/* rdmactl reload: asks the daemon to reread its configuration, and prints the changes or errors. */
#include "cli/control.h"

static const char usage[] =
	"Usage: rdmactl reload [OPTION...]\n"
	"Makes the daemon read its configuration again, and waits until it is applied.\n"
	"If it has an error, the old settings stay and rdmactl exits with 1.\n"
	"Only root and the admin group may reload.\n\n";

static bool is_fine(json_object *reply)
{
	return get_is(reply, "reloaded", "true");
}

static void print(json_object *reply)
{
	get_each(error, reply, "mistakes")
		complain(EXIT_NOT_FINE, "%s", json_object_get_string(error));
	if (!is_fine(reply)) {
		complain(EXIT_NOT_FINE, "the reload failed; the old settings stay in force");
		return;
	}
	puts(count_of(get(reply, "changed")) ? "Reloaded. Changed:"
					     : "Reloaded. Nothing has changed.");
	get_each(change, reply, "changed")
		printf("  [%s] %s\n", get_text(change, "section").text,
		       get_text(change, "key").text);
}

static int run(int argc, char **argv)
{
	struct arguments arguments = { .usage = usage };
	int status = arguments_parse(&arguments, argc, argv);

	if (status != CARRY_ON)
		return status;
	return control_report(request_new("reload"), &arguments, print, is_fine);
}

const struct command command_reload = { "reload", "read the configuration again", run };
