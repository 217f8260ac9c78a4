/* rdmactl events: subscribes to the daemon's events and prints them. */
#include <string.h>
#include <unistd.h>

#include "cli/control.h"
#include "cli/filter.h"

#define RECONNECT_INTERVAL (100 * MSEC)

static const char usage[] =
	"Usage: rdmactl events [OPTION...]\n"
	"Prints events as they happen, until interrupted or until the daemon stops.\n\n"
	"  -s, --snapshot     start with the present state\n"
	"  -f, --follow       when the daemon stops, wait for the next one\n"
	"  -S, --since TIME   print the events since this time, such as 10min or 14:30, and exit;\n"
	"                     with --follow, go on\n" FILTER_USAGE;

struct event_options {
	bool snapshot, follow, json;
	struct filter filter;
};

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
		printf("%36s%.8s %s, generation %s: %s\n", "", get_text(conn, "id").text,
		       get_text(conn, "peer").text, get_text(conn, "generation").text,
		       get_text(conn, "state").text);
}

/* The first line and a gap are about the stream itself, and pass every filter. */
static void print_if_wanted(const struct event_options *options, json_object *event)
{
	if (strchr(get_text(event, "type").text, '.') && !filter_accepts(&options->filter, event))
		return;
	filter_apply(&options->filter, event, "connections");
	if (options->json)
		print_json(event, true);
	else if (!get_is(event, "type", "subscribed"))
		print_event(event);
}

/* Sets `left` to the number of lines that are still to be printed, unless they have no end. */
static int check_replay(const struct event_options *options, json_object *first, int64_t *left)
{
	int64_t complete_us;

	if (!get(first, "replayed"))
		return complain(EXIT_NOT_FINE, "this rdmad keeps no past events; upgrade it");
	if (since_parse(get_text(first, "complete_since").text, 0, &complete_us) &&
	    complete_us > options->filter.since_us)
		complain(EXIT_FINE, "events before %s may be missing here; see journalctl -u rdmad",
			 get_time(first, "complete_since").text);
	if (!options->follow)
		*left = json_object_get_int64(get(first, "replayed")) + 1;
	return EXIT_FINE;
}

static int stream_events(const struct event_options *options)
{
	json_object *request = request_new("events"), *event;
	int status, timeout_s = REPLY_TIMEOUT_S;
	int64_t left = INT64_MAX;
	FILE *stream;

	json_add_bool(request, "snapshot", options->snapshot);
	if (options->filter.since)
		json_add_number(request, "since_us", options->filter.since_us);
	status = control_open(request, &stream);
	for (bool first = true; !status && left; first = false, left--) {
		status = control_read(stream, timeout_s, &event);
		if (!status && first && options->filter.since)
			status = check_replay(options, event, &left);
		if (!status)
			print_if_wanted(options, event);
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
	struct event_options options = { 0 };
	struct arguments arguments = {
		.usage = usage,
		.options = { { "snapshot", 's', .flag = &options.snapshot },
			     { "follow", 'f', .flag = &options.follow },
			     FILTER_OPTIONS(options.filter) },
	};
	int status = arguments_parse(&arguments, argc, argv);

	if (status == CARRY_ON)
		status = filter_check(&options.filter);
	if (status != CARRY_ON)
		return status;
	if (options.snapshot && options.filter.since)
		return complain(EXIT_USAGE, "give either --snapshot or --since");
	options.json = arguments.json;
	while ((status = stream_events(&options)) == EXIT_NO_DAEMON && options.follow) {
		do
			usleep(RECONNECT_INTERVAL);
		while (!control_daemon_listens());
	}
	return status;
}

const struct command command_events = { "events", "print events as they happen, or past ones",
					run };
