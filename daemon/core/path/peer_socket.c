#include "daemon/core/path/peer_socket.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/core/connection/connection.h"
#include "daemon/core/io.h"
#include "daemon/core/path/path.h"
#include "daemon/core/path/peer.h"
#include "daemon/core/rails.h"
#include "daemon/core/path/reboot.h"
#include "daemon/core/path/peer_lookup.h"

struct fault link_obstacle(const struct link *link)
{
	return link->connected ? FAULT_REMOTE(REASON_DAEMON_SILENT)
			       : FAULT(REASON_HOST_UNREACHABLE);
}

static void on_deadline(void *link)
{
	link_close(link, link_obstacle(link));
}

static struct link *link_new(struct core *core, const struct address *local,
			     const struct address *remote)
{
	struct link *link = core->link_count < LINKS_MAX ? calloc(1, sizeof(*link)) : NULL;

	if (!link)
		return NULL;
	link->core = core;
	if (local)
		link->local = *local;
	link->remote = *remote;
	list_init(&link->node);
	list_init(&link->peer_node);
	list_append(&core->links, &link->node);
	core->link_count++;
	timer_init(&link->deadline, &core->timers, on_deadline, link);
	return link;
}

struct link *link_dialled_to(const struct core *core, const struct address *remote)
{
	return table_find(&core->link_table, remote, sizeof(*remote));
}

/* Without memory for this, a search dials a link of its own. */
void link_remember(struct link *link)
{
	if (link->dialled && !link_dialled_to(link->core, &link->remote))
		table_add(&link->core->link_table, &link->entry, link, &link->remote,
			  sizeof(link->remote));
}

static void forget(struct link *link)
{
	if (!link->entry.owner)
		return;
	table_remove(&link->core->link_table, &link->entry);
	list_each(other, &link->peer->links, struct link, peer_node)
		if (other != link)
			link_remember(other);
}

void link_free(struct link *link)
{
	forget(link);
	if (link->path)
		link->path->link = NULL;
	if (link->search)
		link->search->link = NULL;
	if (link->expected && link->expected->contact == link)
		link->expected->contact = NULL;
	if (link->io)
		io_link_close(link);
	timer_stop(&link->deadline);
	list_remove(&link->node);
	list_remove(&link->peer_node);
	link->core->link_count--;
	free(link);
}

void link_close(struct link *link, struct fault fault)
{
	struct search *search = link->search;
	struct path *path = link->path;

	if (link->peer)
		link->peer->resync = true;
	else if (link->expected)
		reboot_note_failed_dial(link->expected, &fault);
	link_free(link);
	if (path)
		path_link_lost(path, fault);
	if (search)
		search_link_lost(search, fault);
}

static void refuse(struct link *link, enum reason reason)
{
	io_link_send(link, &(struct link_message){ .type = LINK_BYE, .fault = FAULT(reason) });
	link_close(link, FAULT(reason));
}

int link_dial(struct core *core, const struct address *local, const struct address *remote,
	      usec_t timeout, struct link **out)
{
	struct link *link = link_new(core, local, remote);
	int error;

	if (!link)
		return -ENOBUFS;
	link->dialled = true;
	error = io_link_dial(link);
	if (error) {
		link_free(link);
		return error;
	}
	timer_start(&link->deadline, timeout);
	*out = link;
	return 0;
}

struct fault link_dial_fault(int error)
{
	bool routing = error == -ENETUNREACH || error == -EHOSTUNREACH || error == -EADDRNOTAVAIL ||
		       error == -EAFNOSUPPORT || error == -EINVAL;

	return FAULT_CODE(routing ? REASON_HOST_UNREACHABLE : REASON_SYSTEM, -error);
}

void link_connected(struct link *link, const struct address *local)
{
	struct core *core = link->core;
	struct link_message hello = {
		.type = LINK_HELLO,
		.version_min = LINK_VERSION_MIN,
		.version_max = LINK_VERSION_MAX,
		.features = LINK_FEATURES,
		.boot = core->boot,
		.instance = core->instance,
		.machine = core->machine,
		.rails = &core->inventory.rails,
	};

	link->local = *local;
	link->connected = true;
	timer_start(&link->deadline, HELLO_TIMEOUT);
	TEXT_COPY(hello.node, core->node);
	io_link_send(link, &hello);
}

struct link *link_accept(struct core *core, void *io, const struct address *local,
			 const struct address *remote)
{
	struct link *link = link_new(core, local, remote);

	if (link)
		link->io = io;
	return link;
}

void link_greet(struct link *link, uint16_t remote_port)
{
	if (inventory_admits(&link->core->inventory, &link->core->settings, &link->local,
			     &link->remote, remote_port))
		link_connected(link, &link->local);
	else
		refuse(link, REASON_NOT_ALLOWED);
}

void link_lost(struct link *link, int error)
{
	if (error == ECONNREFUSED && !link->connected)
		link_close(link, FAULT_REMOTE(REASON_NO_DAEMON));
	else if (!link->connected || error == ETIMEDOUT || error == EHOSTUNREACH)
		link_close(link, FAULT_CODE(REASON_HOST_UNREACHABLE, error));
	else if (error == EMSGSIZE)
		refuse(link, REASON_PROTOCOL);
	else
		link_close(link, FAULT_CODE(REASON_LINK_LOST, error));
}

static void on_hello(struct link *link, const struct link_message *hello)
{
	struct peer *peer;

	if (hello->version_min > LINK_VERSION_MAX || hello->version_max < LINK_VERSION_MIN) {
		refuse(link, REASON_INCOMPATIBLE);
		return;
	}
	reboot_check_hello(link->core, &link->remote, hello);
	if (link->expected && !id_equal(&link->expected->boot, &hello->boot)) {
		link_close(link, FAULT(REASON_WRONG_HOST));
		return;
	}
	/* This link was dialled only to deliver our hello. */
	if (link->expected && link->expected->contact == link && link->expected->rename_dials) {
		link->expected->rename_dials = 0;
		if (peer_is_linked(link->expected)) {
			link_free(link);
			return;
		}
	}
	peer = peer_get(link->core, &hello->boot);
	if (!peer) {
		refuse(link, REASON_LIMIT);
		return;
	}
	timer_stop(&link->deadline);
	link->features = hello->features;
	peer_add_link(peer, link, hello);
	if (link->path)
		timer_kick(&link->path->step);
	if (link->search)
		timer_kick(&link->search->step);
}

void link_receive(struct link *link, const void *bytes, size_t size)
{
	struct link_message message;
	struct rails rails;
	bool valid = link_decode(&message, &rails, bytes, size) >= 0;

	if (valid && message.type == LINK_BYE)
		link_close(link, message.fault.reason ? fault_mirror(message.fault)
						      : FAULT(REASON_LINK_LOST));
	else if (!valid || (message.type == LINK_HELLO) != !link->peer)
		refuse(link, REASON_PROTOCOL);
	else if (message.type == LINK_HELLO)
		on_hello(link, &message);
	else if (message.type == LINK_RAILS)
		peer_set_rails(link->peer, &rails);
	else if (id_is_set(&message.end.id))
		connections_receive(link, &message);
	else
		path_receive(link, &message);
}
