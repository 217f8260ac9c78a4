/*
 * Reads how many packets a port has carried, from sysfs. On mlx5 and bnxt_re each file takes a
 * command to the firmware, and mlx5 waits a minute for one that has hung. That is a blocking call.
 */
#include <stdio.h>
#include <stdlib.h>

#include "daemon/core/path/path.h"
#include "daemon/io/blocking_call.h"
#include "lib/base/system.h"

struct packets_call {
	struct blocking_call call;
	struct core *core;
	struct rail rail;
	struct port_reading reading;
};

/* A call may outlive the core. */
static struct packets_call calls[RAILS_MAX];

static uint64_t read_counter(const struct rail *rail, const char *name)
{
	char path[DEVICE_NAME_SIZE + 64], text[32];

	snprintf(path, sizeof(path), "/sys/class/infiniband/%.*s/ports/%u/%s", DEVICE_NAME_SIZE,
		 rail->device, rail->port, name);
	system_read_text(path, text, sizeof(text));
	return strtoull(text, NULL, 10);
}

/* Adapters have the first counter of each pair, and Soft-RoCE has the second. */
static void read_counters(struct blocking_call *call)
{
	struct packets_call *self = owner_of(call, struct packets_call, call);
	const struct rail *rail = &self->rail;

	self->reading = (struct port_reading){ .rail = rail->address, .began = system_now() };
	self->reading.sent = read_counter(rail, "counters/port_xmit_packets") +
			     read_counter(rail, "hw_counters/sent_pkts");
	self->reading.received = read_counter(rail, "counters/port_rcv_packets") +
				 read_counter(rail, "hw_counters/rcvd_pkts");
	self->reading.ended = system_now();
}

static void on_read(struct blocking_call *call)
{
	struct packets_call *self = owner_of(call, struct packets_call, call);

	paths_take_port_reading(self->core, self - calls, &self->reading);
}

int io_port_read_packets(struct core *core, unsigned int reader, const struct rail *rail)
{
	calls[reader] = (struct packets_call){ .call = { .run = read_counters, .done = on_read },
					       .core = core,
					       .rail = *rail };
	return blocking_call_start(daemon_of(core), &calls[reader].call);
}
