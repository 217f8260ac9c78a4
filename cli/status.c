#include <string.h>

#include "cli/control.h"
#include "cli/table.h"

static const char usage[] =
	"Usage: rdmactl status [OPTION...]\n"
	"Lists the connections and listeners: your own, or all of them for root and the admin group.\n"
	"Exits with 1 if a connection is stalled or recovering.\n\n";

static struct words owner_of_entry(json_object *entry)
{
	return words_of("%s[%s]", get_text(entry, "process").text, get_text(entry, "pid").text);
}

static struct words peer_of(json_object *conn)
{
	struct words peer = get_text(conn, "peer");
	bool brackets = strchr(peer.text, ':') && peer.text[0] != '[';

	if (!get_is(conn, "role", "dialler"))
		return words_of("from %s", peer.text);
	return words_of(brackets ? "to [%s]:%s" : "to %s:%s", peer.text,
			get_text(conn, "port").text);
}

static void print_connections(json_object *connections)
{
	struct sheet sheet = sheet_new("ID,STATE,>GEN,PEER,DEVICE,>MTU,PROCESS,LAST ERROR");

	for (size_t i = 0; i < count_of(connections); i++) {
		json_object *conn = json_object_array_get_idx(connections, i);

		sheet_add(&sheet, words_of("%.8s", get_text(conn, "id").text));
		sheet_add_state(&sheet, get_text(conn, "state"));
		sheet_add(&sheet, get_text(conn, "generation"));
		sheet_add(&sheet, peer_of(conn));
		sheet_add(&sheet, get_text(conn, "device"));
		sheet_add(&sheet, get_text(conn, "mtu"));
		sheet_add(&sheet, owner_of_entry(conn));
		sheet_add(&sheet, error_in_short(get(conn, "last_error")));
	}
	sheet_print(&sheet);
}

/* One fault often holds up many connections, so each obstacle is printed once for each peer. */
static void print_obstacles(json_object *connections)
{
	json_object *seen = json_object_new_object();

	for (size_t i = 0; seen && i < count_of(connections); i++) {
		json_object *conn = json_object_array_get_idx(connections, i);
		struct words line = words_of("%s: %s", get_text(conn, "peer").text,
					     get_text(get(conn, "obstacle"), "message").text);

		if (!get(conn, "obstacle") || json_object_object_get_ex(seen, line.text, NULL))
			continue;
		print_toned(TONE_UNSURE, "%sWaiting for %s\n",
			    json_object_object_length(seen) ? "" : "\n", line.text);
		json_object_object_add(seen, line.text, NULL);
	}
	json_object_put(seen);
}

static void print_listeners(json_object *listeners)
{
	struct sheet sheet = sheet_new(">LISTENING,ADDRESS,>PENDING,PROCESS");

	for (size_t i = 0; i < count_of(listeners); i++) {
		json_object *listener = json_object_array_get_idx(listeners, i);

		sheet_add(&sheet, get_text(listener, "port"));
		sheet_add(&sheet, get(listener, "address") ? get_text(listener, "address")
							   : words_of("any"));
		sheet_add(&sheet, get_text(listener, "pending"));
		sheet_add(&sheet, owner_of_entry(listener));
	}
	putchar('\n');
	sheet_print(&sheet);
}

static void print(json_object *reply)
{
	json_object *daemon = get(reply, "daemon"), *connections = get(reply, "connections");

	printf("rdmad %s on %s, up for %s\n", get_text(daemon, "version").text,
	       get_text(daemon, "host").text, get_duration(daemon, "uptime_ms", MSEC).text);
	if (get_is(daemon, "rails", "0"))
		print_toned(TONE_UNSURE, "Waiting for an RDMA device with an IP address.\n");
	putchar('\n');
	if (count_of(connections))
		print_connections(connections);
	else
		puts("No connections.");
	print_obstacles(connections);
	if (count_of(get(reply, "listeners")))
		print_listeners(get(reply, "listeners"));
}

static bool is_fine(json_object *reply)
{
	json_object *connections = get(reply, "connections");

	for (size_t i = 0; i < count_of(connections); i++)
		if (tone_of(get_text(json_object_array_get_idx(connections, i), "state").text) ==
		    TONE_BAD)
			return false;
	return true;
}

static int run(int argc, char **argv)
{
	struct arguments arguments = { .usage = usage };
	int status = arguments_parse(&arguments, argc, argv);

	if (status != CARRY_ON)
		return status;
	return control_report(request_new("status"), &arguments, &(struct view){ print, is_fine });
}

const struct command command_status = { "status", "list connections and listeners", run };
