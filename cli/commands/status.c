/* rdmactl status: lists connections and listeners, once or as a live view. */
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/control.h"
#include "cli/filter.h"
#include "cli/table.h"

#define WATCH_INTERVAL_S 1
#define CLEAR_SCREEN "\033[H\033[J"
/* The lines that a live view reserves for its heading, titles, blank lines and a few obstacles. */
#define OTHER_LINES 11
/* A planned move that takes longer than this counts as trouble. */
#define MOVE_MS_MAX 1000

static const char usage[] =
	"Usage: rdmactl status [OPTION...]\n"
	"Lists the connections and listeners: your own, or all of them for root and the admin group.\n"
	"Exits with 1 if a connection is blocked, stalled or recovering, or has failed and cannot be\n"
	"healed.\n\n"
	"  -w, --watch        show it again every second, until interrupted\n"
	"  -c, --closed       list the connections that closed lately, and exit with 1 if a failure\n"
	"                     closed one\n"
	"  -S, --since TIME   of those, only the ones since this time, such as 10min or 14:30\n" FILTER_USAGE;

static struct filter filter;
static bool lists_closed;

static struct words owner_of_entry(json_object *entry)
{
	return words_of("%s[%s]", get_text(entry, "process").text, get_text(entry, "pid").text);
}

/* " (node-2)", unless the peer's name is not known or is what was dialled. */
static struct words name_of_peer(json_object *conn)
{
	struct words name = get_text(conn, "peer_name");

	if (!get(conn, "peer_name") || get_is(conn, "peer", name.text))
		return words_of("%s", "");
	return words_of(" (%s)", name.text);
}

static struct words peer_of(json_object *conn)
{
	struct words peer = get_text(conn, "peer"), port = get_text(conn, "port");
	bool brackets = strchr(peer.text, ':') && peer.text[0] != '[';
	struct words name = name_of_peer(conn);

	if (get_is(conn, "mode", "adopted"))
		return words_of("with %s%s", peer.text, name.text);
	if (!get_is(conn, "role", "dialler"))
		return words_of("from %s%s on %s", peer.text, name.text, port.text);
	return words_of(brackets ? "to [%s]:%s%s" : "to %s:%s%s", peer.text, port.text, name.text);
}

/* Raw connections have no numbers, so a list of only those goes without the columns. */
static bool has_stats(json_object *reply)
{
	get_each(conn, reply, "connections")
		if (get(conn, "sent_bytes"))
			return true;
	return false;
}

static struct sheet sheet_with(const char *before, bool stats, const char *after)
{
	return sheet_new(words_of("%s,MODE,PEER,DEVICE,%s%s", before,
				  stats ? ">SENT,>RECEIVED,>SENDS,>OLDEST," : "", after)
				 .text);
}

static void add_shared_cells(struct sheet *sheet, json_object *conn, bool stats)
{
	sheet_add(sheet, get_text(conn, "mode"));
	sheet_add(sheet, peer_of(conn));
	sheet_add(sheet, get_text(conn, "device"));
	if (!stats)
		return;
	sheet_add(sheet, get_size(conn, "sent_bytes"));
	sheet_add(sheet, get_size(conn, "received_bytes"));
	sheet_add(sheet, get_text(conn, "outstanding_sends"));
	sheet_add(sheet, get_duration(conn, "oldest_send_ms", MSEC));
}

static void print_connections(json_object *reply)
{
	bool stats = has_stats(reply);
	struct sheet sheet = sheet_with("ID,STATE,>GEN", stats, ">MTU,PROCESS,LAST ERROR");

	get_each(conn, reply, "connections") {
		sheet_add(&sheet, words_of("%.8s", get_text(conn, "id").text));
		sheet_add_state(&sheet, get_text(conn, "state"));
		sheet_add(&sheet, get_text(conn, "generation"));
		add_shared_cells(&sheet, conn, stats);
		sheet_add(&sheet, get_text(conn, "mtu"));
		sheet_add(&sheet, owner_of_entry(conn));
		sheet_add(&sheet, error_in_short(get_last_failure(conn)));
	}
	sheet_print(&sheet);
}

static void print_closed(json_object *reply)
{
	bool stats = has_stats(reply);
	struct sheet sheet =
		sheet_with("ID,CLOSED,>LASTED,OUTCOME", stats, "PROCESS,ENDING,LAST ERROR");

	get_each(conn, reply, "connections") {
		json_object *ending = get(conn, "ending");
		struct words closed = get_time(conn, "closed_at");

		sheet_add(&sheet, words_of("%.8s", get_text(conn, "id").text));
		sheet_add(&sheet, words_of("%.*s", (int)strcspn(closed.text, "."), closed.text));
		sheet_add(&sheet, get_duration(conn, "lifetime_ms", MSEC));
		sheet_add_state(&sheet, get_text(conn, "outcome"));
		add_shared_cells(&sheet, conn, stats);
		sheet_add(&sheet, owner_of_entry(conn));
		sheet_add(&sheet, words_of("%s%s", get_text(ending, "reason").text,
					   get_is(ending, "remote", "true") ? " (peer)" : ""));
		sheet_add(&sheet, error_in_short(get_last_failure(conn)));
	}
	sheet_print(&sheet);
}

static const char *obstacle_heading(json_object *conn)
{
	if (get_is(conn, "state", "unmatched"))
		return "Cannot heal QPs with";
	if (get_is(conn, "state", "blocked"))
		return "No progress with";
	return get_is(conn, "redialling", "true") ? "Redialling" : "Waiting for";
}

/* One fault often holds up many connections, so each obstacle is printed once for each peer. */
static void print_obstacles(json_object *reply)
{
	json_object *seen = json_object_new_object();

	require_memory(seen);
	get_each(conn, reply, "connections") {
		struct words line =
			words_of("%s %s: %s", obstacle_heading(conn), get_text(conn, "peer").text,
				 get_text(get(conn, "obstacle"), "message").text);

		if (!get(conn, "obstacle") || json_object_object_get_ex(seen, line.text, NULL))
			continue;
		print_toned(TONE_UNSURE, "%s%s\n", json_object_object_length(seen) ? "" : "\n",
			    line.text);
		json_object_object_add(seen, line.text, NULL);
	}
	json_object_put(seen);
}

static void print_listeners(json_object *reply)
{
	struct sheet sheet = sheet_new(">LISTENING,ADDRESS,>PENDING,PROCESS");

	get_each(listener, reply, "listeners") {
		sheet_add(&sheet,
			  words_of("%s%s", get_is(listener, "plain", "true") ? "plain " : "",
				   get_text(listener, "port").text));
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
	json_object *daemon = get(reply, "daemon");

	printf("rdmad %s on %s, up for %s\n", get_text(daemon, "version").text,
	       get_text(daemon, "host").text, get_duration(daemon, "uptime_ms", MSEC).text);
	if (get_is(daemon, "rails", "0"))
		print_toned(TONE_UNSURE, "Waiting for an RDMA device with an IP address.\n");
	if (get(reply, "refusing_peers")) {
		print_toned(TONE_BAD, "Refusing every peer: ");
		printf("%s.\n", get_text(reply, "refusing_peers").text);
	}
	putchar('\n');
	if (!count_of(get(reply, "connections")))
		printf("No %sconnections%s.\n", lists_closed ? "closed " : "",
		       filter_is_set(&filter) ? " match" : "");
	else if (lists_closed)
		print_closed(reply);
	else
		print_connections(reply);
	print_obstacles(reply);
	if (count_of(get(reply, "listeners")))
		print_listeners(reply);
	if (json_object_get_int64(get(reply, "forgotten")))
		printf("\nThe daemon has forgotten %s older ones.\n",
		       get_text(reply, "forgotten").text);
}

static bool is_moving(json_object *conn)
{
	return get_is(conn, "state", "recovering") &&
	       get_is(get(conn, "last_error"), "planned", "true") &&
	       json_object_get_int64(get(conn, "state_ms")) < MOVE_MS_MAX;
}

static bool is_troubled(json_object *conn)
{
	return (tone_of(get_text(conn, "state").text) == TONE_BAD && !is_moving(conn)) ||
	       (get_is(conn, "state", "unmatched") && get(conn, "last_error")) ||
	       get_is(conn, "outcome", "fatal");
}

static bool is_fine(json_object *reply)
{
	get_each(conn, reply, "connections")
		if (is_troubled(conn))
			return false;
	return !get(reply, "refusing_peers");
}

static int ask(json_object **reply)
{
	json_object *request = request_new("status");
	int status;

	json_add_bool(request, "closed", lists_closed);
	status = control_ask(request, REPLY_TIMEOUT_S, reply);
	if (status)
		return status;
	if (lists_closed && !get(*reply, "forgotten")) {
		json_object_put(*reply);
		return complain(EXIT_NOT_FINE,
				"this rdmad keeps no closed connections; upgrade it");
	}
	filter_apply(&filter, *reply, "connections");
	filter_apply(&filter, *reply, "listeners");
	return EXIT_FINE;
}

/* Cuts the list to `most` entries, troubled ones first. Returns how many were removed. */
static size_t shorten(json_object *reply, const char *key, size_t most)
{
	size_t count = count_of(get(reply, key));
	json_object *kept;

	if (count <= most)
		return 0;
	kept = json_object_new_array();
	for (int troubled = 1; troubled >= 0; troubled--)
		get_each(entry, reply, key)
			if (count_of(kept) < most && is_troubled(entry) == troubled)
				json_add(kept, NULL, json_object_get(entry));
	json_add(reply, key, kept);
	return count - most;
}

static void print_screen(json_object *reply)
{
	struct winsize screen = { 0 };
	size_t rows, hidden;

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen);
	rows = MAX((screen.ws_row ? screen.ws_row : 24) - OTHER_LINES, 4);
	hidden = shorten(reply, "listeners", rows / 4);
	hidden += shorten(reply, "connections", rows - count_of(get(reply, "listeners")));
	fputs(CLEAR_SCREEN, stdout);
	print(reply);
	if (hidden)
		printf("\n%zu more do not fit; rdmactl status lists all.\n", hidden);
}

/* Keeps going while the daemon restarts, but fails if there is no daemon at the start. */
static int watch(bool json)
{
	bool screen = !json && isatty(STDOUT_FILENO), seen = false;

	/* A frame is written in one piece, or it would flicker. */
	setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
	for (;; sleep(WATCH_INTERVAL_S)) {
		json_object *reply;
		int status = ask(&reply);

		if (status && !seen)
			return status;
		if (status)
			continue;
		if (json) {
			print_json(reply, true);
		} else if (screen) {
			print_screen(reply);
		} else {
			fputs(seen ? "\n" : "", stdout);
			print(reply);
		}
		seen = true;
		json_object_put(reply);
		if (fflush(stdout))
			return EXIT_NOT_FINE;
	}
}

static int run(int argc, char **argv)
{
	bool watching = false;
	json_object *reply;
	struct arguments arguments = { .usage = usage,
				       .options = { { "watch", 'w', .flag = &watching },
						    { "closed", 'c', .flag = &lists_closed },
						    FILTER_OPTIONS(filter) } };
	int status = arguments_parse(&arguments, argc, argv);

	if (status == CARRY_ON)
		status = filter_check(&filter);
	if (status != CARRY_ON)
		return status;
	if (filter.since && !lists_closed)
		return complain(EXIT_USAGE, "--since needs --closed");
	if (watching)
		return watch(arguments.json);
	status = ask(&reply);
	return status ? status : control_print(reply, &arguments, print, is_fine);
}

const struct command command_status = { "status", "list connections and listeners", run };
