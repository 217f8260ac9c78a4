#include "daemon/core/path/peer_lookup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/common/io.h"
#include "lib/base/system.h"

static void give_turn(struct peer_lookup *peer_lookup)
{
	peer_lookup->has_turn = true;
	peer_lookup->user->searching++;
	timer_kick(&peer_lookup->step);
}

static void await_turn(struct peer_lookup *peer_lookup)
{
	if (peer_lookup->user->searching < USER_PEER_LOOKUPS_MAX)
		give_turn(peer_lookup);
	else
		list_append(&peer_lookup->user->peer_lookups, &peer_lookup->node);
}

static void end_turn(struct peer_lookup *peer_lookup)
{
	struct peer_lookup *next;

	if (!peer_lookup->has_turn)
		return;
	peer_lookup->has_turn = false;
	peer_lookup->user->searching--;
	next = list_pop(&peer_lookup->user->peer_lookups, struct peer_lookup, node);
	if (next)
		give_turn(next);
}

static void free_if_unwanted(struct peer_lookup *peer_lookup)
{
	if (peer_lookup->reporting || !list_empty(&peer_lookup->waiters))
		return;
	if (peer_lookup->sock && peer_lookup->sock->peer)
		peer_lookup->sock->peer_lookup = NULL;
	else if (peer_lookup->sock)
		peer_socket_free(peer_lookup->sock);
	if (peer_lookup->lookup)
		io_lookup_cancel(peer_lookup->lookup);
	timer_stop(&peer_lookup->step);
	list_remove(&peer_lookup->node);
	end_turn(peer_lookup);
	table_remove(&peer_lookup->core->peer_lookup_table, &peer_lookup->entry);
	user_put(peer_lookup->user);
	free(peer_lookup);
}

void peer_lookup_leave(struct waiter *waiter)
{
	struct peer_lookup *peer_lookup = waiter->peer_lookup;

	if (!peer_lookup)
		return;
	waiter->peer_lookup = NULL;
	list_remove(&waiter->node);
	free_if_unwanted(peer_lookup);
}

struct fault peer_lookup_obstacle(const struct peer_lookup *peer_lookup)
{
	if (peer_lookup->sock && (peer_lookup->sock->connected || !peer_lookup->fault.reason))
		return peer_socket_obstacle(peer_lookup->sock);
	if (peer_lookup->fault.reason)
		return peer_lookup->fault;
	return FAULT(peer_lookup->has_turn ? REASON_LOOKUP_FAILED : REASON_LIMIT);
}

static void report(struct peer_lookup *peer_lookup, struct peer_socket *sock)
{
	peer_lookup->reporting = true;
	list_each(waiter, &peer_lookup->waiters, struct waiter, node) {
		if (sock) {
			peer_lookup_leave(waiter);
			waiter->found(waiter, sock);
		} else if (peer_lookup->count) {
			peer_lookup_leave(waiter);
			waiter->resolved(waiter, peer_lookup->addresses, peer_lookup->count);
		} else {
			waiter->refused(waiter, peer_lookup->fault);
		}
	}
	peer_lookup->reporting = false;
	free_if_unwanted(peer_lookup);
}

static void end_round(struct peer_lookup *peer_lookup, bool hopeless)
{
	peer_lookup->count = peer_lookup->turn = peer_lookup->refusals = 0;
	peer_lookup->round_over = true;
	timer_start(&peer_lookup->step,
		    backoff(PEER_LOOKUP_BACKOFF_FIRST, PATH_BACKOFF_MAX, peer_lookup->rounds++));
	if (hopeless)
		report(peer_lookup, NULL);
}

void peer_lookup_socket_lost(struct peer_lookup *peer_lookup, struct fault fault)
{
	bool refusal = fault.reason == REASON_NO_DAEMON || fault.reason == REASON_NOT_ALLOWED ||
		       fault.reason == REASON_INCOMPATIBLE;

	/* Of several addresses, one that answered says more than one that did not. */
	if (refusal || !peer_lookup->refusals)
		peer_lookup->fault = fault;
	peer_lookup->refusals += refusal;
	if (peer_lookup->turn < peer_lookup->count)
		timer_kick(&peer_lookup->step);
	else
		end_round(peer_lookup,
			  peer_lookup->refusals == peer_lookup->count &&
				  system_now() - peer_lookup->started >= REFUSAL_PATIENCE);
}

void peer_lookup_resolved(struct peer_lookup *peer_lookup, const struct address *addresses,
			  unsigned int count, enum reason reason)
{
	peer_lookup->lookup = NULL;
	peer_lookup->count = MIN(count, PEER_LOOKUP_ADDRESSES_MAX);
	if (!count) {
		peer_lookup->fault = FAULT(reason);
		end_round(peer_lookup, reason == REASON_UNKNOWN_HOST);
		return;
	}
	memcpy(peer_lookup->addresses, addresses, peer_lookup->count * sizeof(*addresses));
	timer_kick(&peer_lookup->step);
}

static struct peer_socket *existing_socket(const struct peer_lookup *peer_lookup)
{
	struct peer_socket *sock =
		peer_lookup->sock && peer_lookup->sock->peer ? peer_lookup->sock : NULL;

	for (unsigned int i = 0; !sock && i < peer_lookup->count; i++)
		sock = peer_socket_dialled_to(peer_lookup->core, &peer_lookup->addresses[i]);
	return sock;
}

static void on_step(void *owner)
{
	struct peer_lookup *peer_lookup = owner;
	struct address address;
	struct peer_socket *sock;
	int error;

	if (peer_lookup->round_over) {
		peer_lookup->round_over = false;
		end_turn(peer_lookup);
		await_turn(peer_lookup);
		return;
	}
	if (!peer_lookup->count) {
		if (address_parse(&address, peer_lookup->key.host))
			peer_lookup_resolved(peer_lookup, &address, 1, REASON_NONE);
		else if (io_lookup_start(peer_lookup->core, peer_lookup, peer_lookup->key.host,
					 &peer_lookup->lookup))
			peer_lookup_resolved(peer_lookup, NULL, 0, REASON_LOOKUP_FAILED);
		return;
	}
	if (peer_lookup->key.only_addresses) {
		report(peer_lookup, NULL);
		return;
	}
	sock = existing_socket(peer_lookup);
	if (sock) {
		report(peer_lookup, sock);
		return;
	}
	error = peer_socket_dial(peer_lookup->core, NULL,
				 &peer_lookup->addresses[peer_lookup->turn++],
				 peer_lookup->core->settings.dial_timeout, &peer_lookup->sock);
	if (error)
		peer_lookup_socket_lost(peer_lookup, peer_socket_dial_fault(error));
	else
		peer_lookup->sock->peer_lookup = peer_lookup;
}

static struct peer_lookup *peer_lookup_get(struct user *user, const char *host, bool only_addresses)
{
	struct core *core = user->core;
	struct peer_lookup *peer_lookup,
		wanted = { .core = core, .key = { user->uid, only_addresses, "" } };

	TEXT_COPY(wanted.key.host, host);
	peer_lookup = table_find(&core->peer_lookup_table, &wanted.key, sizeof(wanted.key));
	if (peer_lookup)
		return peer_lookup;
	peer_lookup = malloc(sizeof(*peer_lookup));
	if (!peer_lookup)
		return NULL;
	*peer_lookup = wanted;
	if (table_add(&core->peer_lookup_table, &peer_lookup->entry, peer_lookup, &peer_lookup->key,
		      sizeof(peer_lookup->key))) {
		free(peer_lookup);
		return NULL;
	}
	peer_lookup->user = user_hold(user);
	peer_lookup->started = system_now();
	list_init(&peer_lookup->node);
	list_init(&peer_lookup->waiters);
	timer_init(&peer_lookup->step, &core->timers, on_step, peer_lookup);
	await_turn(peer_lookup);
	return peer_lookup;
}

int peer_lookup_join(struct user *user, const char *host, struct waiter *waiter)
{
	waiter->peer_lookup = peer_lookup_get(user, host, waiter->resolved);
	if (!waiter->peer_lookup)
		return -ENOMEM;
	list_init(&waiter->node);
	list_append(&waiter->peer_lookup->waiters, &waiter->node);
	return 0;
}
