/* Opens a peer socket, checks the other daemon's hello, and passes its messages on. */
#include "daemon/core/path/peer_socket.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/path/channel.h"
#include "daemon/core/path/path.h"
#include "daemon/core/path/peer_claim.h"
#include "daemon/core/path/peer_lookup.h"

struct fault peer_socket_obstacle(const struct peer_socket *sock)
{
	if (sock->claim)
		return FAULT_REFUSAL(REFUSAL_BOOT_ID);
	return sock->connected ? FAULT_REMOTE(REASON_DAEMON_SILENT)
			       : FAULT(REASON_HOST_UNREACHABLE);
}

static void on_deadline(void *owner)
{
	struct peer_socket *sock = owner;

	if (sock->claim)
		peer_claim_review(sock);
	else
		peer_socket_close(sock, peer_socket_obstacle(sock));
}

/* Housekeeping keeps a standby's last_used recent. */
static bool is_unused(const struct peer_socket *sock)
{
	const struct path *path = sock->path;

	if (!sock->dialled || sock->peer_lookup)
		return false;
	if (path)
		return !path->pings && list_empty(&path->connections) &&
		       system_now() - path->last_used > 2 * HOUSEKEEPING_INTERVAL;
	return sock->claim ||
	       (sock->peer && !sock->peer->pings && list_empty(&sock->peer->connections));
}

/* What one user's pings and closed connections have left open must not keep others out. */
static void close_oldest_unused(struct core *core)
{
	list_each(sock, &core->sockets, struct peer_socket, node) {
		if (!is_unused(sock))
			continue;
		if (sock->path)
			path_retire(sock->path);
		else
			peer_socket_free(sock);
		return;
	}
}

static struct peer_socket *peer_socket_new(struct core *core, const struct address *local,
					   const struct address *remote)
{
	struct peer_socket *sock;

	if (core->socket_count >= PEER_SOCKETS_MAX)
		close_oldest_unused(core);
	sock = core->socket_count < PEER_SOCKETS_MAX ? calloc(1, sizeof(*sock)) : NULL;
	if (!sock)
		return NULL;
	sock->core = core;
	if (local)
		sock->local = *local;
	sock->remote = *remote;
	list_init(&sock->node);
	list_init(&sock->peer_node);
	list_append(&core->sockets, &sock->node);
	core->socket_count++;
	timer_init(&sock->deadline, &core->timers, on_deadline, sock);
	return sock;
}

struct peer_socket *peer_socket_dialled_to(const struct core *core, const struct address *remote)
{
	return table_find(&core->socket_table, remote, sizeof(*remote));
}

/* Without memory for this, a lookup dials a socket of its own. */
void peer_socket_remember(struct peer_socket *sock)
{
	if (sock->dialled && !peer_socket_dialled_to(sock->core, &sock->remote))
		table_add(&sock->core->socket_table, &sock->entry, sock, &sock->remote,
			  sizeof(sock->remote));
}

static void forget(struct peer_socket *sock)
{
	if (!sock->entry.owner)
		return;
	table_remove(&sock->core->socket_table, &sock->entry);
	list_each(other, &sock->peer->sockets, struct peer_socket, peer_node)
		if (other != sock)
			peer_socket_remember(other);
}

void peer_socket_send(struct peer_socket *sock, const struct peer_message *message)
{
	if (sock->channel)
		channel_send(sock, message);
	else
		io_peer_send(sock, message);
}

static void release(struct peer_socket *sock, struct fault fault)
{
	if (sock->channel) {
		channel_free(sock, fault);
		return;
	}
	forget(sock);
	if (sock->path)
		sock->path->sock = NULL;
	if (sock->peer_lookup)
		sock->peer_lookup->sock = NULL;
	if (sock->expected && sock->expected->contact == sock)
		sock->expected->contact = NULL;
	if (sock->io)
		io_peer_close(sock);
	timer_stop(&sock->deadline);
	list_remove(&sock->node);
	list_remove(&sock->peer_node);
	sock->core->socket_count--;
	if (sock->peer && !peer_is_connected(sock->peer))
		channels_lose_carriers(sock->peer, fault);
	free(sock->claim);
	free(sock);
}

void peer_socket_free(struct peer_socket *sock)
{
	release(sock, FAULT(REASON_LINK_LOST));
}

void peer_socket_close(struct peer_socket *sock, struct fault fault)
{
	struct peer_lookup *peer_lookup = sock->peer_lookup;
	struct path *path = sock->path;
	bool host_answered =
		fault.reason == REASON_NO_DAEMON || fault.reason == REASON_DAEMON_SILENT;

	if (host_answered && sock->expected && sock->expected->contact == sock)
		peer_claims_postpone(sock->expected);
	if (sock->peer)
		sock->peer->resync |= !sock->channel || sock->carried_connections;
	else if (sock->expected && host_answered)
		sock->expected->reboot_suspected =
			false; /* it may be the peer, without its daemon */
	release(sock, fault);
	if (path)
		path_socket_lost(path, fault);
	if (peer_lookup)
		peer_lookup_socket_lost(peer_lookup, fault);
}

void peer_socket_refuse(struct peer_socket *sock, struct fault fault)
{
	struct peer_message bye = { .type = PEER_BYE, .fault = fault };

	/* Every release takes the bare reason for this refusal. */
	if (fault.reason == REASON_NOT_ALLOWED && fault.code == REFUSAL_ADDRESS)
		bye.fault.code = 0;
	if (sock->connected || !sock->dialled)
		peer_socket_send(sock, &bye);
	peer_socket_close(sock, fault);
}

void peer_socket_retire(struct peer_socket *sock)
{
	io_peer_send(sock,
		     &(struct peer_message){ .type = PEER_BYE, .fault = FAULT(REASON_CLOSED) });
	peer_socket_free(sock);
}

static void refuse(struct peer_socket *sock, enum reason reason)
{
	peer_socket_refuse(sock, FAULT(reason));
}

static bool is_own_address(const struct core *core, const struct address *address)
{
	for (unsigned int i = 0; i < core->inventory.subnet_count; i++)
		if (address_equal(&core->inventory.subnets[i].address, address))
			return true;
	return address_is_loopback(address);
}

bool peer_socket_is_local(const struct peer_socket *sock)
{
	return address_equal(&sock->local, &sock->remote) ||
	       is_own_address(sock->core, &sock->remote);
}

bool peer_socket_may_dial(const struct core *core, const struct address *remote)
{
	const struct address any = { { 0 } };

	return !core->settings.allowed_count ||
	       inventory_admits(&core->inventory, &core->settings, &any, remote, 0) ||
	       is_own_address(core, remote);
}

bool peer_socket_admits_origin(const struct peer_socket *sock, const struct address *origin)
{
	const struct core *core = sock->core;

	return inventory_admits(&core->inventory, &core->settings, &sock->local, origin, 0) ||
	       is_own_address(core, origin);
}

bool peer_socket_is_allowed(const struct peer_socket *sock)
{
	const struct core *core = sock->core;

	return sock->dialled ? peer_socket_may_dial(core, &sock->remote)
			     : inventory_admits(&core->inventory, &core->settings, &sock->local,
						&sock->remote, 0);
}

static struct peer_socket *first_not_allowed(const struct core *core)
{
	list_each(sock, &core->sockets, struct peer_socket, node)
		if (!peer_socket_is_allowed(sock))
			return sock;
	return NULL;
}

void peer_sockets_apply_allow(struct core *core)
{
	struct peer_socket *sock;

	/* Closing one socket can close others, so each search starts afresh. */
	while ((sock = first_not_allowed(core)))
		peer_socket_refuse(sock, FAULT_REFUSAL(REFUSAL_ADDRESS));
	list_each(peer, &core->peers, struct peer, node)
		list_each(path, &peer->paths, struct path, node)
			if (path->sock && !peer_socket_is_allowed(path->sock))
				peer_socket_refuse(path->sock, FAULT_REFUSAL(REFUSAL_ADDRESS));
}

/* Frees the socket on failure. It may be NULL. */
static int dial(struct peer_socket *sock, usec_t timeout, struct peer_socket **out)
{
	int error;

	if (!sock)
		return -ENOBUFS;
	sock->dialled = true;
	error = peer_socket_may_dial(sock->core, &sock->remote) ? io_peer_dial(sock)
								: DIAL_NOT_ALLOWED;
	if (error) {
		peer_socket_free(sock);
		return error;
	}
	timer_start(&sock->deadline, timeout);
	*out = sock;
	return 0;
}

int peer_socket_dial(struct core *core, const struct address *local, const struct address *remote,
		     usec_t timeout, struct peer_socket **out)
{
	return dial(peer_socket_new(core, local, remote), timeout, out);
}

int peer_socket_dial_for(struct peer_lookup *lookup, const struct address *remote)
{
	struct peer_socket *sock = peer_socket_new(lookup->core, NULL, remote);

	if (sock)
		sock->peer_lookup = lookup;
	return dial(sock, lookup->core->settings.dial_timeout, &lookup->sock);
}

/* Its replies follow its main route, so they can arrive where a bound socket would not see them. */
static bool lacks_rail_listeners(const struct peer *peer)
{
	return peer_is_connected(peer) &&
	       !(owner_of(peer->sockets.next, struct peer_socket, peer_node)->features &
		 PEER_FEATURE_RAIL_LISTENERS);
}

const struct rail *peer_socket_rail_to_bind(const struct peer_socket *sock)
{
	const struct rail *rail = rails_find(&sock->core->inventory.rails, &sock->local);

	list_each(peer, &sock->core->peers, struct peer, node)
		if (rail && lacks_rail_listeners(peer) && rails_find(&peer->rails, &sock->remote))
			return NULL;
	return rail;
}

struct fault peer_socket_dial_fault(int error)
{
	bool routing = error == -ENETUNREACH || error == -EHOSTUNREACH || error == -EADDRNOTAVAIL ||
		       error == -EAFNOSUPPORT || error == -EINVAL;

	if (error == DIAL_NOT_ALLOWED)
		return FAULT_REFUSAL(REFUSAL_ADDRESS);
	return FAULT_CODE(routing ? REASON_HOST_UNREACHABLE : REASON_SYSTEM, -error);
}

void peer_socket_connected(struct peer_socket *sock, const struct address *local)
{
	struct core *core = sock->core;
	struct peer_message hello = {
		.type = PEER_HELLO,
		.version_min = PEER_VERSION_MIN,
		.version_max = PEER_VERSION_MAX,
		.features = PEER_FEATURES,
		.boot = core->boot,
		.instance = core->instance,
		.machine = core->machine,
		.rails = &core->inventory.rails,
	};

	if (core->lacks_rail_listeners)
		hello.features &= ~(uint64_t)PEER_FEATURE_RAIL_LISTENERS;
	if (core->peer_count >= core->settings.share_tcp_from)
		hello.features |= PEER_FEATURE_WANTS_CHANNELS;
	sock->local = *local;
	sock->connected = true;
	sock->hello_serial = ++core->last_socket_serial;
	timer_start(&sock->deadline, HELLO_TIMEOUT);
	TEXT_COPY(hello.node, core->node);
	io_peer_send(sock, &hello);
}

struct peer_socket *peer_socket_accept(struct core *core, void *io, const struct address *local,
				       const struct address *remote)
{
	struct peer_socket *sock = peer_socket_new(core, local, remote);

	if (sock)
		sock->io = io;
	return sock;
}

bool peer_socket_greet(struct peer_socket *sock, uint16_t remote_port)
{
	bool admitted = inventory_admits(&sock->core->inventory, &sock->core->settings,
					 &sock->local, &sock->remote, remote_port);

	if (admitted)
		peer_socket_connected(sock, &sock->local);
	else
		peer_socket_refuse(sock, FAULT_REFUSAL(REFUSAL_ADDRESS));
	return admitted;
}

void peer_socket_lost(struct peer_socket *sock, int error)
{
	if (error == ECONNREFUSED && !sock->connected)
		peer_socket_close(sock, FAULT_REMOTE(REASON_NO_DAEMON));
	else if (!sock->connected || error == ETIMEDOUT || error == EHOSTUNREACH)
		peer_socket_close(sock, FAULT_CODE(REASON_HOST_UNREACHABLE, error));
	else if (error == EMSGSIZE)
		refuse(sock, REASON_PROTOCOL);
	else
		peer_socket_close(sock, FAULT_CODE(REASON_LINK_LOST, error));
}

/*
 * TCP can deliver a dead daemon's hello after its successor's, and that must not count as another
 * restart. Instances have no order, but their sockets do. If this is ever wrong, the live daemon
 * loses one socket, and its next is accepted.
 */
static bool is_from_earlier_daemon(const struct peer *peer, const struct peer_socket *sock,
				   const struct peer_message *hello)
{
	return !id_equal(&peer->instance, &hello->instance) &&
	       sock->hello_serial < peer->instance_serial;
}

bool peer_socket_join(struct peer_socket *sock, const struct peer_message *hello)
{
	struct peer *peer = peer_get(sock->core, &hello->boot);

	if (!peer) {
		refuse(sock, REASON_LIMIT);
		return false;
	}
	if (is_from_earlier_daemon(peer, sock, hello)) {
		peer_socket_close(sock, FAULT(REASON_LINK_LOST));
		return false;
	}
	timer_stop(&sock->deadline);
	sock->features = hello->features;
	peer_add_socket(peer, sock, hello);
	if (sock->path)
		timer_kick(&sock->path->step);
	if (sock->peer_lookup)
		timer_kick(&sock->peer_lookup->step);
	return true;
}

static void on_hello(struct peer_socket *sock, const struct peer_message *hello)
{
	if (hello->version_min > PEER_VERSION_MAX || hello->version_max < PEER_VERSION_MIN) {
		refuse(sock, REASON_INCOMPATIBLE);
		return;
	}
	sock->core->upcalls->peer_hello(sock->core, &sock->remote, hello);
	if (sock->expected && !id_equal(&sock->expected->boot, &hello->boot)) {
		peer_socket_close(sock, FAULT(REASON_WRONG_HOST));
		return;
	}
	/* This socket was dialled only to deliver our hello. */
	if (sock->expected && sock->expected->contact == sock && sock->expected->rename_dials) {
		sock->expected->rename_dials = 0;
		if (peer_is_connected(sock->expected)) {
			peer_socket_free(sock);
			return;
		}
	}
	if (peer_claim_is_proven(sock, hello))
		peer_socket_join(sock, hello);
	else if (peer_claim_hold(sock, hello))
		peer_socket_close(sock, FAULT_NO_MEMORY);
}

static bool is_spare(const struct peer_socket *sock)
{
	return sock->peer && !sock->channel && !sock->path && !sock->peer_lookup &&
	       sock->peer->sockets.next != sock->peer->sockets.prev;
}

static void on_bye(struct peer_socket *sock, const struct peer_message *bye)
{
	if (bye->fault.reason == REASON_CLOSED && is_spare(sock))
		peer_socket_free(sock);
	else
		peer_socket_close(sock, bye->fault.reason ? fault_mirror(bye->fault)
							  : FAULT(REASON_LINK_LOST));
}

void peer_socket_dispatch(struct peer_socket *sock, const struct peer_message *message)
{
	if (message->type == PEER_BYE)
		on_bye(sock, message);
	else if (id_is_set(&message->end.id))
		sock->core->upcalls->peer_message(sock, message);
	else
		path_receive(sock, message);
}

void peer_socket_receive(struct peer_socket *sock, const void *bytes, size_t size)
{
	struct peer_message message;
	struct rails rails;
	bool valid = peer_message_decode(&message, &rails, bytes, size) >= 0;

	if (sock->claim && !peer_claim_review(sock))
		return;
	if (valid && message.type == PEER_BYE && !message.channel.id)
		on_bye(sock, &message);
	else if (!valid || (message.type == PEER_HELLO) == (sock->peer || sock->claim))
		refuse(sock, REASON_PROTOCOL);
	else if (message.type == PEER_HELLO)
		on_hello(sock, &message);
	else if (sock->claim)
		peer_claim_ignore(sock, &message);
	else if (message.type == PEER_RAILS)
		peer_set_rails(sock->peer, &rails);
	else if (message.type == PEER_CHANNELS_LOST)
		channels_close_older(sock);
	else if (message.channel.id)
		channel_receive(sock, &message);
	else
		peer_socket_dispatch(sock, &message);
}
