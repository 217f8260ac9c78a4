/*
 * rdmactl health: prints the daemon's verdict on this node. Schedulers act on the exit status, so a
 * daemon that does not answer in time is a verdict too, and the status is 0 or 1.
 */
#include <errno.h>
#include <string.h>

#include "cli/control.h"

static const char usage[] =
	"Usage: rdmactl health [OPTION...]\n"
	"Says in one line, within a second, whether this node is fit for a job, and exits with 0 or 1.\n"
	"A port that is down, slow, flapping or missing makes it unfit. A peer's fault does not.\n"
	"Ports are compared with [health] in rdmad.conf, or else with what they have been before.\n\n"
	"  -r, --reset        first forget what they have been, as after a planned change\n";

/* The rest of the second is for starting the process. */
#define ANSWER_TIMEOUT (700 * MSEC)

static json_object *verdict_without_daemon(struct words why)
{
	json_object *reply = json_object_new_object();
	json_object *problem = json_add_object(json_add_array(reply, "problems"), NULL);

	json_add_text(problem, "problem", "no_answer");
	json_add_null(problem, "device");
	json_add_null(problem, "port");
	json_add_text(problem, "message", why.text);
	json_add_array(reply, "ports");
	json_add_bool(reply, "fit", false);
	json_add_text(reply, "message", words_of("unfit: %s", why.text).text);
	reply = json_finish(reply);
	require_memory(reply);
	return reply;
}

static struct words why_silent(int error)
{
	if (error == -ENOENT || error == -ECONNREFUSED)
		return words_of("rdmad is not running");
	if (error == -EAGAIN)
		return words_of("rdmad did not answer within %d ms", (int)(ANSWER_TIMEOUT / MSEC));
	return words_of("rdmad gave no answer: %s", strerror(-error));
}

static json_object *ask(void)
{
	json_object *reply;
	int error = control_try(request_new("health"), ANSWER_TIMEOUT, &reply);
	struct words why;

	if (error)
		return verdict_without_daemon(why_silent(error));
	if (get(reply, "fit")) {
		json_object_object_del(reply, "ok");
		return reply;
	}
	why = get_is(get(reply, "error"), "code", "unknown_command")
		      ? words_of("the running rdmad is too old to check the ports; restart it")
		      : words_of("rdmad refused to answer: %s",
				 get_text(get(reply, "error"), "message").text);
	json_object_put(reply);
	return verdict_without_daemon(why);
}

static bool is_fine(json_object *reply)
{
	return get_is(reply, "fit", "true");
}

static void print(json_object *reply)
{
	puts(get_long_text(reply, "message"));
}

static int run(int argc, char **argv)
{
	bool reset = false;
	struct arguments arguments = { .usage = usage,
				       .options = { { "reset", 'r', .flag = &reset } } };
	int status = arguments_parse(&arguments, argc, argv);
	json_object *request;

	if (status != CARRY_ON)
		return status;
	if (!reset)
		return control_print(ask(), &arguments, print, is_fine);
	request = request_new("health");
	json_add_bool(request, "reset", true);
	return control_report(request, &arguments, print, is_fine);
}

const struct command command_health = { "health", "say whether this node is fit for a job", run };
