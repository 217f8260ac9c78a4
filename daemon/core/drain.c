/* The list of drained devices. */
#include "daemon/core/drain.h"

#include <errno.h>
#include <string.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/core.h"

static unsigned int find(const struct core *core, const char *device)
{
	unsigned int i = 0;

	while (i < core->drain_count && strcmp(core->drains[i].device, device) != 0)
		i++;
	return i;
}

bool drain_is_set(const struct core *core, const char *device)
{
	return find(core, device) < core->drain_count;
}

static void apply(struct core *core)
{
	core_set_inventory(core, &core->inventory);
}

/* The stamp's GID index is 1, because a record with a stamp of 0 has no device id. */
static void save(struct core *core, struct drain *drain)
{
	struct record record = { .type = RECORD_DRAIN,
				 .binding.stamp = stamp_make(drain->device_id, 1) };

	TEXT_COPY(record.binding.device, drain->device);
	io_state_file_write(core, &drain->slot, &record);
}

static int add(struct core *core, int slot, const char *device)
{
	const struct port *port = inventory_port_by_name(&core->inventory, device);
	struct drain *drain = &core->drains[core->drain_count];

	if (core->drain_count == DRAINS_MAX)
		return -ENOSPC;
	*drain = (struct drain){ .device_id = port ? port->device_id : 0, .slot = slot };
	TEXT_COPY(drain->device, device);
	core->drain_count++;
	save(core, drain);
	apply(core);
	return 0;
}

static void discard(struct core *core, struct drain *drain)
{
	io_state_file_erase(core, &drain->slot);
	*drain = core->drains[--core->drain_count];
}

void drains_follow_devices(struct core *core, const struct inventory *scan)
{
	for (struct drain *drain = core->drains; drain < core->drains + core->drain_count;
	     drain++) {
		const struct port *port = inventory_port_by_id(scan, drain->device_id);

		if (!port)
			port = inventory_port_by_name(scan, drain->device);
		if (!port ||
		    (port->device_id == drain->device_id && !strcmp(port->device, drain->device)))
			continue;
		drain->device_id = port->device_id;
		TEXT_COPY(drain->device, port->device);
		save(core, drain);
	}
	/* A drained device may have taken the name of a missing one that is drained too. */
	for (unsigned int i = core->drain_count; i-- > 0;)
		if (find(core, core->drains[i].device) < i)
			discard(core, &core->drains[i]);
}

int drain_restore(struct core *core, int slot, const struct binding *saved)
{
	const struct port *port = inventory_port_by_id(
		&core->inventory, saved->stamp ? stamp_device_id(saved->stamp) : 0);
	const char *device = port ? port->device : saved->device;

	return drain_is_set(core, device) ? -EEXIST : add(core, slot, device);
}

int drain_begin(struct core *core, const char *device)
{
	int error;

	if (drain_is_set(core, device))
		return 0;
	error = inventory_port_by_name(&core->inventory, device) ? add(core, NO_SLOT, device)
								 : -ENODEV;
	if (!error)
		io_notice(core,
			  &(struct notice){ .type = NOTICE_DEVICE_DRAINED, .device = device });
	return error;
}

int drain_undo(struct core *core, const char *device)
{
	if (!drain_is_set(core, device))
		return inventory_port_by_name(&core->inventory, device) ? 0 : -ENODEV;
	discard(core, &core->drains[find(core, device)]);
	apply(core);
	io_notice(core, &(struct notice){ .type = NOTICE_DEVICE_UNDRAINED, .device = device });
	return 0;
}

static bool has_other_path(const struct peer *peer)
{
	list_each(path, &peer->paths, struct path, node)
		if (path->state != PATH_DOWN && !path_is_drained(path))
			return true;
	return false;
}

enum drain_blocker drain_blocker_of(const struct connection *conn, const char *device)
{
	if (conn->state == CONN_CLOSED || !binding_has_had_qp(&conn->binding) ||
	    strcmp(conn->binding.device, device) != 0)
		return DRAIN_BLOCKER_NONE;
	if (conn->state == CONN_UNMATCHED)
		return conn->last_error.reason ? DRAIN_BLOCKER_NONE : DRAIN_BLOCKER_UNMATCHED;
	if (conn->state == CONN_UNCLAIMED)
		return DRAIN_BLOCKER_NO_OWNER;
	if (conn->plain || !conn->params.moves || conn->params.device[0] ||
	    address_is_set(&conn->params.source) ||
	    (connection_is_dialler(conn) && !conn->binding.peer_moves))
		return DRAIN_BLOCKER_STAYS;
	return has_other_path(conn->peer) ? DRAIN_BLOCKER_TIME : DRAIN_BLOCKER_NO_PATH;
}
