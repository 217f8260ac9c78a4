/* rdmactl events: subscribes to the daemon's events and prints them. */
#include <string.h>
#include <unistd.h>

#include "cli/control.h"

#define RECONNECT_INTERVAL (100 * MSEC)

static const char usage[] =
	"Usage: rdmactl events [OPTION...]\n"
	"Prints events as they happen, until interrupted or until the daemon stops.\n\n"
	"  -s, --snapshot     start with the present state\n"
	"  -f, --follow       when the daemon stops, wait for the next one\n";

static void print_event(json_object *event)
{
	json_object *connections = get(event, "connections");

	print_event_head(event);
	if (!connections) {
		printf("  %s\n", get_long_text(event, "message"));
		return;
	}
	printf("  connections: %zu\n", count_of(connections));
	get_each(conn, event, "connections")
		printf("%35s%.8s %s, generation %s: %s\n", "", get_text(conn, "id").text,
		       get_text(conn, "peer").text, get_text(conn, "generation").text,
		       get_text(conn, "state").text);
}

static int stream_events(bool snapshot, bool json)
{
	json_object *request = request_new("events"), *event;
	int status, timeout_s = REPLY_TIMEOUT_S;
	FILE *stream;

	json_add_bool(request, "snapshot", snapshot);
	status = control_open(request, &stream);
	while (stream && !(status = control_read(stream, timeout_s, &event))) {
		if (json)
			print_json(event, true);
		else if (!get_is(event, "type", "subscribed"))
			print_event(event);
		json_object_put(event);
		timeout_s = 0;
		if (fflush(stdout))
			break;
	}
	if (stream)
		fclose(stream);
	return status;
}

static int run(int argc, char **argv)
{
	bool snapshot = false, follow = false;
	struct arguments arguments = {
		.usage = usage,
		.options = { { "snapshot", 's', .flag = &snapshot },
			     { "follow", 'f', .flag = &follow } },
	};
	int status = arguments_parse(&arguments, argc, argv);

	if (status != CARRY_ON)
		return status;
	while ((status = stream_events(snapshot, arguments.json)) == EXIT_NO_DAEMON && follow) {
		do
			usleep(RECONNECT_INTERVAL);
		while (!control_daemon_listens());
	}
	return status;
}

const struct command command_events = { "events", "print events as they happen", run };
