/* A peer's sockets and rails, and the periodic work that keeps its paths and frees it. */
#include "daemon/core/path/peer.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/path/carriers.h"
#include "daemon/core/path/channel.h"
#include "daemon/core/path/choice.h"
#include "daemon/core/path/watch.h"
#include "lib/base/system.h"

bool peer_is_connected(const struct peer *peer)
{
	return !list_empty(&peer->sockets);
}

bool peer_is_self(const struct peer *peer)
{
	return id_equal(&peer->boot, &peer->core->boot);
}

bool peer_has_name(const struct peer *peer, const char *host)
{
	size_t length = strcspn(host, "."), own_length = strcspn(peer->name, ".");
	struct address address;

	return length && length == own_length && !strncasecmp(host, peer->name, length) &&
	       !address_parse(&address, host);
}

bool peer_has_feature(const struct peer *peer, uint64_t feature)
{
	const struct peer_socket *sock = list_first(&peer->sockets, struct peer_socket, peer_node);

	return sock && (sock->features & feature);
}

static bool is_proven(const struct path *path)
{
	return path && path->sock && path->state == PATH_UP;
}

void peer_send(struct peer *peer, const struct path *preferred, const struct peer_message *message)
{
	if (is_proven(preferred)) {
		peer_socket_send(preferred->sock, message);
		return;
	}
	list_each(sock, &peer->sockets, struct peer_socket, peer_node)
		if (is_proven(sock->path)) {
			peer_socket_send(sock, message);
			return;
		}
	/* TCP takes seconds to notice a dead cable. Without a heartbeat to go by, try them all. */
	list_each(sock, &peer->sockets, struct peer_socket, peer_node)
		peer_socket_send(sock, message);
}

static bool is_between(const struct peer_socket *sock, const struct address *local,
		       const struct address *remote)
{
	return address_equal(&sock->local, local) && address_equal(&sock->remote, remote);
}

void peer_send_between(struct peer *peer, const struct address *local, const struct address *remote,
		       const struct peer_message *message)
{
	list_each(sock, &peer->sockets, struct peer_socket, peer_node)
		if (is_between(sock, local, remote))
			peer_socket_send(sock, message);
	list_each(path, &peer->paths, struct path, node)
		if (path_has_channel(path) && is_between(path->sock, local, remote))
			peer_socket_send(path->sock, message);
}

const struct address *peer_address(const struct peer *peer, unsigned int index)
{
	if (address_is_set(&peer->named) && !index--)
		return &peer->named;
	if (address_is_set(&peer->heard) && !index--)
		return &peer->heard;
	return index < peer->rails.count ? &peer->rails.rail[index].address : NULL;
}

/* An acceptor dials too: a dialler that has rebooted has nothing to dial for. */
static void dial_contact(struct peer *peer)
{
	const struct address *address = peer_address(peer, peer->contact_turn++);
	struct peer_socket *sock;

	peer->dials_since_suspected++;
	if (peer->rename_dials > 0 && peer_is_connected(peer))
		peer->rename_dials--;
	if (!address) {
		address = peer_address(peer, 0);
		peer->contact_turn = 1;
	}
	if (!address ||
	    peer_socket_dial(peer->core, NULL, address, peer->core->settings.dial_timeout, &sock))
		return;
	sock->expected = peer;
	peer->contact = sock;
}

static usec_t linger(const struct path *path)
{
	return path_is_drained(path) ? 2 * HOUSEKEEPING_INTERVAL : IDLE_LINGER;
}

/* Choosing is most of an idle peer's cost, so it is done as seldom as a resting path beats. */
static const struct path *standby_of(struct peer *peer)
{
	if (!peer->standby || system_now() >= peer->standby_until) {
		peer->standby = choose_standby(peer);
		peer->standby_until =
			system_now() + MIN(paths_rest_interval(peer->core), STANDBY_CHOICE_LIFE);
	}
	return peer->standby;
}

static bool is_unwanted(const struct path *path)
{
	if (!path->dialled)
		return !path->sock;
	return path->peer->rebooted ||
	       (!path->watched && system_now() - path->last_used > linger(path));
}

static void drop_idle_paths(struct peer *peer)
{
	const struct path *standby = standby_of(peer);
	usec_t now = system_now();

	list_each(path, &peer->paths, struct path, node) {
		if (path == standby || path->pings || !list_empty(&path->connections)) {
			path->last_used = now;
		} else if (is_unwanted(path)) {
			path_retire(path);
			timer_kick(&peer->review);
		}
	}
}

static void on_moves(void *owner)
{
	struct peer *peer = owner;

	peer->core->upcalls->peer_news(peer, NEWS_TIME_TO_MOVE);
}

static void on_housekeeping(void *owner)
{
	struct peer *peer = owner;
	bool used = peer->pings || !list_empty(&peer->connections);
	usec_t past_tick = paths_rest_interval(peer->core) ? system_now() % HOUSEKEEPING_TICK : 0;

	timer_start(&peer->housekeeping, HOUSEKEEPING_INTERVAL - past_tick);
	list_each(path, &peer->paths, struct path, node)
		path_review_loss(path);
	on_moves(peer);
	drop_idle_paths(peer);
	carriers_review(peer);
	if (used) {
		peer->last_used = system_now();
		if ((!peer_is_connected(peer) || peer->rename_dials) && !peer->contact &&
		    !peer->rebooted)
			dial_contact(peer);
	} else if (!peer->watchers && system_now() - peer->last_used > IDLE_LINGER &&
		   !channels_any_dialled(peer)) {
		list_each(sock, &peer->sockets, struct peer_socket, peer_node)
			if (sock->dialled && !sock->path && !sock->peer_lookup)
				peer_socket_free(sock);
	}

	if (peer->is_out_of_contact == peer_is_connected(peer)) {
		peer->is_out_of_contact = !peer_is_connected(peer);
		peer->core->upcalls->peer_news(peer, NEWS_CONTACT_CHANGED);
	}
	if (peer->resync && peer_is_connected(peer)) {
		peer->resync = false;
		paths_doubt_idleness(peer);
		peer->core->upcalls->peer_news(peer, NEWS_MESSAGES_LOST);
	}
	if (!used && !peer->watchers && !peer_is_connected(peer) && list_empty(&peer->paths))
		peer_free(peer);
}

/* Something changed that may give waiting connections a better path. */
static void on_review(void *owner)
{
	struct peer *peer = owner;

	peer->standby_until = 0;
	watch_choose_paths(peer);
	peer->core->upcalls->peer_news(peer, NEWS_PATHS_CHANGED);
}

static void on_channels_review(void *peer)
{
	channels_close_cut(peer);
	carriers_review(peer);
}

struct peer *peer_get(struct core *core, const struct id *boot)
{
	struct peer *peer = table_find(&core->peer_table, boot, sizeof(*boot));

	if (peer || core->peer_count >= PEERS_MAX)
		return peer;
	peer = calloc(1, sizeof(*peer));
	if (!peer)
		return NULL;
	peer->boot = *boot;
	if (table_add(&core->peer_table, &peer->entry, peer, &peer->boot, sizeof(peer->boot))) {
		free(peer);
		return NULL;
	}
	peer->core = core;
	peer->resync = true;
	peer->last_used = system_now();
	list_init(&peer->node);
	list_init(&peer->sockets);
	list_init(&peer->paths);
	list_init(&peer->connections);
	peer->usage.peer = peer;
	list_init(&peer->usage.limits);
	list_init(&peer->displaced);
	list_init(&peer->moving);
	list_append(&core->peers, &peer->node);
	core->peer_count++;
	timer_init(&peer->housekeeping, &core->timers, on_housekeeping, peer);
	timer_init(&peer->review, &core->timers, on_review, peer);
	timer_init(&peer->moves, &core->timers, on_moves, peer);
	timer_init(&peer->channels.review, &core->timers, on_channels_review, peer);
	channels_begin(peer);
	timer_kick(&peer->housekeeping);
	return peer;
}

struct peer *peer_restore(struct core *core, const struct binding *binding)
{
	struct peer *peer = id_is_set(&binding->boot) ? peer_get(core, &binding->boot) : NULL;

	if (!peer)
		return NULL;
	if (!peer->name[0])
		TEXT_COPY(peer->name, binding->node);
	if (!address_is_set(&peer->named))
		peer->named = binding->named;
	if (!address_is_set(&peer->heard))
		peer->heard = binding->remote;
	return peer;
}

void peer_free(struct peer *peer)
{
	list_each(sock, &peer->sockets, struct peer_socket, peer_node)
		peer_socket_free(sock);
	list_each(path, &peer->paths, struct path, node)
		path_free(path);
	if (peer->contact)
		peer_socket_free(peer->contact);
	timer_stop(&peer->housekeeping);
	timer_stop(&peer->review);
	timer_stop(&peer->moves);
	timer_stop(&peer->channels.review);
	table_remove(&peer->core->peer_table, &peer->entry);
	list_remove(&peer->node);
	peer->core->peer_count--;
	free(peer);
}

void peer_rails_changed(struct peer *peer)
{
	pairs_update(peer);
	list_each(path, &peer->paths, struct path, node)
		timer_kick(&path->step);
	peer->core->upcalls->peer_news(peer, NEWS_RAILS_CHANGED);
	timer_kick(&peer->review);
}

void peer_set_rails(struct peer *peer, const struct rails *rails)
{
	if (rails->serial <= peer->rails.serial)
		return;
	peer->core->upcalls->peer_rails(peer, rails);
	peer->rails = *rails;
	peer_rails_changed(peer);
}

void peer_add_socket(struct peer *peer, struct peer_socket *sock, const struct peer_message *hello)
{
	TEXT_COPY(peer->name, hello->node);
	peer->machine = hello->machine;
	if (!id_equal(&peer->instance, &hello->instance)) {
		bool restarted = id_is_set(&peer->instance);

		list_each(old, &peer->sockets, struct peer_socket, peer_node)
			peer_socket_close(old, FAULT(REASON_LINK_LOST));
		channels_forget_daemon(peer);
		/* The old daemon's probe QPs died with it, which explains any silence. */
		list_each(path, &peer->paths, struct path, node)
			if (restarted)
				path->silence = FAULT(REASON_NONE);
		peer->instance = hello->instance;
		peer->instance_serial = sock->hello_serial;
		peer->core->upcalls->peer_rails(peer, hello->rails);
		peer->rails = *hello->rails;
		peer_rails_changed(peer);
		if (restarted)
			io_notice(peer->core,
				  &(struct notice){ .type = NOTICE_PEER_RESTARTED, .peer = peer });
	}
	peer_set_rails(peer, hello->rails);
	if (peer->contact == sock)
		peer->contact = NULL;
	peer->heard = sock->remote;
	peer->rebooted = peer->reboot_suspected = false;
	channels_close_cut(peer);
	sock->peer = peer;
	sock->serial = ++peer->core->last_socket_serial;
	sock->joined = system_now();
	if (!peer_is_connected(peer))
		watch_peer_connected(peer);
	list_append(&peer->sockets, &sock->peer_node);
	peer_socket_remember(sock);
	channels_report_loss(sock);
	if (peer->resync)
		timer_kick(&peer->housekeeping);
}

/* Only a hello carries the name, and a peer without our machine id needs it after we reboot. */
void peers_set_own_name(struct core *core, const char *name)
{
	char printable[NODE_NAME_SIZE];

	TEXT_COPY(printable, name);
	text_make_printable(printable);
	if (!strcmp(printable, core->node))
		return;
	TEXT_COPY(core->node, printable);
	list_each(peer, &core->peers, struct peer, node) {
		if (peer->contact) /* it may have sent the old name */
			peer_socket_free(peer->contact);
		peer->rename_dials = RENAME_DIALS_MAX;
	}
}
