/*
 * The entry point of rdmactl. It looks the command up in a table and runs it. Each command has a
 * file in commands/, or a folder of its own.
 */
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "cli/explain/explain.h"
#include "cli/output.h"

static const struct command *const commands[] = {
	&command_status, &command_show,	  &command_devices, &command_peers,	&command_events,
	&command_ping,	 &command_run,	  &command_pipe,    &command_reconnect, &command_drain,
	&command_health, &command_doctor, &command_explain, &command_metrics,	&command_reload,
};

static void print_usage(FILE *to)
{
	fputs("Usage: rdmactl COMMAND [OPTION...]\n"
	      "Shows and controls the RDMA connections that rdmad manages on this host.\n\n",
	      to);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(to, "  %-10s  %s\n", commands[i]->name, commands[i]->summary);
	fputs("\nEvery command takes --json and --help.\n"
	      "Exit status: 0 success, 1 failed or unhealthy, 2 usage, 3 no daemon.\n",
	      to);
}

static int run(int argc, char **argv)
{
	if (argc < 2) {
		print_usage(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		print_usage(stdout);
		return EXIT_FINE;
	}
	if (!strcmp(argv[1], "--version")) {
		puts("rdmactl " RDMAD_VERSION);
		return EXIT_FINE;
	}
	if (argc > 2 && !strcmp(argv[1], "--json")) { /* --json may precede the command */
		char *option = argv[1];

		argv[1] = argv[2];
		argv[2] = option;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(argv[1], commands[i]->name))
			return commands[i]->run(argc - 1, argv + 1);
	return complain(EXIT_USAGE, "there is no command \"%s\"; see rdmactl --help", argv[1]);
}

int main(int argc, char **argv)
{
	int status;

	setlocale(LC_CTYPE, "");
	status = run(argc, argv);
	if (fflush(stdout) || ferror(stdout))
		return complain(EXIT_NOT_FINE, "cannot write the output");
	return status;
}
