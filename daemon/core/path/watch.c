/* Keeps the list of watched hosts, and the peer that each leads to. See watch.h. */
#include "daemon/core/path/watch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/common/io.h"
#include "daemon/core/path/choice.h"
#include "daemon/core/path/pairs.h"

#define WATCH_UID UINT32_MAX

static void set_peer(struct watched_host *host, struct peer *peer)
{
	if (host->peer) {
		host->peer->watchers--;
		timer_kick(&host->peer->review);
	}
	host->peer = peer;
	if (peer) {
		peer->watchers++;
		watch_choose_paths(peer);
	}
}

static void enter(struct watched_host *host, enum watch_state state)
{
	enum watch_state old = host->state;

	host->state = state;
	if ((old == WATCH_DOWN) != (state == WATCH_DOWN))
		io_notice(host->watch->core,
			  &(struct notice){ .type = state == WATCH_DOWN ? NOTICE_WATCH_DOWN
									: NOTICE_WATCH_UP,
					    .host = host->name,
					    .fault = host->fault });
}

static void become_self(struct watched_host *host)
{
	set_peer(host, NULL);
	host->fault = FAULT(REASON_NONE);
	enter(host, WATCH_SELF);
}

static void request_lookup(struct watched_host *host)
{
	struct watch *watch = host->watch;

	if (!list_empty(&host->queue_node))
		return;
	list_append(&watch->due, &host->queue_node);
	if (!timer_running(&watch->pace))
		timer_start(&watch->pace, WATCH_LOOKUP_SPACING);
}

static bool is_connected(const struct watched_host *host)
{
	return host->peer && peer_is_connected(host->peer);
}

static void review(struct watched_host *host)
{
	usec_t now = system_now();

	if (host->state == WATCH_SELF)
		return;
	if (host->peer && host->peer->rebooted) {
		set_peer(host, NULL);
		host->next_lookup = 0;
	}
	if (is_connected(host)) {
		host->lookups = host->next_lookup = 0;
		host->fault = host->peer->watched_pairs ? FAULT(REASON_NONE)
							: choice_obstacle(host->peer);
	} else if (now >= host->next_lookup) {
		request_lookup(host);
	}
	if (is_connected(host) && !host->fault.reason) {
		host->last_good = now;
		enter(host, WATCH_UP);
	} else if (host->fault.reason && now - host->last_good >= WATCH_GRACE) {
		enter(host, WATCH_DOWN);
	}
}

static void on_found(struct waiter *waiter, struct peer_socket *sock)
{
	struct watched_host *host = owner_of(waiter, struct watched_host, waiter);

	list_remove(&host->queue_node);
	if (peer_is_self(sock->peer)) {
		become_self(host);
		return;
	}
	/* A diagnosis needs an address that does not depend on the rails. */
	if (!address_is_set(&sock->peer->named))
		sock->peer->named = sock->remote;
	pairs_note_name(sock->peer, host->name, &sock->remote);
	set_peer(host, sock->peer);
	if (host->state == WATCH_SELF)
		enter(host, WATCH_CONNECTING);
}

static void on_missed(struct waiter *waiter, struct fault fault)
{
	struct watched_host *host = owner_of(waiter, struct watched_host, waiter);

	list_remove(&host->queue_node);
	if (!is_connected(host) && host->state != WATCH_SELF)
		host->fault = fault;
}

static void start_lookup(struct watched_host *host)
{
	struct watch *watch = host->watch;

	/* This host's own name need not resolve. */
	if (!strcasecmp(host->name, watch->core->node)) {
		list_remove(&host->queue_node);
		become_self(host);
		return;
	}
	list_append(&watch->searching, &host->queue_node);
	/* Set at the start, because the host may say hello while this lookup is failing. */
	host->next_lookup = system_now() + backoff(WATCH_LOOKUP_BACKOFF_FIRST,
						   WATCH_LOOKUP_BACKOFF_MAX, host->lookups++);
	host->waiter = (struct waiter){ .found = on_found, .missed = on_missed };
	if (peer_lookup_join(watch->user, host->name, &host->waiter))
		on_missed(&host->waiter, FAULT_NO_MEMORY);
}

static bool has_room_for_lookup(const struct watch *watch)
{
	unsigned int all = 0, resolving = 0;

	list_each(host, &watch->searching, struct watched_host, queue_node) {
		all++;
		resolving += !host->waiter.peer_lookup->count;
	}
	return all < WATCH_LOOKUPS_MAX && resolving < WATCH_RESOLVING_MAX;
}

static void on_pace(void *owner)
{
	struct watch *watch = owner;
	struct watched_host *host = list_first(&watch->due, struct watched_host, queue_node);

	if (host && has_room_for_lookup(watch))
		start_lookup(host);
	if (!list_empty(&watch->due))
		timer_start(&watch->pace, WATCH_LOOKUP_SPACING);
}

static void on_review(void *owner)
{
	struct watch *watch = owner;

	timer_start(&watch->review, HOUSEKEEPING_INTERVAL);
	list_each(host, &watch->hosts, struct watched_host, node)
		review(host);
}

static bool may_be(const struct watched_host *host, const struct peer *peer)
{
	const struct address *known;
	struct address address;

	if (peer_has_name(peer, host->name))
		return true;
	if (!address_parse(&address, host->name))
		return false;
	for (unsigned int i = 0; (known = peer_address(peer, i)); i++)
		if (address_equal(known, &address))
			return true;
	return false;
}

void watch_peer_connected(const struct peer *peer)
{
	struct watch *watch = peer->core->watch;

	if (!watch)
		return;
	list_each(path, &peer->paths, struct path, node)
		if (path->watched)
			path_hurry(path);
	list_each(host, &watch->hosts, struct watched_host, node)
		if (host->next_lookup && may_be(host, peer))
			host->next_lookup = 0;
}

static void host_free(struct watched_host *host)
{
	peer_lookup_leave(&host->waiter);
	set_peer(host, NULL);
	table_remove(&host->watch->table, &host->entry);
	list_remove(&host->node);
	list_remove(&host->queue_node);
	host->watch->count--;
	free(host);
}

static struct watched_host *host_get(struct watch *watch, const char *name)
{
	size_t size = strlen(name) + 1;
	struct watched_host *host = table_find(&watch->table, name, size);

	if (host)
		return host;
	host = calloc(1, sizeof(*host) + size);
	if (!host ||
	    table_add(&watch->table, &host->entry, host, memcpy(host->name, name, size), size)) {
		free(host);
		return NULL;
	}
	host->watch = watch;
	host->last_good = system_now();
	list_init(&host->node);
	list_init(&host->queue_node);
	watch->count++;
	return host;
}

static struct watch *watch_new(struct core *core)
{
	struct watch *watch = calloc(1, sizeof(*watch));
	struct user *user = watch ? user_get(core, WATCH_UID) : NULL;

	if (!user) {
		free(watch);
		return NULL;
	}
	watch->core = core;
	watch->user = user;
	list_init(&watch->hosts);
	list_init(&watch->due);
	list_init(&watch->searching);
	timer_init(&watch->review, &core->timers, on_review, watch);
	timer_init(&watch->pace, &core->timers, on_pace, watch);
	timer_start(&watch->review, HOUSEKEEPING_INTERVAL);
	return watch;
}

void watch_free(struct core *core)
{
	struct watch *watch = core->watch;

	if (!watch)
		return;
	list_each(host, &watch->hosts, struct watched_host, node)
		host_free(host);
	timer_stop(&watch->review);
	timer_stop(&watch->pace);
	user_put(watch->user);
	free(watch);
	core->watch = NULL;
}

/* A reload also forgets the paths whose rails are gone. */
static void refresh(struct watched_host *host)
{
	if (host->peer) {
		host->peer->watched_pairs = 0;
		host->peer->has_front_end = false;
		watch_choose_paths(host->peer);
	}
	request_lookup(host);
}

int watch_set_hosts(struct core *core, const char *const *names, size_t count)
{
	struct watch *watch;
	struct list unlisted;
	uint32_t first;
	int error = 0;

	if (!count) {
		watch_free(core);
		return 0;
	}
	watch = core->watch = core->watch ? core->watch : watch_new(core);
	if (!watch)
		return -ENOMEM;
	list_init(&unlisted);
	list_move_all(&unlisted, &watch->hosts);
	for (size_t i = 0; i < count; i++) {
		struct watched_host *host = host_get(watch, names[i]);

		if (host)
			list_append(&watch->hosts, &host->node);
		else
			error = -ENOMEM;
	}
	list_each(host, &unlisted, struct watched_host, node)
		host_free(host);
	system_random(&first, sizeof(first));
	for (size_t i = 0; i < count; i++) {
		const char *name = names[(first + i) % count];
		struct watched_host *host = table_find(&watch->table, name, strlen(name) + 1);

		if (host)
			refresh(host);
	}
	return error;
}
