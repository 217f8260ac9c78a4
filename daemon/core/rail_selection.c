/* Ranks the host's addresses, and selects the rails among them. */
#include "daemon/core/rail_selection.h"

#include <string.h>

#include "daemon/core/common/rails.h"
#include "daemon/core/connection/connection.h"
#include "daemon/core/connection/plain.h"
#include "daemon/core/drain.h"

/* `last` is the previous result. Neighbouring connections mostly share their address. */
static struct host_address *mark_in_use(struct inventory *inventory, struct host_address *last,
					const struct address *address, bool established)
{
	struct host_address *entry = last && address_equal(&last->rail.address, address)
					     ? last
					     : inventory_find(inventory, address);

	if (entry && (established || !entry->excluded))
		entry->in_use = true;
	return entry;
}

static void mark_all_in_use(const struct core *core, struct inventory *inventory)
{
	struct host_address *last = NULL;

	list_each(conn, &core->connections, struct connection, node) {
		if (connection_is(conn, IN(CONN_CLOSED) | IN(CONN_UNMATCHED)))
			continue;
		if (binding_has_had_qp(&conn->binding))
			last = mark_in_use(inventory, last, &conn->binding.local,
					   !connection_is(conn, AWAITING_QP));
		else if (conn->plain)
			last = mark_in_use(inventory, last, &conn->plain->rail.address, false);
	}
	list_each(peer, &core->peers, struct peer, node)
		list_each(path, &peer->paths, struct path, node)
			if (!list_empty(&path->connections))
				last = mark_in_use(inventory, last, &path->local, false);
}

/* The lower rank is selected first. */
static uint64_t rank(const struct host_address *entry)
{
	const uint8_t keys[] = {
		!entry->in_use,	    entry->in_use && !entry->was_selected,
		entry->same_port,   entry->same_family,
		entry->same_subnet, !entry->was_selected,
	};
	uint64_t total = 0;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		total = total << 8 | keys[i];
	return total;
}

static struct host_address *next_to_select(struct inventory *inventory)
{
	struct host_address *best = NULL;

	for (unsigned int i = 0; i < inventory->address_count; i++) {
		struct host_address *entry = &inventory->addresses[i];

		if (!entry->selected && (entry->in_use || !entry->excluded) &&
		    (!best || rank(entry) < rank(best)))
			best = entry;
	}
	return best;
}

static void select_one(struct inventory *inventory, struct host_address *chosen)
{
	chosen->selected = true;
	for (unsigned int i = 0; i < inventory->address_count; i++) {
		struct host_address *entry = &inventory->addresses[i];

		if (!rails_same_port(&entry->rail, &chosen->rail))
			continue;
		entry->same_port++;
		entry->same_family += rails_compatible(&entry->rail, &chosen->rail);
		entry->same_subnet += rails_adjacent(&chosen->rail, &entry->rail);
	}
}

void rails_select(const struct core *core, struct inventory *inventory)
{
	struct rails *rails = &inventory->rails;
	bool use_matters = inventory->address_count > RAILS_MAX;
	struct host_address *entry;
	const struct rail *earlier;

	for (unsigned int i = 0; i < inventory->address_count; i++) {
		entry = &inventory->addresses[i];
		earlier = rails_find(&core->inventory.rails, &entry->rail.address);
		entry->was_selected = earlier;
		/* A port that is down has no speed, and the pairing must not change with that. */
		if (earlier && !entry->rail.speed)
			entry->rail.speed = earlier->speed;
		entry->selected = false;
		entry->same_port = entry->same_family = entry->same_subnet = 0;
		use_matters |= entry->excluded && entry->was_selected;
	}
	if (use_matters)
		mark_all_in_use(core, inventory);
	for (unsigned int i = 0; i < RAILS_MAX && (entry = next_to_select(inventory)); i++)
		select_one(inventory, entry);

	rails->count = 0;
	for (unsigned int i = 0; i < inventory->address_count; i++) {
		entry = &inventory->addresses[i];
		if (!entry->selected)
			continue;
		rails->rail[rails->count] = entry->rail;
		rails->rail[rails->count].spreadable |= !core->settings.shared_atomics;
		rails->rail[rails->count++].drained =
			entry->excluded || drain_is_set(core, entry->rail.device);
	}
}

static bool has_usable_address(const struct inventory *inventory, uint32_t device_id)
{
	for (unsigned int i = 0; i < inventory->address_count; i++)
		if (!inventory->addresses[i].excluded &&
		    stamp_device_id(inventory->addresses[i].rail.stamp) == device_id)
			return true;
	return false;
}

struct excluded_devices rails_excluded_devices(const struct core *core)
{
	const struct inventory *inventory = &core->inventory;
	struct excluded_devices list = { 0 };
	uint32_t last = 0;

	for (unsigned int i = 0; i < inventory->address_count && list.count < EXCLUDED_DEVICES_MAX;
	     i++) {
		uint32_t id = stamp_device_id(inventory->addresses[i].rail.stamp);

		if (id && id != last && inventory->addresses[i].excluded &&
		    !has_usable_address(inventory, id))
			list.ids[list.count++] = id;
		last = id;
	}
	return list;
}

void rails_require(struct core *core, const struct binding *binding)
{
	struct host_address *entry = binding_has_had_qp(binding)
					     ? inventory_find(&core->inventory, &binding->local)
					     : NULL;

	/* The flag lasts until the next scan, so each address causes one selection at most. */
	if (!entry || entry->in_use)
		return;
	entry->in_use = true;
	if (!entry->selected)
		core_set_inventory(core, &core->inventory);
}
