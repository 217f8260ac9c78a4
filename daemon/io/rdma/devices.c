/* Follows devices as they are added, renamed and removed, and runs the scans. See devices.h. */
#include "daemon/io/rdma/devices.h"

#include <endian.h>
#include <errno.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/health/health.h"
#include "daemon/io/rdma/port_scan.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"
#include "lib/verbs/device_id.h"

#define SCAN_INTERVAL (1 * SECOND)
/*
 * A full scan also reads the IP addresses and the ports that have none. It comes this often, and
 * after an event of any device.
 */
#define FULL_SCAN_INTERVAL (30 * SECOND)
/*
 * Changes come in bursts, so scans are spaced. The first change is scanned at once, because
 * connections may be waiting for it.
 */
#define SCAN_SPACING (50 * MSEC)
/* The interval while a removed device waits for the core to free its probe QPs. */
#define RELEASE_INTERVAL (50 * MSEC)
/* The netlink group of the kernel's own uevents, which are the only sign of a rename. */
#define KERNEL_UEVENTS 1
#define UEVENT_SIZE 4096

struct devices {
	struct daemon *daemon;
	struct list all;
	struct event *link_changes, *uevents;
	struct timer scan;
	usec_t burst_scan; /* the time of the latest scan that a change triggered */
	usec_t full_scan_due;
	bool addresses_changed;		 /* netlink has said so since the last complete scan */
	int open_error, port_scan_error; /* each is logged when it changes */
	bool lack_logged, overflow_logged, high_gids_logged;
	struct port_scan *port_scan; /* the core's inventory points into it */
};

struct device *devices_find(struct daemon *daemon, const char *name)
{
	list_each(device, &daemon->devices->all, struct device, node)
		if (!device->dead && !strcmp(device->name, name))
			return device;
	return NULL;
}

const char *devices_name_of(struct daemon *daemon, struct ibv_context *context)
{
	const struct port *port =
		inventory_port_by_id(&daemon->core->inventory, device_id_of(context->device));

	return port ? port->device : ibv_get_device_name(context->device);
}

/* ibv_query_port() would not do: Soft-RoCE fails QPs before it has changed the port's state. */
bool io_link_is_down(const struct rail *rail)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { 0 };
	bool down;

	if (fd < 0)
		return false;
	TEXT_COPY(request.ifr_name, rail->interface);
	down = !ioctl(fd, SIOCGIFFLAGS, &request) && !(request.ifr_flags & IFF_RUNNING);
	close(fd);
	return down;
}

static void scan_soon(struct devices *devices)
{
	usec_t now = system_now(), due = MAX(devices->burst_scan + SCAN_SPACING, now);

	if (devices->scan.due <= due)
		return;
	devices->burst_scan = due;
	timer_start(&devices->scan, due - now);
}

static void on_netlink(evutil_socket_t fd, short what UNUSED, void *owner)
{
	struct devices *devices = owner;

	devices->addresses_changed = true;
	while (recv(fd, NULL, 0, MSG_TRUNC) > 0)
		continue;
	scan_soon(devices);
}

/* A uevent is a list of strings. Only those of RDMA devices trigger a scan. */
static void on_uevent(evutil_socket_t fd, short what UNUSED, void *devices)
{
	static const char wanted[] = "SUBSYSTEM=infiniband";
	char text[UEVENT_SIZE];
	ssize_t size;

	while ((size = recv(fd, text, sizeof(text), 0)) > 0)
		if (memmem(text, size, wanted, strlen(wanted)))
			scan_soon(devices);
	if (errno == ENOBUFS) /* some were lost */
		scan_soon(devices);
}

static void on_async_event(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct device *device = owner;
	struct ibv_async_event event;

	while (!ibv_get_async_event(device->context, &event)) {
		device->dead |= event.event_type == IBV_EVENT_DEVICE_FATAL;
		if (event.event_type == IBV_EVENT_PORT_ERR)
			health_port_went_down(device->devices->daemon, device->name,
					      event.element.port_num);
		ibv_ack_async_event(&event);
	}
	if (errno != EAGAIN && errno != EINTR) {
		device->dead = true;
		event_del(device->async);
	}
	device->devices->full_scan_due = 0;
	scan_soon(device->devices);
}

static void device_close(struct device *device)
{
	daemon_unwatch(device->async);
	daemon_unwatch(device->completions);
	destroyer_free(device->destroyer);
	channel_close(device->channel);
	scratch_pd_close(&device->pd);
	if (device->context)
		ibv_close_device(device->context);
	list_remove(&device->node);
	free(device);
}

static bool is_virtual_function(const struct ibv_device *verbs)
{
	char path[sizeof(verbs->dev_path) + sizeof("/device/physfn")];

	snprintf(path, sizeof(path), "%s/device/physfn", verbs->dev_path);
	return !access(path, F_OK);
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
	device->destroyer = attr.vendor_id == SOFT_ROCE_VENDOR ? destroyer_new() : NULL;
	device->port_count = attr.phys_port_cnt;
	device->guid = be64toh(attr.node_guid);
	device->virtual_function = is_virtual_function(verbs);
	device->local_atomics = attr.atomic_cap == IBV_ATOMIC_HCA;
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
	TEXT_COPY(device->name, ibv_get_device_name(verbs));
	device_read_name(verbs, device->name);
	list_init(&device->node);
	error = device_attach(device, verbs);
	if (error) {
		if (error != devices->open_error)
			log_error(error, "cannot open RDMA device %s", device->name);
		devices->open_error = error;
		device_close(device);
		return false;
	}
	list_append(&devices->all, &device->node);
	if (verbs->transport_type == IBV_TRANSPORT_IWARP)
		log_line("not using %s: it is an iWARP device, and iWARP is not supported",
			 device->name);
	else
		log_line("found RDMA device %s", device->name);
	return true;
}

/*
 * Returns whether the device is already open. The pointers may differ: if libibverbs misses a
 * device in one listing, it makes a new ibv_device for it in the next.
 */
static bool mark_listed(struct devices *devices, struct ibv_device *verbs)
{
	list_each(device, &devices->all, struct device, node) {
		struct ibv_device *known = device->context->device;

		if (known != verbs &&
		    (device->dead || strcmp(known->dev_path, verbs->dev_path) != 0))
			continue;
		device->listed = device_is(verbs, device_id_of(known), known->name);
		if (device->listed)
			return true;
		device->dead = true; /* another device has taken its node in /dev */
	}
	return false;
}

/*
 * When fds or memory run short, libibverbs omits devices from its list or reports no RDMA at all.
 * So a device counts as gone only if its sysfs entry is gone too.
 */
static bool is_gone(const struct device *device)
{
	return !device->listed && access(device->context->device->dev_path, F_OK) &&
	       errno == ENOENT;
}

/* Returns whether a device was opened or closed. */
static bool sync_device_list(struct devices *devices)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	bool changed = false;

	/* ENOSYS means a kernel without RDMA. Other failures say nothing about the devices. */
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
		if (device->dead && !device->probe_qp_count &&
		    destroyer_is_idle(device->destroyer)) {
			log_line("RDMA device %s is gone", device->name);
			device_close(device);
			changed = true;
		} else if (device->dead) {
			timer_start(&devices->scan, RELEASE_INTERVAL);
		}
	}
	return changed;
}

/* Returns false if two devices swapped names while they were being read. */
static bool read_names(struct devices *devices)
{
	list_each(device, &devices->all, struct device, node) {
		if (device->dead)
			continue;
		if (device_read_name(device->context->device, device->next_name))
			TEXT_COPY(device->next_name, device->name);
		list_each(earlier, &devices->all, struct device, node) {
			if (earlier == device)
				break;
			if (!earlier->dead && !strcmp(earlier->next_name, device->next_name))
				return false;
		}
	}
	return true;
}

static void adopt_names(struct devices *devices)
{
	list_each(device, &devices->all, struct device, node) {
		if (device->dead || !strcmp(device->name, device->next_name))
			continue;
		log_line("%s was renamed to %s", device->name, device->next_name);
		TEXT_COPY(device->name, device->next_name);
	}
}

static void log_overflow(struct devices *devices, const struct inventory *inventory)
{
	const struct rail *first = NULL;
	unsigned int count = 0;

	for (unsigned int i = 0; i < inventory->address_count; i++) {
		const struct host_address *entry = &inventory->addresses[i];

		if (!entry->selected && !entry->excluded && !count++)
			first = &entry->rail;
	}
	if (first && !devices->overflow_logged)
		log_line("this host has more than %d RDMA addresses; leaving out %u that no "
			 "connection uses, starting with %s on %s; see rdmactl devices",
			 RAILS_MAX, count, address_format(&first->address).text, first->device);
	devices->overflow_logged = first;
}

static void log_unusable(struct devices *devices)
{
	const struct inventory *inventory = &devices->daemon->core->inventory;
	struct fault lack = inventory_lack(inventory);
	unsigned int high_gids = devices->port_scan->high_gids;
	bool lacking = !inventory->rails.count;

	if (lacking && !devices->lack_logged)
		log_line("%s; waiting for one", fault_describe(&lack).text);
	if (high_gids && !devices->high_gids_logged)
		log_line(
			"leaving out %u addresses whose GID index is above %d, which a QP cannot use",
			high_gids, UINT8_MAX);
	devices->lack_logged = lacking;
	devices->high_gids_logged = high_gids;
	log_overflow(devices, inventory);
}

static void mark_spreadable(struct devices *devices, struct inventory *inventory)
{
	for (unsigned int i = 0; i < inventory->address_count; i++) {
		struct rail *rail = &inventory->addresses[i].rail;
		const struct device *device = devices_find(devices->daemon, rail->device);

		rail->spreadable = device && !device->local_atomics;
	}
}

static void adopt_port_scan(struct devices *devices, struct port_scan *port_scan)
{
	if (!port_scan->earlier)
		devices->full_scan_due = system_now() + FULL_SCAN_INTERVAL;
	devices->addresses_changed = false;
	adopt_names(devices);
	mark_spreadable(devices, &port_scan->inventory);
	selftest_mark_addresses(devices->daemon, &port_scan->inventory);
	core_set_inventory(devices->daemon->core, &port_scan->inventory);
	port_scan_free(devices->port_scan);
	devices->port_scan = port_scan;
	log_unusable(devices);
	health_observe(devices->daemon);
}

static int begin_port_scan(struct devices *devices, struct port_scan **port_scan)
{
	const struct port_scan *last =
		system_now() < devices->full_scan_due ? devices->port_scan : NULL;
	bool same_addresses = last && devices->link_changes && !devices->addresses_changed;
	int error = port_scan_begin(devices->daemon->config, same_addresses ? last->list : NULL,
				    port_scan);

	if (!error && last)
		(*port_scan)->earlier = &last->inventory;
	return error;
}

static void on_scan(void *owner)
{
	struct devices *devices = owner;
	struct port_scan *port_scan = NULL;
	bool had_any = !list_empty(&devices->all), changed;
	int error;

	timer_start(&devices->scan, SCAN_INTERVAL);
	changed = sync_device_list(devices);
	/* librdmacm keeps the last device open until exit or exec, and that blocks its removal. */
	if (had_any && list_empty(&devices->all)) {
		log_line(
			"the last RDMA device is being removed; restarting so that librdmacm releases it");
		devices->daemon->restarting = true;
	}
	error = read_names(devices) ? begin_port_scan(devices, &port_scan) : -EAGAIN;
	list_each(device, &devices->all, struct device, node)
		if (!error && !device->dead)
			error = port_scan_add_device(port_scan, device->context, device->next_name,
						     device->port_count);
	/* An incomplete scan would look like a removal, and would end working connections. */
	if (!error) {
		adopt_port_scan(devices, port_scan);
		port_scan = NULL;
	} else if (error == -EAGAIN) {
		error = 0;
		scan_soon(devices);
	} else if (error != devices->port_scan_error) {
		log_error(error, "cannot read the ports and addresses");
	}
	devices->port_scan_error = error;
	port_scan_free(port_scan);
	cm_follow_devices(devices->daemon, !list_empty(&devices->all), changed);
}

/* Returns NULL on failure. The periodic scan then still notices such changes. */
static struct event *watch_netlink(struct devices *devices, int protocol, uint32_t groups,
				   event_callback_fn callback, const char *what)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = groups };
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);
	struct event *event = NULL;

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)))
		log_error(-errno,
			  "cannot watch %s through netlink, so they are checked only once a second",
			  what);
	else
		event = daemon_watch(devices->daemon, fd, callback, devices);
	if (!event && fd >= 0)
		close(fd);
	return event;
}

static void unwatch_netlink(struct event *event)
{
	int fd = event ? event_get_fd(event) : -1;

	daemon_unwatch(event);
	if (fd >= 0)
		close(fd);
}

int devices_start(struct daemon *daemon)
{
	struct devices *devices = calloc(1, sizeof(*devices));

	if (!devices)
		return log_error(-ENOMEM, "cannot start scanning for RDMA devices");
	daemon->devices = devices;
	devices->daemon = daemon;
	list_init(&devices->all);
	timer_init(&devices->scan, &daemon->core->timers, on_scan, devices);
	devices->link_changes = watch_netlink(devices, NETLINK_ROUTE,
					      RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
					      on_netlink, "links and addresses");
	devices->uevents = watch_netlink(devices, NETLINK_KOBJECT_UEVENT, KERNEL_UEVENTS, on_uevent,
					 "device names");
	on_scan(devices);
	return devices->port_scan_error;
}

void devices_rescan(struct daemon *daemon)
{
	daemon->devices->full_scan_due = 0;
	timer_start(&daemon->devices->scan, 0);
}

void devices_stop(struct daemon *daemon)
{
	struct devices *devices = daemon->devices;

	if (!devices)
		return;
	list_each(device, &devices->all, struct device, node)
		device_close(device);
	unwatch_netlink(devices->link_changes);
	unwatch_netlink(devices->uevents);
	port_scan_free(devices->port_scan);
	free(devices);
}
