/* rdmad: the command line, starting and stopping, and the main loop. */
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "daemon/daemon.h"
#include "daemon/log.h"
#include "daemon/process.h"
#include "lib/util/system.h"

#define EXIT_USAGE 2
/* Timers that fire between two looks at the sockets. */
#define TIMERS_PER_TURN 256

static const char usage[] =
	"Usage: rdmad [OPTION...]\n"
	"Brokers RDMA reliable connections for this host, and heals them. Runs in the foreground.\n"
	"\n"
	"  --handshake WAY  how QPs are connected on RoCE: auto (the default), cm or direct\n"
	"  --version        print the version\n"
	"  --help           print this\n"
	"\n"
	"Sockets are made in " RUN_FOLDER ", or in $RDMAD_RUN_DIR. Peers call on TCP port 918.\n";

static bool stopping;

static bool parse_handshake(const char *text, enum handshake_setting *setting)
{
	static const char *const names[] = { "auto", "cm", "direct" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!strcmp(text, names[i])) {
			*setting = i;
			return true;
		}
	log_line("--handshake takes auto, cm or direct, not \"%s\"", text);
	return false;
}

/* Returns an exit status, or -1 to go on. */
static int parse_arguments(int argc, char **argv, struct settings *settings)
{
	static const struct option options[] = {
		{ "handshake", required_argument, NULL, 's' },
		{ "version", no_argument, NULL, 'V' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		if (option == 'h' || option == 'V') {
			fputs(option == 'h' ? usage : "rdmad " RDMAD_VERSION "\n", stdout);
			return EXIT_SUCCESS;
		}
		if (option != 's' || !parse_handshake(optarg, &settings->handshake))
			return EXIT_USAGE;
	}
	if (optind == argc)
		return -1;
	log_line("unexpected argument \"%s\"; see rdmad --help", argv[optind]);
	return EXIT_USAGE;
}

static void raise_limit(int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(resource, &limit);
}

static struct event_base *make_base(void)
{
	struct event_config *config = event_config_new();
	struct event_base *base;

	if (!config)
		return NULL;
	/* With libevent's default, coarse clock, every timer would be late by up to a tick. */
	event_config_set_flag(config,
			      EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
	base = event_base_new_with_config(config);
	event_config_free(config);
	return base;
}

static int start(struct daemon *daemon, const struct settings *settings)
{
	static int (*const adapters[])(struct daemon *) = {
		ledger_start,  links_start,   cm_start,	    resolver_start,
		devices_start, control_start, broker_start,
	};
	struct utsname host;
	struct id boot;
	int error = process_boot_id(&boot);

	if (error)
		return log_error(error, "cannot read the boot id from /proc");
	uname(&host);
	umask(022);
	if (mkdir(system_run_folder(), 0755) && errno != EEXIST)
		return log_error(-errno, "cannot make %s", system_run_folder());
	daemon->base = make_base();
	daemon->core = core_new(daemon, settings, &boot, host.nodename);
	if (!daemon->base || !daemon->core)
		return log_error(-ENOMEM, "cannot start");
	for (size_t i = 0; !error && i < ARRAY_SIZE(adapters); i++)
		error = adapters[i](daemon);
	if (!error)
		ledger_restore(daemon);
	return error;
}

static void stop(struct daemon *daemon)
{
	control_stop(daemon);
	core_free(daemon->core);
	broker_stop(daemon);
	links_stop(daemon);
	resolver_stop(daemon);
	cm_stop(daemon);
	devices_stop(daemon);
	ledger_stop(daemon);
	if (daemon->base)
		event_base_free(daemon->base);
}

static void on_wake(evutil_socket_t fd UNUSED, short what, void *argument UNUSED)
{
	stopping |= what & EV_SIGNAL;
}

/* Sockets are always read before timers fire, so a pause of ours is not taken for a timeout. */
static int loop(struct daemon *daemon, struct event *alarm)
{
	struct timers *timers = &daemon->core->timers;

	while (!stopping) {
		usec_t next = timers_next(timers);
		struct timeval delay = timeval_of(MAX(next - system_now(), 0));

		if (next == NEVER)
			event_del(alarm);
		else
			event_add(alarm, &delay);
		if (event_base_loop(daemon->base, EVLOOP_ONCE) < 0)
			return log_error(-EIO, "the event loop failed");
		for (int i = 0; i < TIMERS_PER_TURN && timers_fire_one(timers); i++)
			continue;
	}
	log_line("stopping; open connections keep their QPs");
	return 0;
}

static int run(struct daemon *daemon)
{
	struct event *alarm = evtimer_new(daemon->base, on_wake, NULL);
	struct event *terminate = evsignal_new(daemon->base, SIGTERM, on_wake, NULL);
	struct event *interrupt = evsignal_new(daemon->base, SIGINT, on_wake, NULL);
	int error;

	if (!alarm || !terminate || !interrupt || event_add(terminate, NULL) ||
	    event_add(interrupt, NULL)) {
		error = log_error(-ENOMEM, "cannot start");
	} else {
		log_line("version %s is ready", RDMAD_VERSION);
		error = loop(daemon, alarm);
	}
	daemon_unwatch(alarm);
	daemon_unwatch(terminate);
	daemon_unwatch(interrupt);
	return error;
}

int main(int argc, char **argv)
{
	struct settings settings = settings_default();
	struct daemon daemon = { 0 };
	int result = parse_arguments(argc, argv, &settings);

	if (result >= 0)
		return result;
	signal(SIGPIPE, SIG_IGN);
	raise_limit(RLIMIT_NOFILE);
	raise_limit(RLIMIT_MEMLOCK);
	result = start(&daemon, &settings);
	if (!result)
		result = run(&daemon);
	stop(&daemon);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}
