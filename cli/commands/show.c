/* rdmactl show: prints the details and the timeline of one connection. */
#include "cli/control.h"

static const char usage[] =
	"Usage: rdmactl show ID [OPTION...]\n"
	"Shows one connection in full, also one that has closed lately. The start of its id is\n"
	"enough. Exits with 1 unless it is ready.\n\n";

static void print_field(const char *label, struct words value)
{
	printf("  %-12s %s\n", label, value.text);
}

static void print_error(const char *label, json_object *error)
{
	if (!error)
		return;
	print_field(label, get_text(error, "message"));
	if (!get_is(error, "cause", "unknown"))
		print_field("", words_of("cause: %s", get_text(error, "cause").text));
}

static void print_timeline(json_object *conn)
{
	if (count_of(get(conn, "timeline")))
		puts("  Timeline");
	get_each(event, conn, "timeline") {
		fputs("    ", stdout);
		print_event_head(event);
		printf("  %s\n", get_long_text(event, "message"));
	}
}

static void print_peer(json_object *conn)
{
	if (get_is(conn, "mode", "adopted"))
		print_field("Peer", words_of("%s (%s), adopted mode", get_text(conn, "peer").text,
					     get_text(conn, "peer_name").text));
	else
		print_field(get_is(conn, "role", "dialler") ? "Dialled" : "Accepted",
			    words_of("%s (%s), port %s, %s mode", get_text(conn, "peer").text,
				     get_text(conn, "peer_name").text, get_text(conn, "port").text,
				     get_text(conn, "mode").text));
}

static void print_preference(json_object *conn, const char *label, const char *key,
			     const char *device_key)
{
	struct words preferred = get_text(conn, key);

	if (get(conn, key))
		print_field(
			label,
			words_of("%s%s", preferred.text,
				 get_is(conn, device_key, preferred.text) ? "" : ", not in use"));
}

static void print_stats(json_object *conn)
{
	if (!get(conn, "sent_bytes"))
		return;
	print_field("Bytes", words_of("%s sent, %s received", get_size(conn, "sent_bytes").text,
				      get_size(conn, "received_bytes").text));
	print_field("Outstanding",
		    words_of("%s sends, %s receives", get_text(conn, "outstanding_sends").text,
			     get_text(conn, "outstanding_receives").text));
	if (get(conn, "oldest_send_ms"))
		print_field("Oldest send", get_duration(conn, "oldest_send_ms", MSEC));
}

static void print_errors(json_object *conn)
{
	const char *heading = get_is(conn, "state", "unmatched") ? "Cannot heal"
			      : get_is(conn, "state", "blocked") ? "Blocked"
								 : "Waiting for";

	print_error("Last error", get_last_failure(conn));
	if (get_is(get(conn, "last_error"), "planned", "true"))
		print_error("Last move", get(conn, "last_error"));
	print_error(heading, get(conn, "obstacle"));
	print_error("Ended", get(conn, "ending"));
	if (get(conn, "closed_at"))
		print_field("Outcome",
			    words_of("%s, at %s, after %s", get_text(conn, "outcome").text,
				     get_time(conn, "closed_at").text,
				     get_duration(conn, "lifetime_ms", MSEC).text));
}

static void print_connection(json_object *conn)
{
	struct words state = get_text(conn, "state");

	printf("%s  ", get_text(conn, "id").text);
	print_toned(tone_of(state.text), "%s", state.text);
	printf(" for %s%s\n", get_duration(conn, "state_ms", MSEC).text,
	       get_is(conn, "redialling", "true") ? ", redialling" : "");
	print_field("Process", words_of("%s, pid %s, uid %s", get_text(conn, "process").text,
					get_text(conn, "pid").text, get_text(conn, "uid").text));
	print_peer(conn);
	if (get_is(conn, "mode", "adopted") && !get(conn, "handshake")) {
		print_field("Device", words_of("%s %s, MTU %s", get_text(conn, "device").text,
					       get_text(conn, "local_address").text,
					       get_text(conn, "mtu").text));
	} else if (get(conn, "device")) {
		print_field("Path", words_of("%s %s <-> %s %s, %s", get_text(conn, "device").text,
					     get_text(conn, "local_address").text,
					     get_text(conn, "peer_device").text,
					     get_text(conn, "remote_address").text,
					     get_text(conn, "path_state").text));
		print_field("Generation",
			    words_of("%s, MTU %s, %s handshake", get_text(conn, "generation").text,
				     get_text(conn, "mtu").text, get_text(conn, "handshake").text));
	}
	print_preference(conn, "Prefers", "preferred_device", "device");
	print_preference(conn, "Peer prefers", "peer_preferred_device", "peer_device");
	if (get(conn, "guarantee"))
		print_field(
			"Guarantee",
			get_is(conn, "guarantee", "exact")
				? words_of(
					  "exact: after a fault, the outcome of every request is known")
				: words_of(
					  "messages: a fault can leave a WRITE or an atomic in doubt"));
	if (get(conn, "sq_psn"))
		print_field("QP", words_of("%s, first PSN %s", get_text(conn, "qpn").text,
					   get_text(conn, "sq_psn").text));
	else if (get(conn, "qpn"))
		print_field("QP", get_text(conn, "qpn"));
	print_stats(conn);
	print_field("Recoveries", get_text(conn, "recoveries"));
	print_field("Flushes", get_text(conn, "flushes"));
	print_errors(conn);
	print_timeline(conn);
}

/* The reply has two entries when both ends are on this host. */
static void print(json_object *reply)
{
	json_object *ends = get(reply, "connections");

	for (size_t i = 0; i < count_of(ends); i++) {
		if (i)
			putchar('\n');
		print_connection(json_object_array_get_idx(ends, i));
	}
}

static bool is_fine(json_object *reply)
{
	json_object *ends = get(reply, "connections");

	return count_of(ends) && get_is(json_object_array_get_idx(ends, 0), "state", "ready");
}

static int run(int argc, char **argv)
{
	struct arguments arguments = { .usage = usage, .operand_name = "a connection's id" };
	int status = arguments_parse(&arguments, argc, argv);
	json_object *request;

	if (status != CARRY_ON)
		return status;
	request = request_new("show");
	json_add_text(request, "id", arguments.operand);
	return control_report(request, &arguments, print, is_fine);
}

const struct command command_show = { "show", "show one connection in full", run };
