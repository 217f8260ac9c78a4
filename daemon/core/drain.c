#include "daemon/core/drain.h"

#include <errno.h>
#include <string.h>

#include "daemon/core/io.h"
#include "daemon/core/rails.h"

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

void drains_mark(const struct core *core, struct rails *rails)
{
	for (unsigned int i = 0; i < rails->count; i++)
		rails->rail[i].drained = drain_is_set(core, rails->rail[i].device);
}

static void apply(struct core *core)
{
	drains_mark(core, &core->inventory.rails);
	core_rails_changed(core);
}

static bool is_present(const struct core *core, const char *device)
{
	for (unsigned int i = 0; i < core->inventory.port_count; i++)
		if (!strcmp(core->inventory.ports[i].device, device))
			return true;
	return false;
}

int drain_restore(struct core *core, int slot, const char *device)
{
	struct drain *drain = &core->drains[core->drain_count];

	if (drain_is_set(core, device))
		return -EEXIST;
	if (core->drain_count == DRAINS_MAX)
		return -ENOSPC;
	TEXT_COPY(drain->device, device);
	drain->slot = slot;
	core->drain_count++;
	apply(core);
	return 0;
}

int drain_begin(struct core *core, const char *device)
{
	struct record record = { .type = RECORD_DRAIN };
	int error;

	if (drain_is_set(core, device))
		return 0;
	error = is_present(core, device) ? drain_restore(core, NO_SLOT, device) : -ENODEV;
	if (error)
		return error;
	TEXT_COPY(record.binding.device, device);
	io_ledger_write(core, &core->drains[find(core, device)].slot, &record);
	io_notice(core, &(struct notice){ .type = NOTICE_DEVICE_DRAINED, .device = device });
	return 0;
}

int drain_undo(struct core *core, const char *device)
{
	struct drain *drain = &core->drains[find(core, device)];

	if (!drain_is_set(core, device))
		return is_present(core, device) ? 0 : -ENODEV;
	io_ledger_erase(core, &drain->slot);
	*drain = core->drains[--core->drain_count];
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

enum hindrance drain_hindrance(const struct connection *conn, const char *device)
{
	if (conn->phase == PHASE_CLOSED || !conn->binding.mtu ||
	    strcmp(conn->binding.device, device) != 0)
		return HINDRANCE_NONE;
	if (conn->phase == PHASE_UNCLAIMED)
		return HINDRANCE_NO_OWNER;
	if (conn->plain || !conn->terms.moves || conn->terms.device[0] ||
	    address_is_set(&conn->terms.source) ||
	    (connection_is_dialler(conn) && !conn->binding.peer_moves))
		return HINDRANCE_STAYS;
	return has_other_path(conn->peer) ? HINDRANCE_TIME : HINDRANCE_NO_PATH;
}
