/* Reads how many packets a port has carried, from sysfs. */
#include <stdio.h>
#include <stdlib.h>

#include "daemon/core/common/io.h"
#include "lib/base/system.h"

uint64_t io_port_packets(struct core *core UNUSED, const struct rail *rail)
{
	/* Adapters have the first two, and Soft-RoCE has the others. */
	static const char *const counters[] = {
		"counters/port_xmit_packets",
		"counters/port_rcv_packets",
		"hw_counters/sent_pkts",
		"hw_counters/rcvd_pkts",
	};
	uint64_t sum = 0;

	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		char path[DEVICE_NAME_SIZE + 64], text[32];

		snprintf(path, sizeof(path), "/sys/class/infiniband/%.*s/ports/%u/%s",
			 DEVICE_NAME_SIZE, rail->device, rail->port, counters[i]);
		system_read_text(path, text, sizeof(text));
		sum += strtoull(text, NULL, 10);
	}
	return sum;
}
