/* The rounds of a peer lookup, and the reports to its waiters. */
#include "daemon/core/path/peer_lookup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/common/io.h"
#include "daemon/core/path/peer.h"
#include "daemon/core/path/peer_claim.h"
#include "lib/base/system.h"

static void await_turn(struct peer_lookup *lookup)
{
	if (lookup->key.library || turn_take(&lookup->turn))
		timer_kick(&lookup->step);
}

/* A host can have any number of addresses, so the latest socket takes the place of the last. */
static void leave_open(struct peer_socket *sock)
{
	struct peer *peer = peer_claim_leads_to(sock);
	const struct list *lists[] = { &peer->sockets, &sock->core->claims };
	struct peer_socket *last = NULL;
	unsigned int spare = 0;

	sock->peer_lookup = NULL;
	for (unsigned int i = 0; i < ARRAY_SIZE(lists); i++)
		list_each(other, lists[i], struct peer_socket, peer_node)
			if (other != sock && other->dialled && !other->path &&
			    !other->peer_lookup && peer_claim_leads_to(other) == peer) {
				spare++;
				last = other;
			}
	if (last && spare >= PEER_SPARE_SOCKETS_MAX)
		peer_socket_close(last, FAULT(REASON_CLOSED));
}

static void free_if_unwanted(struct peer_lookup *lookup)
{
	if (lookup->reporting || !list_empty(&lookup->waiters))
		return;
	if (lookup->sock && peer_claim_leads_to(lookup->sock))
		leave_open(lookup->sock);
	else if (lookup->sock)
		peer_socket_free(lookup->sock);
	if (lookup->resolving)
		io_lookup_cancel(lookup->resolving);
	peer_lookup_leave(&lookup->dial);
	timer_stop(&lookup->step);
	turn_release(&lookup->turn);
	table_remove(&lookup->core->peer_lookup_table, &lookup->entry);
	user_put(lookup->user);
	free(lookup);
}

void peer_lookup_leave(struct waiter *waiter)
{
	struct peer_lookup *lookup = waiter->peer_lookup;

	if (!lookup)
		return;
	waiter->peer_lookup = NULL;
	list_remove(&waiter->node);
	free_if_unwanted(lookup);
}

struct fault peer_lookup_obstacle(const struct peer_lookup *lookup)
{
	const struct peer_lookup *dial = lookup->dial.peer_lookup;

	if (dial && (!lookup->fault.reason || (dial->sock && dial->sock->connected)))
		lookup = dial;
	if (lookup->sock && (lookup->sock->connected || !lookup->fault.reason))
		return peer_socket_obstacle(lookup->sock);
	if (lookup->fault.reason)
		return lookup->fault;
	return FAULT(lookup->turn.held || lookup->key.library ? REASON_LOOKUP_FAILED
							      : REASON_LIMIT);
}

static void report(struct peer_lookup *lookup, struct peer_socket *sock)
{
	lookup->reporting = true;
	list_each(waiter, &lookup->waiters, struct waiter, node) {
		if (sock) {
			peer_lookup_leave(waiter);
			waiter->found(waiter, sock);
		} else if (lookup->count) {
			peer_lookup_leave(waiter);
			waiter->resolved(waiter, lookup->addresses, lookup->count);
		} else if (waiter->missed) {
			peer_lookup_leave(waiter);
			waiter->missed(waiter, lookup->fault);
		} else if (lookup->refused) {
			waiter->refused(waiter, lookup->fault);
		}
	}
	lookup->reporting = false;
	free_if_unwanted(lookup);
}

static void end_round(struct peer_lookup *lookup, bool refused)
{
	lookup->count = lookup->next = lookup->refusals = 0;
	lookup->round_over = true;
	timer_start(&lookup->step,
		    backoff(PEER_LOOKUP_BACKOFF_FIRST, PATH_BACKOFF_MAX, lookup->rounds++));
	lookup->refused = refused;
	report(lookup, NULL);
}

void peer_lookup_socket_lost(struct peer_lookup *lookup, struct fault fault)
{
	bool refusal = fault.reason == REASON_NO_DAEMON || fault.reason == REASON_NOT_ALLOWED ||
		       fault.reason == REASON_INCOMPATIBLE;

	/* Of several addresses, one that answered says more than one that did not. */
	if (refusal || !lookup->refusals)
		lookup->fault = fault;
	lookup->refusals += refusal;
	if (lookup->next < lookup->count)
		timer_kick(&lookup->step);
	else
		end_round(lookup, lookup->refusals == lookup->count &&
					  system_now() - lookup->started >= REFUSAL_GRACE);
}

void peer_lookup_resolved(struct peer_lookup *lookup, const struct address *addresses,
			  unsigned int count, enum reason reason)
{
	lookup->resolving = NULL;
	lookup->count = MIN(count, RESOLUTION_ADDRESSES_MAX);
	if (!count) {
		lookup->fault = FAULT(reason);
		end_round(lookup, reason == REASON_UNKNOWN_HOST);
		return;
	}
	memcpy(lookup->addresses, addresses, lookup->count * sizeof(*addresses));
	/* All of 127.0.0.0/8 leads to this daemon, so one socket serves. */
	for (unsigned int i = 0; i < lookup->count && !lookup->key.only_addresses; i++)
		if (address_is_loopback(&addresses[i]) && address_is_ipv4(&addresses[i]))
			address_parse(&lookup->addresses[i], "127.0.0.1");
	timer_kick(&lookup->step);
}

void peer_lookup_take_resolution(struct peer_lookup *lookup, const struct resolution *resolution)
{
	peer_lookup_resolved(lookup, resolution->addresses, resolution->count,
			     resolution->unknown ? REASON_UNKNOWN_HOST : REASON_LOOKUP_FAILED);
}

static struct peer_lookup *peer_lookup_find(struct user *user, const void *library,
					    const char *host, bool only_addresses)
{
	struct peer_lookup_key key = { user->uid, only_addresses, library, "" };

	TEXT_COPY(key.host, host);
	return table_find(&user->core->peer_lookup_table, &key, sizeof(key));
}

void peer_lookup_take_answer(struct user *user, const void *library, const char *host,
			     const struct resolution *resolution)
{
	for (int only_addresses = 0; only_addresses <= 1; only_addresses++) {
		struct peer_lookup *lookup = peer_lookup_find(user, library, host, only_addresses);

		if (lookup && lookup->awaits_library) {
			lookup->awaits_library = false;
			peer_lookup_take_resolution(lookup, resolution);
		}
	}
}

/* A socket that was dialled to the address, other than the lookup's own, and leads to a peer. */
static struct peer_socket *shared_socket(const struct peer_lookup *lookup,
					 const struct address *address)
{
	struct peer_socket *found = peer_socket_dialled_to(lookup->core, address);

	if (found)
		return found == lookup->sock ? NULL : found;
	list_each(sock, &lookup->core->claims, struct peer_socket, peer_node)
		if (sock->dialled && !sock->peer_lookup && address_equal(&sock->remote, address) &&
		    peer_claim_leads_to(sock))
			return sock;
	return NULL;
}

static struct peer_socket *existing_socket(const struct peer_lookup *lookup)
{
	struct peer_socket *sock = lookup->sock, *shared = NULL;

	if (!sock || !peer_claim_leads_to(sock)) {
		for (unsigned int i = 0; !shared && i < lookup->count; i++)
			shared = shared_socket(lookup, &lookup->addresses[i]);
		return shared;
	}
	/* Lookups that raced have dialled one address, and there are few source ports for each. */
	shared = shared_socket(lookup, &sock->remote);
	if (!shared || peer_claim_leads_to(shared) != peer_claim_leads_to(sock))
		return sock;
	peer_socket_free(sock);
	return shared;
}

/* The waiters get the peer and the socket's addresses, but the peer does not get the address. */
static void report_claim(struct peer_lookup *lookup, const struct peer_socket *sock)
{
	struct peer *peer = peer_claim_leads_to(sock);
	struct address named = peer->named;

	report(lookup, &(struct peer_socket){ .core = sock->core,
					      .local = sock->local,
					      .remote = sock->remote,
					      .peer = peer });
	peer->named = named;
}

static void resolve(struct peer_lookup *lookup)
{
	struct waiter *first = list_first(&lookup->waiters, struct waiter, node);
	struct address address;

	if (address_parse(&address, lookup->key.host)) {
		peer_lookup_resolved(lookup, &address, 1, REASON_NONE);
	} else if (lookup->key.library) {
		lookup->awaits_library = true;
		first->ask_library(first);
	} else if (io_lookup_start(lookup->core, lookup, lookup->key.host, &lookup->resolving)) {
		peer_lookup_resolved(lookup, NULL, 0, REASON_LOOKUP_FAILED);
	}
}

static void on_dial_found(struct waiter *waiter, struct peer_socket *sock)
{
	report(owner_of(waiter, struct peer_lookup, dial), sock);
}

static void on_dial_missed(struct waiter *waiter, struct fault fault)
{
	peer_lookup_socket_lost(owner_of(waiter, struct peer_lookup, dial), fault);
}

static int dial(struct peer_lookup *lookup, const struct address *address)
{
	if (!lookup->key.library)
		return peer_socket_dial_for(lookup, address);
	lookup->dial = (struct waiter){ .found = on_dial_found, .missed = on_dial_missed };
	return peer_lookup_join(lookup->user, address_format(address).text, &lookup->dial);
}

static void on_step(void *owner)
{
	struct peer_lookup *lookup = owner;
	struct peer_socket *sock;
	int error;

	if (lookup->round_over) {
		lookup->round_over = false;
		turn_release(&lookup->turn);
		await_turn(lookup);
		return;
	}
	if (!lookup->count) {
		resolve(lookup);
		return;
	}
	if (lookup->key.only_addresses) {
		report(lookup, NULL);
		return;
	}
	sock = existing_socket(lookup);
	if (sock) {
		if (sock->claim)
			report_claim(lookup, sock);
		else
			report(lookup, sock);
		return;
	}
	if (lookup->sock)
		return; /* its claim is still to be decided */
	error = dial(lookup, &lookup->addresses[lookup->next++]);
	if (error)
		peer_lookup_socket_lost(lookup, peer_socket_dial_fault(error));
}

static struct peer_lookup *peer_lookup_get(struct user *user, const void *library, const char *host,
					   bool only_addresses)
{
	struct core *core = user->core;
	struct peer_lookup *lookup = peer_lookup_find(user, library, host, only_addresses);

	if (lookup)
		return lookup;
	lookup = malloc(sizeof(*lookup));
	if (!lookup)
		return NULL;
	*lookup = (struct peer_lookup){ .core = core,
					.key = { user->uid, only_addresses, library, "" } };
	TEXT_COPY(lookup->key.host, host);
	if (table_add(&core->peer_lookup_table, &lookup->entry, lookup, &lookup->key,
		      sizeof(lookup->key))) {
		free(lookup);
		return NULL;
	}
	lookup->user = user_hold(user);
	lookup->started = system_now();
	turn_init(&lookup->turn, &user->peer_lookups, &lookup->step);
	list_init(&lookup->waiters);
	timer_init(&lookup->step, &core->timers, on_step, lookup);
	await_turn(lookup);
	return lookup;
}

int peer_lookup_join(struct user *user, const char *host, struct waiter *waiter)
{
	struct address address;
	const void *library = address_parse(&address, host) ? NULL : waiter->library;

	waiter->peer_lookup = peer_lookup_get(user, library, host, waiter->resolved);
	if (!waiter->peer_lookup)
		return -ENOMEM;
	list_init(&waiter->node);
	list_append(&waiter->peer_lookup->waiters, &waiter->node);
	return 0;
}
