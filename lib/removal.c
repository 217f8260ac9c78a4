/*
 * Letting go of a device that is being removed. The kernel waits for that, or has already cut the
 * device off. If it returns, it is opened afresh like any other.
 */
#include "lib/agent.h"
#include "lib/conn.h"
#include "lib/group.h"
#include "lib/util/system.h"

#define LOOK_INTERVAL (500 * MSEC)
#define RELEASE_INTERVAL (50 * MSEC)

/* Ending one generation may destroy it and others, so each search starts from the top. */
static bool end_one_generation(struct rdmac *client, const struct device *device)
{
	list_each(conn, &client->conns, struct rdmac_conn, node) {
		if (conn->candidate && conn->candidate->pd->device == device) {
			conn_fail_candidate(conn, FAULT(REASON_DEVICE_REMOVED));
			return true;
		}
		if (conn->current && conn->current->pd->device == device) {
			conn_lose_device(conn);
			return true;
		}
	}
	return false;
}

static bool has_generations(const struct rdmac *client, const struct domain_pd *pd)
{
	list_each(generation, &client->generations, struct rdmac_lease, node)
		if (generation->pd == pd)
			return true;
	return false;
}

static bool release_pd(struct rdmac *client, struct domain_pd *pd)
{
	bool pinned = pd->pinned;

	if (has_generations(client, pd))
		return false;
	list_each(group, &client->groups, struct rdmac_group, node) {
		group_mute_pd(group, pd);
		pinned |= group_pins_pd(group, pd);
	}
	if (pinned)
		return false;
	list_each(group, &client->groups, struct rdmac_group, node)
		group_drop_pd(group, pd);
	return !domain_pd_free(pd);
}

static bool release(struct rdmac *client, struct device *device)
{
	bool unused = true;

	while (end_one_generation(client, device))
		continue;
	list_each(domain, &client->domains, struct rdmac_domain, node)
		list_each(pd, &domain->pds, struct domain_pd, node)
			if (pd->device == device)
				unused &= release_pd(client, pd);
	if (unused)
		device_close(device);
	return unused;
}

usec_t removal_run(struct rdmac *client)
{
	usec_t interval = LOOK_INTERVAL;

	list_each(device, &client->devices, struct device, node) {
		device->gone |= device->watchable && !agent_sees_device(device->context);
		if (device->gone && !release(client, device))
			interval = RELEASE_INTERVAL;
	}
	return system_now() + interval;
}
