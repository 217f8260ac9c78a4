/* Pure functions on lists of rails and on the inventory. */
#include "daemon/core/common/rails.h"

#include <string.h>

const struct rail *rails_find(const struct rails *rails, const struct address *address)
{
	for (unsigned int i = 0; i < rails->count; i++)
		if (address_equal(&rails->rail[i].address, address))
			return &rails->rail[i];
	return NULL;
}

uint64_t stamp_make(uint32_t device_id, uint32_t gid_index)
{
	return (uint64_t)(device_id - 1) << 32 | gid_index;
}

uint32_t stamp_device_id(uint64_t stamp)
{
	return (uint32_t)(stamp >> 32) + 1;
}

static bool rail_equal(const struct rail *a, const struct rail *b)
{
	return rails_same_port(a, b) && address_equal(&a->address, &b->address) &&
	       a->prefix == b->prefix && a->mtu == b->mtu && a->infiniband == b->infiniband &&
	       a->up == b->up && a->drained == b->drained && a->stamp == b->stamp &&
	       a->speed == b->speed && a->spreadable == b->spreadable && a->pkey == b->pkey &&
	       !strcmp(a->interface, b->interface);
}

bool rails_equal(const struct rails *a, const struct rails *b)
{
	if (a->count != b->count)
		return false;
	for (unsigned int i = 0; i < a->count; i++)
		if (!rail_equal(&a->rail[i], &b->rail[i]))
			return false;
	return true;
}

const struct port *inventory_port_by_id(const struct inventory *inventory, uint32_t device_id)
{
	for (unsigned int i = 0; device_id && i < inventory->port_count; i++)
		if (inventory->ports[i].device_id == device_id)
			return &inventory->ports[i];
	return NULL;
}

const struct port *inventory_port_by_name(const struct inventory *inventory, const char *device)
{
	for (unsigned int i = 0; i < inventory->port_count; i++)
		if (!strcmp(inventory->ports[i].device, device))
			return &inventory->ports[i];
	return NULL;
}

struct host_address *inventory_find(const struct inventory *inventory,
				    const struct address *address)
{
	for (unsigned int i = 0; i < inventory->address_count; i++)
		if (address_equal(&inventory->addresses[i].rail.address, address))
			return &inventory->addresses[i];
	return NULL;
}

static struct fault check_rail(const struct inventory *inventory, const struct rail *rail,
			       const char *device, uint64_t stamp)
{
	bool present = false, any_up = false;

	if (rail && !strcmp(rail->device, device) && (!rail->up || rail->stamp == stamp))
		return FAULT(rail->up ? REASON_NONE : REASON_LINK_DOWN);
	for (unsigned int i = 0; i < inventory->port_count; i++) {
		if (strcmp(inventory->ports[i].device, device) != 0)
			continue;
		present = true;
		any_up |= inventory->ports[i].up;
	}
	if (!present && device[0])
		return FAULT(REASON_DEVICE_REMOVED);
	/* Taking a link down can take its GIDs too. The fault then names the link. */
	return FAULT(present && !any_up ? REASON_LINK_DOWN : REASON_ADDRESS_REMOVED);
}

struct fault inventory_check(const struct inventory *inventory, const struct address *address,
			     const char *device, uint64_t stamp)
{
	const struct rail *rail = rails_find(&inventory->rails, address);
	const struct host_address *left_out = rail ? NULL : inventory_find(inventory, address);

	if (left_out)
		return FAULT(left_out->excluded ? REASON_NO_PATH : REASON_LIMIT);
	return check_rail(inventory, rail, device, stamp);
}

struct fault inventory_check_binding(const struct inventory *inventory,
				     const struct binding *binding)
{
	const struct host_address *entry = inventory_find(inventory, &binding->local);
	struct fault fault =
		check_rail(inventory, entry ? &entry->rail : NULL, binding->device, binding->stamp);

	if (!fault.reason && entry && entry->rail.mtu < binding->mtu)
		return FAULT(REASON_MTU_REDUCED);
	return fault;
}

struct fault inventory_lack(const struct inventory *inventory)
{
	bool only_iwarp = inventory->port_count;

	for (unsigned int i = 0; i < inventory->port_count; i++)
		only_iwarp &= inventory->ports[i].iwarp;
	return FAULT(only_iwarp ? REASON_IWARP : REASON_NO_DEVICE);
}

static bool is_listed(const struct settings *settings, const struct address *remote)
{
	for (unsigned int i = 0; i < settings->allowed_count; i++)
		if (address_in_subnet(remote, &settings->allowed[i].address,
				      settings->allowed[i].prefix))
			return true;
	return false;
}

bool inventory_admits(const struct inventory *inventory, const struct settings *settings,
		      const struct address *local, const struct address *remote,
		      uint16_t remote_port)
{
	/* Any user can connect from a high port; only a daemon has a low one. */
	if (remote_port >= PRIVILEGED_PORTS)
		return false;
	if (address_is_loopback(remote) || address_equal(local, remote))
		return true;
	if (settings->allowed_count)
		return is_listed(settings, remote);
	if (rails_find(&inventory->rails, local))
		return true;
	for (unsigned int i = 0; i < inventory->subnet_count; i++) {
		const struct subnet *subnet = &inventory->subnets[i];

		if (address_equal(&subnet->address, local) &&
		    address_in_subnet(remote, local, subnet->prefix))
			return true;
	}
	return false;
}
