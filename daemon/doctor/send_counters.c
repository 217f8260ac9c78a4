/*
 * Watches Soft-RoCE's counts of the packets that this host could not send, and of those that it
 * sent again. Soft-RoCE fails a QP whose packet is dropped by an output filter, a full transmit
 * queue or the route's MTU, and reports only flushes. The port's counter `send_err` is the only
 * evidence. Adapters have no such counter, and are not watched.
 *
 * The counts are read through RDMA netlink, because sysfs repeats its last answer for 10 ms.
 */
#include <errno.h>
#include <netlink/attr.h>
#include <rdma/rdma_netlink.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/core/common/rails.h"
#include "daemon/daemon.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"
#include "lib/doctor/facts/counters.h"
#include "lib/doctor/facts/netlink_dump.h"

#define SAMPLE_INTERVAL (1 * SECOND)
/* A library may need a while to notice that a QP has failed. */
#define DROP_MEMORY (2 * SECOND)

enum error_kind {
	ERROR_DROP,
	ERROR_RNR_NAK,
	ERROR_RETRY,
	ERROR_KINDS,
};

static const char *const counter_names[ERROR_KINDS] = { SEND_ERRORS_COUNTER, RNR_NAKS_COUNTER,
							RETRIES_COUNTER };

struct port_errors {
	uint32_t device_id, number;
	bool has_counters;
	uint64_t counts[ERROR_KINDS];
	usec_t risen_at[ERROR_KINDS]; /* 0 if it never has */
};

struct send_counters {
	struct core *core;
	struct timer timer;
	unsigned int port_count;
	struct port_errors ports[RAILS_MAX];
};

static struct nlattr *nested(struct nlattr *outer, int type)
{
	return nla_find(nla_data(outer), nla_len(outer), type);
}

static int on_counters(struct nl_msg *message, void *counts)
{
	struct nlattr *table =
		nlmsg_find_attr(nlmsg_hdr(message), 0, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);
	int left = table ? nla_len(table) : 0;

	for (struct nlattr *entry = table ? nla_data(table) : NULL; entry && nla_ok(entry, left);
	     entry = nla_next(entry, &left)) {
		struct nlattr *name = nested(entry, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME);
		struct nlattr *value = nested(entry, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE);

		for (int kind = 0; name && value && kind < ERROR_KINDS; kind++)
			if (!nla_strcmp(name, counter_names[kind]))
				((uint64_t *)counts)[kind] = nla_get_u64(value);
	}
	return NL_STOP;
}

/* The counts stay as they are if the kernel does not answer. */
static void read_counts(struct port_errors *port)
{
	if (port->has_counters)
		netlink_dump(NETLINK_RDMA,
			     rdma_port_request(RDMA_NLDEV_CMD_STAT_GET, port->device_id - 1,
					       port->number),
			     on_counters, port->counts);
}

static void sample(struct port_errors *port)
{
	struct port_errors before = *port;

	read_counts(port);
	for (int kind = 0; kind < ERROR_KINDS; kind++)
		if (port->counts[kind] > before.counts[kind])
			port->risen_at[kind] = system_now();
}

static struct port_errors *find(struct send_counters *self, const struct rail *rail)
{
	for (struct port_errors *port = self->ports; port < self->ports + self->port_count; port++)
		if (port->device_id == stamp_device_id(rail->stamp) && port->number == rail->port)
			return port;
	return NULL;
}

static struct port_errors first_reading(const struct rail *rail)
{
	struct port_errors port = { .device_id = stamp_device_id(rail->stamp),
				    .number = rail->port };
	char path[DEVICE_NAME_SIZE + 64];

	snprintf(path, sizeof(path),
		 "/sys/class/infiniband/%.*s/ports/%u/hw_counters/" SEND_ERRORS_COUNTER,
		 DEVICE_NAME_SIZE, rail->device, rail->port);
	port.has_counters = !access(path, F_OK);
	read_counts(&port);
	return port;
}

/* The list is made anew from the rails, so ports that have gone are forgotten. */
static void on_sample(void *owner)
{
	struct send_counters *self = owner, before = *self;
	const struct rails *rails = &self->core->inventory.rails;

	self->port_count = 0;
	for (const struct rail *rail = rails->rail; rail < rails->rail + rails->count; rail++) {
		struct port_errors *known = find(&before, rail);

		if (find(self, rail))
			continue;
		if (known)
			sample(known);
		self->ports[self->port_count++] = known ? *known : first_reading(rail);
	}
	timer_start(&self->timer, SAMPLE_INTERVAL);
}

static bool has_risen(const struct port_errors *port, enum error_kind kind, usec_t within)
{
	return port->risen_at[kind] && system_now() < port->risen_at[kind] + within;
}

static bool has_error(struct core *core, const struct rail *rail, enum error_kind kind,
		      usec_t within)
{
	struct send_counters *self = daemon_of(core)->send_counters;
	struct port_errors *port = self ? find(self, rail) : NULL;

	/* One reading serves all the connections that an error has reached. */
	if (port && !has_risen(port, kind, within))
		sample(port);
	return port && has_risen(port, kind, within);
}

bool io_port_drops_sends(struct core *core, const struct rail *rail)
{
	return has_error(core, rail, ERROR_DROP, DROP_MEMORY);
}

bool io_port_retransmits(struct core *core, const struct rail *rail, usec_t within)
{
	return has_error(core, rail, ERROR_RNR_NAK, within) ||
	       has_error(core, rail, ERROR_RETRY, within);
}

int send_counters_start(struct daemon *daemon)
{
	struct send_counters *self = calloc(1, sizeof(*self));

	if (!self)
		return log_error(-ENOMEM, "cannot start watching for transmit drops");
	daemon->send_counters = self;
	self->core = daemon->core;
	timer_init(&self->timer, &daemon->core->timers, on_sample, self);
	timer_kick(&self->timer);
	return 0;
}

void send_counters_stop(struct daemon *daemon)
{
	free(daemon->send_counters);
}
