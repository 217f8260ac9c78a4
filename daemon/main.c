/*
 * The entry point of rdmad. It starts the core and the adapters, runs the main loop, and stops
 * them.
 *
 * Each turn of the loop waits for I/O or for the core's next timer, handles the I/O, fires the
 * timers that are due, and then runs the deferred work. The same executable also serves as the
 * doctor's helper process.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/daemon.h"
#include "daemon/doctor/helper.h"
#include "daemon/io/listen_socket.h"
#include "daemon/io/peer_ports.h"
#include "daemon/io/process.h"
#include "daemon/io/systemd.h"
#include "daemon/io/user_scheduler.h"
#include "daemon/log/log.h"
#include "daemon/options.h"
#include "daemon/reload.h"
#include "lib/base/system.h"

/* At most this many timers fire before the sockets are read again. */
#define TIMERS_PER_TURN 256

static const struct log_kind started = { "daemon.ready", LOG_INFO,
					 "228c88e2b81b45e78a849b3c084a775c" };
static const struct log_kind stopped = { "daemon.stopping", LOG_INFO,
					 "354bb451f2524898b93c3435d2e4d7cb" };

static bool stopping;

static void raise_limit(int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(resource, &limit);
}

static struct event_base *new_event_base(void)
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

static int start(struct daemon *daemon)
{
	static int (*const adapters[])(struct daemon *) = {
		metrics_start,	      hostname_start, state_file_start,	  helpers_start,
		auto_diagnosis_start, loss_start,     peer_sockets_start, cm_start,
		blocking_calls_start, devices_start,  control_start,	  broker_start,
		http_start,	      reload_start,   service_start,	  health_start,
		send_counters_start,
	};
	struct id boot;
	int error = process_boot_id(&boot);

	if (error)
		return log_error(error, "cannot read the boot id from /proc");
	/*
	 * Check this first: whichever daemon has these sockets also owns the state file and the
	 * ports.
	 */
	error = listen_socket_check_unix(SOCK_SEQPACKET, BROKER_SOCKET);
	if (!error)
		error = listen_socket_check_unix(SOCK_STREAM, CONTROL_SOCKET);
	if (error)
		return error;
	umask(022);
	if (mkdir(system_run_folder(), 0755) && errno != EEXIST)
		return log_error(-errno, "cannot create the folder %s", system_run_folder());
	daemon->base = new_event_base();
	daemon->core = core_new(daemon, &daemon->config->settings, &boot, "");
	if (!daemon->base || !daemon->core)
		return log_error(-ENOMEM, "cannot create the event loop and the core");
	for (size_t i = 0; !error && i < ARRAY_SIZE(adapters); i++)
		error = adapters[i](daemon);
	if (error)
		return error;
	state_file_restore(daemon);
	reload_apply_watch(daemon);
	peer_ports_follow_rails(daemon);
	return 0;
}

static void stop(struct daemon *daemon)
{
	control_stop(daemon);
	service_stop(daemon);
	reload_stop(daemon);
	http_stop(daemon);
	health_stop(daemon);
	core_free(daemon->core);
	user_schedulers_stop(daemon);
	helpers_stop(daemon);
	auto_diagnosis_stop(daemon);
	loss_stop(daemon);
	send_counters_stop(daemon);
	broker_stop(daemon);
	peer_sockets_stop(daemon);
	blocking_calls_stop(daemon);
	cm_stop(daemon);
	devices_stop(daemon);
	state_file_stop(daemon);
	metrics_stop(daemon);
	if (daemon->base)
		event_base_free(daemon->base);
}

/* Ends the turn. Otherwise libevent does not return while callbacks keep activating others. */
static void on_wake(evutil_socket_t fd UNUSED, short what, void *base)
{
	stopping |= what & EV_SIGNAL;
	event_base_loopbreak(base);
}

/*
 * Sockets are read before timers fire. So if this process was paused, an answer that arrived in
 * time is not mistaken for a timeout.
 */
static int loop(struct daemon *daemon, struct event *alarm)
{
	struct timers *timers = &daemon->core->timers;

	while (!stopping && !daemon->restarting) {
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
		peer_ports_follow_rails(daemon);
		deferred_work_run(daemon);
	}
	log_as(&stopped, "%s; open connections keep their QPs",
	       stopping ? "stopping" : "restarting");
	if (stopping)
		service_stopping();
	return 0;
}

static int run(struct daemon *daemon)
{
	struct event *alarm = evtimer_new(daemon->base, on_wake, daemon->base);
	struct event *terminate = evsignal_new(daemon->base, SIGTERM, on_wake, daemon->base);
	struct event *interrupt = evsignal_new(daemon->base, SIGINT, on_wake, daemon->base);
	int error;

	if (!alarm || !terminate || !interrupt || event_add(terminate, NULL) ||
	    event_add(interrupt, NULL)) {
		error = log_error(-ENOMEM, "cannot set up signal handling");
	} else {
		log_as(&started, "version %s is ready", RDMAD_VERSION);
		service_ready(daemon);
		error = loop(daemon, alarm);
	}
	daemon_unwatch(alarm);
	daemon_unwatch(terminate);
	daemon_unwatch(interrupt);
	return error;
}

static int restart(char **argv)
{
	service_keep_sockets();
	execv("/proc/self/exe", argv);
	return log_error(-errno, "cannot restart by executing /proc/self/exe");
}

int main(int argc, char **argv)
{
	static struct config config;
	struct config_source source = { 0 };
	struct daemon daemon = { .config = &config, .config_source = &source };
	int result;

	if (argc && !strcmp(argv[0], HELPER_NAME))
		return helper_main(argc, argv);
	/* After restart(), the kernel calls the process "exe". */
	prctl(PR_SET_NAME, "rdmad");
	signal(SIGHUP, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	result = options_read(argc, argv, &source, &config);
	if (result != OPTIONS_RUN)
		return result;
	raise_limit(RLIMIT_NOFILE);
	raise_limit(RLIMIT_MEMLOCK);
	list_init(&daemon.deferred_work);
	list_init(&daemon.lookups);
	result = start(&daemon);
	if (!result)
		result = run(&daemon);
	stop(&daemon);
	if (!result && !stopping)
		result = restart(argv);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}
