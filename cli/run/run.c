/*
 * rdmactl run: replaces itself with a program that has the stub (lib/preload) preloaded. It does
 * not contact the daemon.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/output.h"
#include "cli/run/environment.h"
#include "lib/base/quantity.h"
#include "lib/preload/calls.h"

static const char usage[] =
	"Usage: rdmactl run [OPTION...] [--] PROGRAM [ARGUMENT...]\n"
	"       rdmactl run [OPTION...] --env\n"
	"Runs an unmodified RDMA program, and its children, so that rdmad shows its connections and\n"
	"heals them after a fault. Healing needs the programs at both ends to be run this way.\n\n"
	"  -g, --give-up TIME let a connection fail after an outage this long (2min)\n"
	"  -e, --env          print the variables that do the same, for a launcher or a unit file\n";

/* As in env(1). */
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

#define GIVE_UP_MAX (SECOND * 3600 * 24)

static const char *const variables[] = { "LD_PRELOAD", ENVIRONMENT_GIVE_UP };

/* Without the option, a value that is already in the environment stays. */
static int set_give_up(const char *option)
{
	const char *inherited = getenv(ENVIRONMENT_GIVE_UP);
	uint64_t time = GIVE_UP_DEFAULT_MS * MSEC;

	if (!option && inherited && inherited[0])
		return CARRY_ON;
	if (option &&
	    (quantity_parse(QUANTITY_DURATION, option, &time) || time < MSEC || time > GIVE_UP_MAX))
		return complain(
			EXIT_USAGE,
			"--give-up takes a time from 1ms to %s with its unit, such as 30s or 5min, not \"%s\"",
			quantity_format(QUANTITY_DURATION, GIVE_UP_MAX).text, option);
	require_memory(!setenv(ENVIRONMENT_GIVE_UP,
			       quantity_format(QUANTITY_NUMBER, time / MSEC).text, 1));
	return CARRY_ON;
}

static int set_preload(const char *stub)
{
	char *list;

	if (access(stub, R_OK))
		return complain(EXIT_NOT_FINE,
				"cannot read %s: %s; run needs rdmad to be installed", stub,
				strerror(errno));
	/* The loader splits at the first two and expands the third, and has no way to quote them.
	 */
	if (strpbrk(stub, " :$"))
		return complain(
			EXIT_NOT_FINE,
			"cannot preload \"%s\": its path has a space, a colon or a dollar sign; install rdmad in another folder",
			stub);
	list = preload_list(stub, getenv("LD_PRELOAD"));
	require_memory(!setenv("LD_PRELOAD", list, 1));
	free(list);
	return CARRY_ON;
}

static int print_variables(bool json)
{
	json_object *object = json_object_new_object();

	require_memory(object);
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		if (json)
			json_add_text(object, variables[i], getenv(variables[i]));
		else
			printf("%s=%s\n", variables[i], getenv(variables[i]));
	if (json)
		print_json(object, false);
	json_object_put(object);
	return EXIT_FINE;
}

static int execute(char **words)
{
	execvp(words[0], words);
	return complain(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE,
			"cannot run \"%s\": %s", words[0], strerror(errno));
}

static int run(int argc, char **argv)
{
	const char *give_up = NULL;
	bool only_print = false;
	struct arguments arguments = {
		.usage = usage,
		.takes_program = true,
		.options = { { "give-up", 'g', .text = &give_up },
			     { "env", 'e', .flag = &only_print } },
	};
	int status = arguments_parse(&arguments, argc, argv);
	char *stub;

	if (status != CARRY_ON)
		return status;
	if (only_print == !!arguments.program[0])
		return complain(EXIT_USAGE,
				"run needs either a program or --env; see rdmactl run --help");
	status = set_give_up(give_up);
	if (status != CARRY_ON)
		return status;
	stub = stub_path();
	status = set_preload(stub);
	free(stub);
	if (status != CARRY_ON)
		return status;
	return only_print ? print_variables(arguments.json) : execute(arguments.program);
}

const struct command command_run = { "run", "run an unmodified program, and heal its connections",
				     run };
