/*
 * Netlink and asynchronous events serve only as a reason to look again: each scan reads the whole
 * truth, so a lost or misread event cannot leave the inventory wrong. Adding or removing a device
 * may raise no event at all, so there is a timer too.
 */
#include "daemon/devices.h"

#include <errno.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/core/rails.h"
#include "daemon/log.h"
#include "daemon/survey.h"
#include "lib/util/system.h"

#define SCAN_INTERVAL (1 * SECOND)
/* Changes come in bursts. The first is looked at at once, as connections may be waiting on it. */
#define SCAN_SPACING (50 * MSEC)
/* While the core is letting go of a device that is being removed. */
#define RELEASE_INTERVAL (50 * MSEC)

struct devices {
	struct daemon *daemon;
	struct list all;
	int netlink;
	struct event *changes;
	struct timer scan;
	usec_t burst_scan; /* when the last scan that a change called for was, or is, due */
	int open_error, survey_error; /* each is logged when it changes */
	bool lack_logged, overflow_logged;
};

static const char *name_of(const struct device *device)
{
	return ibv_get_device_name(device->context->device);
}

struct device *devices_find(struct daemon *daemon, const char *name)
{
	list_each(device, &daemon->devices->all, struct device, node)
		if (!device->dead && !strcmp(name_of(device), name))
			return device;
	return NULL;
}

static void scan_soon(struct devices *devices)
{
	usec_t now = system_now(), due = MAX(devices->burst_scan + SCAN_SPACING, now);

	if (devices->scan.due <= due)
		return;
	devices->burst_scan = due;
	timer_start(&devices->scan, due - now);
}

static void on_netlink(evutil_socket_t fd, short what UNUSED, void *devices)
{
	while (recv(fd, NULL, 0, MSG_TRUNC) > 0)
		continue;
	scan_soon(devices);
}

static void on_async_event(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct device *device = owner;
	struct ibv_async_event event;

	while (!ibv_get_async_event(device->context, &event)) {
		device->dead |= event.event_type == IBV_EVENT_DEVICE_FATAL;
		ibv_ack_async_event(&event);
	}
	if (errno != EAGAIN && errno != EINTR) {
		device->dead = true;
		event_del(device->async);
	}
	scan_soon(device->devices);
}

static void device_close(struct device *device)
{
	daemon_unwatch(device->async);
	daemon_unwatch(device->completions);
	if (device->channel)
		ibv_destroy_comp_channel(device->channel);
	scratch_pd_close(&device->pd);
	if (device->context)
		ibv_close_device(device->context);
	list_remove(&device->node);
	free(device);
}

static int device_attach(struct device *device, struct ibv_device *verbs)
{
	struct ibv_device_attr attr;
	int error;

	device->context = ibv_open_device(verbs);
	if (!device->context)
		return verbs_errno();
	error = ibv_query_device(device->context, &attr);
	if (error)
		return -error;
	device->port_count = attr.phys_port_cnt;
	device->async = daemon_watch(device->devices->daemon, device->context->async_fd,
				     on_async_event, device);
	return device->async ? system_nonblocking(device->context->async_fd) : -ENOMEM;
}

static bool device_open(struct devices *devices, struct ibv_device *verbs)
{
	struct device *device = calloc(1, sizeof(*device));
	int error;

	if (!device)
		return false;
	device->devices = devices;
	device->listed = true;
	list_init(&device->node);
	error = device_attach(device, verbs);
	if (error) {
		if (error != devices->open_error)
			log_error(error, "cannot open %s", ibv_get_device_name(verbs));
		devices->open_error = error;
		device_close(device);
		return false;
	}
	list_append(&devices->all, &device->node);
	if (verbs->transport_type == IBV_TRANSPORT_IWARP)
		log_line("%s is an iWARP device, and iWARP is not supported", name_of(device));
	else
		log_line("found %s", name_of(device));
	return true;
}

/* Once libibverbs has lost sight of a device, it lists it as a new one. */
static bool mark_listed(struct devices *devices, const struct ibv_device *verbs)
{
	list_each(device, &devices->all, struct device, node) {
		const struct ibv_device *known = device->context->device;

		if (known != verbs &&
		    (device->dead || strcmp(known->dev_path, verbs->dev_path) != 0))
			continue;
		device->listed = !strcmp(known->name, verbs->name);
		if (device->listed)
			return true;
		device->dead = true; /* renamed */
	}
	return false;
}

/* Short of fds or memory, libibverbs leaves devices out of its list, or says there is no RDMA. */
static bool is_gone(const struct device *device)
{
	return !device->listed && access(device->context->device->dev_path, F_OK) &&
	       errno == ENOENT;
}

/* Returns whether a device was opened or closed. */
static bool follow_list(struct devices *devices)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	bool changed = false;

	/* ENOSYS is a kernel without RDMA. Any other failure says nothing about the devices. */
	if (!list && errno != ENOSYS)
		return false;
	list_each(device, &devices->all, struct device, node)
		device->listed = false;
	for (size_t i = 0; list && list[i]; i++)
		if (!mark_listed(devices, list[i]))
			changed |= device_open(devices, list[i]);
	if (list)
		ibv_free_device_list(list);

	list_each(device, &devices->all, struct device, node) {
		device->dead |= is_gone(device);
		if (device->dead && !device->probes) {
			log_line("%s is gone", name_of(device));
			device_close(device);
			changed = true;
		} else if (device->dead) {
			timer_start(&devices->scan, RELEASE_INTERVAL);
		}
	}
	return changed;
}

static void log_shortcomings(struct devices *devices, const struct survey *survey)
{
	struct fault lack = inventory_lack(&survey->inventory);
	bool lacking = !survey->inventory.rails.count;

	if (lacking && !devices->lack_logged)
		log_line("%s; waiting for one", fault_describe(&lack).text);
	if (survey->overflowed && !devices->overflow_logged)
		log_line("this host has more than %d RDMA addresses; the rest are not used",
			 RAILS_MAX);
	devices->lack_logged = lacking;
	devices->overflow_logged = survey->overflowed;
}

static void on_scan(void *owner)
{
	struct devices *devices = owner;
	struct survey *survey = NULL;
	bool had_any = !list_empty(&devices->all), changed;
	int error;

	timer_start(&devices->scan, SCAN_INTERVAL);
	changed = follow_list(devices);
	/* librdmacm keeps the last device open for as long as the program lives. */
	if (had_any && list_empty(&devices->all)) {
		log_line("the last device is being removed; starting afresh to let go of it");
		devices->daemon->restarting = true;
	}
	error = survey_begin(devices->daemon->config, &survey);
	list_each(device, &devices->all, struct device, node)
		if (!error && !device->dead)
			error = survey_device(survey, device->context, device->port_count);
	/* Half a survey would look like a removal, and end working connections. */
	if (!error) {
		selftest_mark_rails(devices->daemon, &survey->inventory.rails);
		core_set_inventory(devices->daemon->core, &survey->inventory);
		log_shortcomings(devices, survey);
	} else if (error != devices->survey_error) {
		log_error(error, "cannot read the ports and addresses");
	}
	devices->survey_error = error;
	survey_free(survey);
	cm_follow_devices(devices->daemon, !list_empty(&devices->all), changed);
}

int devices_start(struct daemon *daemon)
{
	struct sockaddr_nl groups = {
		.nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
	};
	struct devices *devices = calloc(1, sizeof(*devices));

	if (!devices)
		return log_error(-ENOMEM, "cannot follow the devices");
	daemon->devices = devices;
	devices->daemon = daemon;
	list_init(&devices->all);
	timer_init(&devices->scan, &daemon->core->timers, on_scan, devices);
	devices->netlink =
		socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
	if (devices->netlink < 0 ||
	    bind(devices->netlink, (struct sockaddr *)&groups, sizeof(groups)))
		log_error(-errno, "links and addresses are checked only once a second: netlink");
	else
		devices->changes = daemon_watch(daemon, devices->netlink, on_netlink, devices);
	on_scan(devices);
	return devices->survey_error;
}

void devices_rescan(struct daemon *daemon)
{
	timer_start(&daemon->devices->scan, 0);
}

void devices_stop(struct daemon *daemon)
{
	struct devices *devices = daemon->devices;

	if (!devices)
		return;
	list_each(device, &devices->all, struct device, node)
		device_close(device);
	daemon_unwatch(devices->changes);
	if (devices->netlink >= 0)
		close(devices->netlink);
	free(devices);
}
