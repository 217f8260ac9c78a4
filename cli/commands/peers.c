/* rdmactl peers: lists each peer, with one row for each path to it. */
#include "cli/control.h"
#include "cli/table.h"

static const char usage[] =
	"Usage: rdmactl peers [OPTION...]\n"
	"Lists the other daemons and the watched paths to them. Exits with 1 if a path, or a host\n"
	"of [watch] in rdmad.conf, is down.\n"
	"A path is \"out\" if this host dialled it, and \"in\" if the peer did.\n\n";

static void add_row(struct sheet *sheet, json_object *peer, json_object *path)
{
	const char *bare = count_of(get(peer, "links")) ? "idle" : "unreachable";

	sheet_add(sheet, get_text(peer, "name"));
	sheet_add_state(sheet, path ? get_text(path, "state") : words_of("%s", bare));
	sheet_add(sheet, words_of(!path ? "-" : get_is(path, "role", "dialler") ? "out" : "in"));
	sheet_add(sheet, get_text(path, "device"));
	sheet_add(sheet, get_text(path, "local_address"));
	sheet_add(sheet, get_text(path, "remote_address"));
	sheet_add(sheet, get_text(path, "mtu"));
	sheet_add(sheet, get_text(path, "handshake"));
	sheet_add(sheet, get_duration(path, "rtt_us", 1));
	sheet_add(sheet, get_text(path, "connections"));
	sheet_add(sheet, get_text(get(path, "error"), "reason"));
}

static void print_peers(json_object *reply)
{
	struct sheet sheet;

	if (!count_of(get(reply, "peers"))) {
		puts("No peers. One appears with the first connection to it, or rdmactl ping HOST.");
		return;
	}
	sheet = sheet_new("PEER,STATE,DIR,DEVICE,LOCAL,REMOTE,>MTU,HANDSHAKE,>RTT,>CONNS,ERROR");
	get_each(peer, reply, "peers") {
		if (!count_of(get(peer, "paths")))
			add_row(&sheet, peer, NULL);
		get_each(path, peer, "paths")
			add_row(&sheet, peer, path);
	}
	sheet_print(&sheet);
}

static void print(json_object *reply)
{
	print_peers(reply);
	get_each(host, reply, "watched")
		if (get_is(host, "state", "down"))
			print_toned(TONE_BAD, "The watched host %s is down: %s\n",
				    get_text(host, "host").text,
				    get_text(get(host, "error"), "message").text);
}

static bool is_fine(json_object *reply)
{
	get_each(host, reply, "watched")
		if (get_is(host, "state", "down"))
			return false;
	get_each(peer, reply, "peers")
		get_each(path, peer, "paths")
			if (get_is(path, "state", "down"))
				return false;
	return true;
}

static int run(int argc, char **argv)
{
	struct arguments arguments = { .usage = usage };
	int status = arguments_parse(&arguments, argc, argv);

	if (status != CARRY_ON)
		return status;
	return control_report(request_new("peers"), &arguments, print, is_fine);
}

const struct command command_peers = { "peers", "list other hosts and the paths to them", run };
