/* Rewrites device names in the core, in messages to and from libraries, and for peers. */
#include "daemon/core/connection/renames.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/connection/handlers.h"
#include "daemon/core/connection/plain.h"
#include "daemon/core/path/choice.h"

/*
 * The name under which a library has used a device. The library of 0.1.0 ignores device ids,
 * and finds a device only by the name that it had when the process first saw it.
 */
struct device_alias {
	struct list node;
	uint32_t device_id;
	char name[DEVICE_NAME_SIZE];
};

static void correct(const struct inventory *inventory, uint32_t device_id, char *name)
{
	const struct port *port = inventory_port_by_id(inventory, device_id);

	if (port)
		text_copy(name, DEVICE_NAME_SIZE, port->device);
}

/* Returns whether it changed. Each name is looked up once, so two devices can swap theirs. */
static bool rewrite(const struct core *core, const struct inventory *scan, char *name)
{
	const struct port *old = inventory_port_by_name(&core->inventory, name);
	const struct port *new = old ? inventory_port_by_id(scan, old->device_id) : NULL;

	if (!new || !strcmp(name, new->device))
		return false;
	text_copy(name, DEVICE_NAME_SIZE, new->device);
	return true;
}

static void rewrite_connection(struct connection *conn, const struct inventory *scan)
{
	rewrite(conn->core, scan, conn->params.device);
	if (rewrite(conn->core, scan, conn->params.preferred))
		exchange_sync(conn);
	if (conn->handshake)
		rewrite(conn->core, scan, conn->handshake->plan.rail.device);
	if (conn->plain)
		rewrite(conn->core, scan, conn->plain->rail.device);
	if (rewrite(conn->core, scan, conn->binding.device) && conn->slot != NO_SLOT)
		connection_save(conn);
}

static bool any_renamed(const struct inventory *old, const struct inventory *scan)
{
	for (unsigned int i = 0; i < old->port_count; i++) {
		const struct port *new = inventory_port_by_id(scan, old->ports[i].device_id);

		if (new &&strcmp(new->device, old->ports[i].device) != 0)
			return true;
	}
	return false;
}

bool renames_apply(struct core *core, const struct inventory *scan)
{
	struct rails *rails = &core->inventory.rails;

	if (!any_renamed(&core->inventory, scan))
		return false;
	for (unsigned int i = 0; i < rails->count; i++)
		rewrite(core, scan, rails->rail[i].device);
	list_each(conn, &core->connections, struct connection, node)
		rewrite_connection(conn, scan);
	list_each(peer, &core->peers, struct peer, node)
		list_each(path, &peer->paths, struct path, node) {
			rewrite(core, scan, path->rail.device);
			if (path->handshake)
				rewrite(core, scan, path->handshake->plan.rail.device);
		}
	return true;
}

/* 0 until the connection has had a generation. */
static uint32_t bound_device_id(const struct binding *binding)
{
	return binding_has_had_qp(binding) ? stamp_device_id(binding->stamp) : 0;
}

void renames_correct_binding(const struct core *core, struct binding *binding)
{
	correct(&core->inventory, bound_device_id(binding), binding->device);
}

static struct device_alias *alias_find(const struct client *client, uint32_t device_id)
{
	list_each(alias, &client->device_aliases, struct device_alias, node)
		if (alias->device_id == device_id)
			return alias;
	return NULL;
}

static void alias_free(struct device_alias *alias)
{
	list_remove(&alias->node);
	free(alias);
}

/* A client has at most one for each device that exists. Without memory it gets the current name. */
static void alias_remember(struct client *client, const struct binding *binding)
{
	const struct inventory *inventory = &client->core->inventory;
	uint32_t device_id = bound_device_id(binding);
	struct device_alias *alias;

	if (alias_find(client, device_id) || !inventory_port_by_id(inventory, device_id))
		return;
	list_each(old, &client->device_aliases, struct device_alias, node)
		if (!inventory_port_by_id(inventory, old->device_id))
			alias_free(old);
	alias = calloc(1, sizeof(*alias));
	if (!alias)
		return;
	alias->device_id = device_id;
	TEXT_COPY(alias->name, binding->device);
	list_init(&alias->node);
	list_append(&client->device_aliases, &alias->node);
}

void renames_forget_client(struct client *client)
{
	list_each(alias, &client->device_aliases, struct device_alias, node)
		alias_free(alias);
}

/* The device that the application's option names, for a connection that has yet to be on it. */
static uint32_t wanted_device_id(const struct client *client, const struct broker_message *message)
{
	if (message->device_id)
		return message->device_id;
	list_each(alias, &client->device_aliases, struct device_alias, node)
		if (!strcmp(alias->name, message->params.device))
			return alias->device_id;
	return 0;
}

/* For a connection whose QP works: the peer's address cannot have left the device. */
static void adopt_peer_device(struct binding *binding, const struct rails *rails)
{
	const struct rail *rail = rails_find(rails, &binding->remote);

	if (rail)
		TEXT_COPY(binding->peer_device, rail->device);
}

void renames_import(struct client *client, struct broker_message *message)
{
	struct core *core = client->core;
	struct binding *binding = &message->binding;
	const struct connection *known = connection_find(core, &message->end);
	const struct peer *peer =
		table_find(&core->peer_table, &binding->boot, sizeof(binding->boot));

	alias_remember(client, binding);
	/* Only the state file knows the last name of a device that has since been removed. */
	if (known && known->client == client && bound_device_id(binding) &&
	    bound_device_id(binding) == bound_device_id(&known->binding))
		TEXT_COPY(binding->device, known->binding.device);
	renames_correct_binding(core, binding);
	if (message->params.device[0] && binding_has_had_qp(binding))
		TEXT_COPY(message->params.device, binding->device);
	else if (message->params.device[0])
		correct(&core->inventory, wanted_device_id(client, message),
			message->params.device);
	if (message->params.preferred[0])
		correct(&core->inventory, message->preferred_id, message->params.preferred);
	if (peer && message->ready)
		adopt_peer_device(binding, &peer->rails);
}

void renames_export(struct client *client, struct broker_message *message)
{
	char *name = message->type == BROKER_PREPARE ? message->device : message->binding.device;
	const struct port *port = inventory_port_by_name(&client->core->inventory, name);
	const struct device_alias *alias;

	if (!port)
		return;
	if (message->type == BROKER_COMMIT)
		alias_remember(client, &message->binding);
	message->device_id = port->device_id;
	alias = alias_find(client, port->device_id);
	if (alias)
		text_copy(name, DEVICE_NAME_SIZE, alias->name);
}

/*
 * The name in `new` of the device that `old` calls `name`: the one device that has its addresses,
 * and no other device's. NULL if there is none, as when an address was moved between devices.
 */
static const char *successor(const struct rails *old, const struct rails *new, const char *name)
{
	const char *found = NULL;

	for (unsigned int i = 0; !found && i < old->count; i++) {
		const struct rail *now = strcmp(old->rail[i].device, name)
						 ? NULL
						 : rails_find(new, &old->rail[i].address);

		found = now ? now->device : NULL;
	}
	for (unsigned int i = 0; found && i < old->count; i++) {
		const struct rail *now = rails_find(new, &old->rail[i].address);

		if (now && !strcmp(old->rail[i].device, name) != !strcmp(now->device, found))
			return NULL;
	}
	return found;
}

static bool any_address_changed_device(const struct rails *old, const struct rails *new)
{
	for (unsigned int i = 0; i < old->count; i++) {
		const struct rail *now = rails_find(new, &old->rail[i].address);

		if (now && strcmp(now->device, old->rail[i].device) != 0)
			return true;
	}
	return false;
}

void renames_follow_peer(struct peer *peer, const struct rails *rails)
{
	if (peer->rails.count && !any_address_changed_device(&peer->rails, rails))
		return;
	list_each(conn, &peer->connections, struct connection, peer_node) {
		const char *name = successor(&peer->rails, rails, conn->binding.peer_device);

		if (name)
			TEXT_COPY(conn->binding.peer_device, name);
		else if (!peer->rails.count && connection_is(conn, HAS_QP))
			adopt_peer_device(&conn->binding, rails);
	}
}

/*
 * The peer's last address can be on a device of another name for two reasons: it was moved, or the
 * device was renamed while the connection was down and this daemon was not running. Only the peer
 * knows which, and refuses the wrong device, so both paths are tried. A commit decides the name.
 */
struct path *renames_review_path(struct connection *conn, struct path *chosen)
{
	const struct binding *binding = &conn->binding;
	const struct rail *local = rails_find(&conn->core->inventory.rails, &binding->local);
	const struct rail *remote = rails_find(&conn->peer->rails, &binding->remote);
	struct path *by_name, *by_address;

	if (!binding_has_had_qp(binding) || binding->peer_moves || !local || !remote ||
	    strcmp(local->device, binding->device) != 0 ||
	    !strcmp(remote->device, binding->peer_device))
		return chosen;
	by_name = choose_path(conn->peer, connection_request(conn));
	by_address = path_get(conn->peer, &binding->local, &binding->remote, true);
	if (!by_name || !by_address || by_address->state != PATH_UP)
		return by_name ? by_name : by_address;
	if (by_name->state != PATH_UP ||
	    (conn->path == by_name && conn->attempt_error.reason == REASON_WRONG_DEVICE))
		return by_address;
	return by_name;
}
