/*
 * Releases everything that the client holds on a device that is being removed. Depending on the
 * driver, the kernel either waits for that or has already disabled the context. Leases and the
 * application's own MRs can delay the release, so it is tried again until it succeeds. A device
 * that returns is opened like any new one.
 */
#include "lib/base/system.h"
#include "lib/client/adopter.h"
#include "lib/client/agent.h"
#include "lib/client/conn.h"
#include "lib/client/group.h"

#define SCAN_INTERVAL (500 * MSEC)
#define RELEASE_INTERVAL (50 * MSEC)

/* Ending one generation may destroy it and others, so this cannot use list_each(). */
static void end_generations(struct domain_pd *pd)
{
	struct rdmac_lease *generation;
	struct list round;

	list_init(&round);
	list_move_all(&round, &pd->generations);
	while ((generation = list_pop(&round, struct rdmac_lease, pd_node))) {
		struct rdmac_conn *conn = generation->conn;

		list_append(&pd->generations, &generation->pd_node);
		if (generation == conn->candidate)
			conn_fail_candidate(conn, FAULT(REASON_DEVICE_REMOVED));
		else if (generation == conn->current)
			conn_lose_device(conn);
	}
}

static bool release_pd(const struct adopter *adopter, struct domain_pd *pd)
{
	end_generations(pd);
	if (!list_empty(&pd->generations))
		return false;
	groups_unwatch_pd(pd);
	if (pd->pinned || groups_pin_pd(pd))
		return false;
	groups_drop_pd(pd);
	if (adopter && !adopter->release_pd(pd))
		return false;
	return keys_release(pd) && destroyer_is_idle(pd->device->destroyer) && !domain_pd_free(pd);
}

static bool release(struct rdmac *client, struct device *device)
{
	bool unused = true;

	list_each(domain, &client->domains, struct rdmac_domain, node)
		list_each(pd, &domain->pds, struct domain_pd, node)
			if (pd->device == device)
				unused &= release_pd(client->adopter, pd);
	if (unused)
		device_close(device);
	return unused;
}

bool device_is_gone(struct device *device)
{
	device->gone |= device->watchable && !agent_sees_device(device->context);
	return device->gone;
}

usec_t device_removal_run(struct rdmac *client)
{
	usec_t interval = SCAN_INTERVAL;

	list_each(device, &client->devices, struct device, node) {
		if (device_is_gone(device) && !release(client, device))
			interval = RELEASE_INTERVAL;
	}
	return system_now() + interval;
}
