/*
 * Runs the rq_psn self-test (lib/verbs/selftest.h) on each device, as soon as the device has a rail
 * that is up. A test that could not run is tried again later.
 */
#include <unistd.h>

#include "daemon/io/rdma/devices.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"
#include "lib/verbs/own_address.h"
#include "lib/verbs/selftest.h"

/* Retries back off, because a test that cannot finish blocks the daemon for 100 ms. */
#define RETRY_FIRST (1 * SECOND)
#define RETRY_MAX (600 * SECOND)

static void sleep_for(usec_t duration)
{
	usleep(duration);
}

static enum verdict test(struct device *device, const struct rail *rail)
{
	struct ah_attr self;

	if (scratch_pd_open(&device->pd, device->context) ||
	    port_own_address(device->context, rail->port, rail->gid_index, &self))
		return VERDICT_NONE;
	return selftest_rq_psn(&device->pd, &self, sleep_for);
}

static void test_if_due(struct device *device, const struct rail *rail)
{
	if (device->verdict || !rail->up || system_now() < device->next_test)
		return;
	device->verdict = test(device, rail);
	device->next_test = system_now() + backoff(RETRY_FIRST, RETRY_MAX, device->tests++);
	if (device->verdict == VERDICT_INEXACT || (!device->verdict && device->tests == 1))
		log_line(
			"%s %s the self-test of rq_psn, so managed connections on it get only RDMAC_GUARANTEE_MESSAGES; run rdmactl devices --test, and see rdmac_post_send(3)",
			rail->device, device->verdict ? "failed" : "could not run");
}

void selftest_mark_addresses(struct daemon *daemon, struct inventory *inventory)
{
	for (unsigned int i = 0; i < inventory->address_count; i++) {
		struct rail *rail = &inventory->addresses[i].rail;
		struct device *device = devices_find(daemon, rail->device);

		if (device && !inventory->addresses[i].excluded)
			test_if_due(device, rail);
		rail->exact = device && device->verdict == VERDICT_EXACT;
	}
}
