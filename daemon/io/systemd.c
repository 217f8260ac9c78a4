/*
 * Socket activation and sd_notify(). Its periodic tick also makes the log report dropped lines,
 * with or without systemd. See systemd.h.
 */
#include "daemon/io/systemd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/config/config.h"
#include "daemon/log/log.h"
#include "daemon/monitor/counts.h"
#include "lib/base/system.h"

#define TICK_INTERVAL (1 * SECOND)

struct service {
	struct event *tick;
	struct counts_text status; /* the last one sent to systemd */
	bool supervised, has_watchdog;
};

static int find_socket(int type, const char *path)
{
	int count = sd_listen_fds(false);

	for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; fd++)
		if (sd_is_socket_unix(fd, type, true, path, 0) > 0)
			return fd;
	return -ENOENT;
}

bool service_has_socket(int type, const char *path)
{
	return find_socket(type, path) >= 0;
}

int service_socket(int type, const char *path)
{
	int fd = find_socket(type, path);
	int error = fd < 0 ? fd : system_nonblocking(fd);

	if (error)
		return error;
	fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return fd < 0 ? -errno : fd;
}

void service_keep_sockets(void)
{
	int count = sd_listen_fds(false);

	for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; fd++)
		fcntl(fd, F_SETFD, 0);
}

static void notify_status(struct daemon *daemon)
{
	struct service *service = daemon->service;
	struct counts counts = counts_take(daemon->core);
	struct counts_text status = counts_describe(&counts);

	if (daemon->config->keyring.refusal)
		TEXT_APPEND(status.text, " Refusing every peer: the key file cannot be used.");
	if (strcmp(status.text, service->status.text) != 0 &&
	    sd_notifyf(false, "STATUS=%s", status.text) > 0)
		service->status = status;
}

/* This runs in the main loop, so the watchdog fires if the loop is stuck. */
static void on_tick(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct daemon *daemon = owner;

	if (daemon->service->has_watchdog)
		sd_notify(false, "WATCHDOG=1");
	if (daemon->service->supervised)
		notify_status(daemon);
	log_report_dropped();
}

void service_ready(struct daemon *daemon)
{
	daemon->service->supervised = sd_notify(false, "READY=1") != 0;
	on_tick(-1, 0, daemon);
}

void service_stopping(void)
{
	sd_notify(false, "STOPPING=1\nSTATUS=Stopping; open connections keep their QPs");
}

int service_start(struct daemon *daemon)
{
	struct service *service = calloc(1, sizeof(*service));
	struct timeval interval = timeval_of(TICK_INTERVAL);
	uint64_t watchdog_timeout;

	daemon->service = service;
	if (service)
		service->tick = event_new(daemon->base, -1, EV_PERSIST, on_tick, daemon);
	if (!service || !service->tick)
		return log_error(-ENOMEM, "cannot start the status timer");
	service->has_watchdog = sd_watchdog_enabled(false, &watchdog_timeout) > 0;
	if (service->has_watchdog)
		interval = timeval_of(MIN(TICK_INTERVAL, (usec_t)(watchdog_timeout / 4)));
	return event_add(service->tick, &interval)
		       ? log_error(-ENOMEM, "cannot start the status timer")
		       : 0;
}

void service_stop(struct daemon *daemon)
{
	if (daemon->service)
		daemon_unwatch(daemon->service->tick);
	free(daemon->service);
}
