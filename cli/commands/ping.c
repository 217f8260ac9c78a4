/* rdmactl ping: asks the daemon to probe each path to a host, with one request for each round. */
#include <unistd.h>

#include "cli/control.h"
#include "cli/table.h"

#define ROUND_INTERVAL (200 * MSEC)

static const char usage[] =
	"Usage: rdmactl ping HOST [OPTION...]\n"
	"Times a small and a full-size RDMA WRITE over each rail to HOST, out and back.\n"
	"HOST must run rdmad. Exits with 1 if any of them fails.\n\n"
	"  -c, --count N      do N rounds (1)\n"
	"  -W, --timeout S    wait S seconds for a round (5)\n";

static bool is_fine(json_object *round)
{
	get_each(path, round, "paths")
		if (get(path, "error"))
			return false;
	return count_of(get(round, "paths"));
}

static void add_row(struct sheet *sheet, json_object *path)
{
	sheet_add(sheet, get_text(path, "device"));
	sheet_add(sheet, get_text(path, "remote_address"));
	sheet_add(sheet, get_text(path, "mtu"));
	sheet_add(sheet, get_text(path, "handshake"));
	sheet_add(sheet, get_duration(get(path, "out"), "small_us", 1));
	sheet_add(sheet, get_duration(get(path, "out"), "large_us", 1));
	sheet_add(sheet, get_duration(get(path, "back"), "small_us", 1));
	sheet_add(sheet, get_duration(get(path, "back"), "large_us", 1));
	sheet_add_state(sheet, words_of(get(path, "error") ? "failed" : "ok"));
}

static void print_remarks(json_object *path)
{
	if (get(path, "error"))
		complain(0, "cannot reach %s over %s: %s", get_text(path, "remote_address").text,
			 get_text(path, "device").text,
			 get_text(get(path, "error"), "message").text);
	else if (!get_is(path, "mtu", get_text(path, "full_mtu").text))
		complain(0, "both ports have MTU %s, but the path to %s carries only %s",
			 get_text(path, "full_mtu").text, get_text(path, "remote_address").text,
			 get_text(path, "mtu").text);
}

static void print(json_object *round, bool first)
{
	struct sheet sheet;

	if (!count_of(get(round, "paths"))) {
		complain(0, "cannot ping %s: %s", get_text(round, "host").text,
			 get_text(get(round, "failure"), "message").text);
		return;
	}
	sheet = sheet_new(
		"DEVICE,TO,>MTU,HANDSHAKE,>SMALL OUT,>LARGE OUT,>SMALL BACK,>LARGE BACK,RESULT");
	get_each(path, round, "paths")
		add_row(&sheet, path);
	if (!first)
		putchar('\n');
	sheet_print(&sheet);
	get_each(path, round, "paths")
		print_remarks(path);
}

static int run(int argc, char **argv)
{
	long count = 1, timeout_s = 5;
	struct arguments arguments = {
		.usage = usage,
		.operand_name = "a host",
		.options = { { "count", 'c', .number = &count, .most = 1000000 },
			     { "timeout", 'W', .number = &timeout_s, .most = 60 } },
	};
	int status = arguments_parse(&arguments, argc, argv);
	bool fine = true;

	if (status != CARRY_ON)
		return status;
	for (long i = 0; i < count; i++) {
		json_object *request = request_new("ping"), *round;

		if (i)
			usleep(ROUND_INTERVAL);
		json_add_text(request, "host", arguments.operand);
		json_add_number(request, "timeout_ms", timeout_s * 1000);
		status = control_ask(request, timeout_s + REPLY_TIMEOUT_S, &round);
		if (status)
			return status;
		if (arguments.json)
			print_json(round, true);
		else
			print(round, !i);
		fflush(stdout);
		fine &= is_fine(round);
		json_object_put(round);
	}
	return fine ? EXIT_FINE : EXIT_NOT_FINE;
}

const struct command command_ping = { "ping", "test each RDMA path to a host", run };
