/* The core's start and end, and changes of the configuration and of the host's devices. */
#include "daemon/core/core.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/connection/dispatch.h"
#include "daemon/core/connection/handlers.h"
#include "daemon/core/connection/listener.h"
#include "daemon/core/connection/match_queue.h"
#include "daemon/core/connection/port_lookup.h"
#include "daemon/core/connection/renames.h"
#include "daemon/core/drain.h"
#include "daemon/core/path/pairs.h"
#include "daemon/core/path/ping.h"
#include "daemon/core/path/watch.h"
#include "daemon/core/rail_selection.h"
#include "daemon/core/registration.h"
#include "lib/base/system.h"

struct core *core_new(void *io, const struct settings *settings, const struct id *boot,
		      const char *node)
{
	struct core *core = calloc(1, sizeof(*core));

	if (!core)
		return NULL;
	core->io = io;
	core->upcalls = &dispatch_upcalls;
	core->settings = *settings;
	core->boot = *boot;
	TEXT_COPY(core->node, node);
	text_make_printable(core->node);
	core->started = system_now();
	system_random(&core->instance, sizeof(core->instance));
	system_random(&core->last_token, sizeof(core->last_token));
	list_init(&core->clients);
	list_init(&core->sockets);
	list_init(&core->claims);
	list_init(&core->peers);
	list_init(&core->pings);
	list_init(&core->connections);
	list_init(&core->match_queues);
	list_init(&core->port_directories);
	return core;
}

void core_free(struct core *core)
{
	if (!core)
		return;
	watch_free(core);
	list_each(ping, &core->pings, struct ping, node)
		ping_free(ping);
	list_each(conn, &core->connections, struct connection, node)
		connection_free(conn);
	match_queues_free(core);
	port_directories_free(core);
	list_each(client, &core->clients, struct client, node)
		client_free(client);
	list_each(peer, &core->peers, struct peer, node)
		peer_free(peer);
	list_each(sock, &core->sockets, struct peer_socket, node)
		peer_socket_free(sock);
	free(core);
}

void core_configure(struct core *core, const struct settings *settings)
{
	bool prove_again = settings->handshake != core->settings.handshake ||
			   settings->traffic_class != core->settings.traffic_class;
	bool new_budget = settings->heartbeat_budget != core->settings.heartbeat_budget ||
			  settings->heartbeat_interval != core->settings.heartbeat_interval;

	core->settings = *settings;
	list_each(peer, &core->peers, struct peer, node) {
		if (new_budget)
			paths_end_rest(peer);
		list_each(path, &peer->paths, struct path, node)
			if (prove_again)
				path_retest(path);
		pairs_update(peer);
		timer_kick(&peer->review); /* other devices may be preferred now */
	}
}

static void announce_rail(struct core *core, const struct rail *rail, struct fault fault)
{
	io_notice(core, &(struct notice){ .type = fault.reason ? NOTICE_RAIL_DOWN : NOTICE_RAIL_UP,
					  .rail = rail,
					  .fault = fault });
}

static struct fault check(const struct inventory *inventory, const struct rail *rail)
{
	return inventory_check(inventory, &rail->address, rail->device, rail->stamp);
}

/* An address that is merely no longer selected as a rail has not gone down. */
static void announce_changes(struct core *core, const struct inventory *old)
{
	const struct inventory *new = &core->inventory;

	for (unsigned int i = 0; i < old->rails.count; i++) {
		const struct rail *rail = &old->rails.rail[i];
		struct fault fault = check(new, rail);

		if (rail->up && fault.reason && fault.reason != REASON_LIMIT)
			announce_rail(core, rail, fault);
	}
	for (unsigned int i = 0; i < new->rails.count; i++) {
		const struct rail *rail = &new->rails.rail[i];

		if (rail->up && check(old, rail).reason)
			announce_rail(core, rail, FAULT(REASON_NONE));
	}
}

static void tell_of_new_rails(struct core *core)
{
	struct rails *rails = &core->inventory.rails;

	rails->serial++;
	list_each(sock, &core->sockets, struct peer_socket, node)
		if (sock->connected)
			io_peer_send(sock, &(struct peer_message){
						   .type = PEER_RAILS,
						   .rails = rails,
						   .rail_features = PEER_FEATURE_RAIL_DETAILS });
	list_each(peer, &core->peers, struct peer, node)
		peer_rails_changed(peer);
	list_each(conn, &core->connections, struct connection, node)
		connection_handle(conn, EVENT_RAILS_CHANGED, NULL);
}

void core_set_inventory(struct core *core, const struct inventory *inventory)
{
	bool renamed = renames_apply(core, inventory);
	struct inventory old = core->inventory, new = *inventory;

	drains_follow_devices(core, &new);
	rails_select(core, &new);
	new.rails.serial = old.rails.serial;
	core->inventory = new;
	if (!renamed && rails_equal(&old.rails, &new.rails))
		return;
	announce_changes(core, &old);
	tell_of_new_rails(core);
}

int core_restore(struct core *core, int slot, const struct record *record)
{
	struct record current = *record;
	struct client *client;

	if (record->type == RECORD_DRAIN)
		return drain_restore(core, slot, &record->binding);
	client = client_expect(core, &record->owner);
	if (!client)
		return -ENOMEM;
	if (record->type == RECORD_LISTENER)
		return listener_restore(client, slot, record);
	renames_correct_binding(core, &current.binding);
	if (!record->ending.reason)
		rails_require(core, &current.binding);
	return restart_restore(client, slot, &current);
}
