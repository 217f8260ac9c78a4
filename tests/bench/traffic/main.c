/* The command loop of bench-bare and bench-managed, which run the same measurements. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/traffic/bench.h"

#define NUMBERS_MAX 3
#define MS_MAX 86400000
#define SPACE " \t\n"

static const char usage[] =
	"Usage: %s [--spin] (--listen | HOST) PORT\n"
	"\n"
	"The client runs each line of its input, and answers in JSON:\n"
	"  latency SIZE MS        SENDs that the server echoes, one at a time\n"
	"  send SIZE WINDOW MS    a stream of SENDs, with WINDOW of them outstanding\n"
	"  keep                   from now on, those two keep their connections for the next time\n"
	"  write SIZE WINDOW MS   a stream of WRITEs\n"
	"  watch SIZE WINDOW      WRITEs until the next line or an error, for their longest gap\n"
	"  connect COUNT          one connection after another\n"
	"  open COUNT WINDOW      connections that stay open, WINDOW at a time\n"
	"  recover                waits until a fault has replaced all of those\n";

static const struct command {
	const char *name;
	void (*run)(const struct target *target, const long *numbers);
	long most[NUMBERS_MAX]; /* 0 where it takes no more */
} commands[] = {
	{ "latency", measure_latency, { MESSAGE_MAX, MS_MAX } },
	{ "send", measure_sends, { MESSAGE_MAX, DEPTH, MS_MAX } },
	{ "keep", keep_connections, { 0 } },
	{ "write", measure_writes, { MESSAGE_MAX, DEPTH, MS_MAX } },
	{ "watch", measure_stall, { MESSAGE_MAX, DEPTH } },
	{ "connect", measure_connect, { GROUPED_MAX } },
	{ "open", measure_open, { GROUPED_MAX, GROUPED_MAX } },
	{ "recover", measure_recovery, { 0 } },
};

static long parse_number(const char *what, const char *text, long most)
{
	char *end;
	long value = strtol(text ? text : "", &end, 10);

	if (*end || value < 1 || value > most)
		die("%s: expected a number from 1 to %ld, not '%s'", what, most, text ? text : "");
	return value;
}

static void run_line(const struct target *target, char *line)
{
	const struct command *command = commands;
	const char *name = strtok(line, SPACE);
	long numbers[NUMBERS_MAX];

	if (!name)
		return;
	while (strcmp(command->name, name) != 0)
		if (++command == commands + ARRAY_SIZE(commands))
			die("there is no command '%s'", name);
	for (int i = 0; i < NUMBERS_MAX && command->most[i]; i++)
		numbers[i] = parse_number(name, strtok(NULL, SPACE), command->most[i]);
	if (strtok(NULL, SPACE))
		die("%s: too many numbers", name);
	command->run(target, numbers);
}

int main(int argc, char **argv)
{
	bool spin = argc > 1 && !strcmp(argv[1], "--spin");
	struct target target;
	char line[256];

	if (argc != 3 + spin) {
		fprintf(stderr, usage, argv[0]);
		return 2;
	}
	target =
		(struct target){ argv[1 + spin], parse_number("port", argv[2 + spin], UINT16_MAX) };
	buffer = aligned_alloc(sysconf(_SC_PAGESIZE), MESSAGE_MAX);
	if (!buffer)
		die("out of memory");
	memset(buffer, 1, MESSAGE_MAX);
	transport_open(buffer, spin);
	if (!strcmp(target.host, "--listen"))
		serve(target.port);

	setvbuf(stdin, NULL, _IONBF, 0); /* "watch" polls for the next line */
	while (fgets(line, sizeof(line), stdin))
		run_line(&target, line);
	return 0;
}
