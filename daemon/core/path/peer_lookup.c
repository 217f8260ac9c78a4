#include "daemon/core/path/peer_lookup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/io.h"
#include "lib/base/system.h"

static void give_turn(struct search *search)
{
	search->has_turn = true;
	search->user->searching++;
	timer_kick(&search->step);
}

static void await_turn(struct search *search)
{
	if (search->user->searching < USER_SEARCHES_MAX)
		give_turn(search);
	else
		list_append(&search->user->searches, &search->node);
}

static void end_turn(struct search *search)
{
	struct search *next;

	if (!search->has_turn)
		return;
	search->has_turn = false;
	search->user->searching--;
	next = list_pop(&search->user->searches, struct search, node);
	if (next)
		give_turn(next);
}

static void free_if_unwanted(struct search *search)
{
	if (search->reporting || !list_empty(&search->seekers))
		return;
	if (search->link && search->link->peer)
		search->link->search = NULL;
	else if (search->link)
		link_free(search->link);
	if (search->lookup)
		io_lookup_cancel(search->lookup);
	timer_stop(&search->step);
	list_remove(&search->node);
	end_turn(search);
	table_remove(&search->core->search_table, &search->entry);
	user_put(search->user);
	free(search);
}

void search_leave(struct seeker *seeker)
{
	struct search *search = seeker->search;

	if (!search)
		return;
	seeker->search = NULL;
	list_remove(&seeker->node);
	free_if_unwanted(search);
}

struct fault search_obstacle(const struct search *search)
{
	if (search->link && (search->link->connected || !search->fault.reason))
		return link_obstacle(search->link);
	if (search->fault.reason)
		return search->fault;
	return FAULT(search->has_turn ? REASON_LOOKUP_FAILED : REASON_LIMIT);
}

static void report(struct search *search, struct link *link)
{
	search->reporting = true;
	list_each(seeker, &search->seekers, struct seeker, node) {
		if (link) {
			search_leave(seeker);
			seeker->found(seeker, link);
		} else if (search->count) {
			search_leave(seeker);
			seeker->resolved(seeker, search->addresses, search->count);
		} else {
			seeker->refused(seeker, search->fault);
		}
	}
	search->reporting = false;
	free_if_unwanted(search);
}

static void end_round(struct search *search, bool hopeless)
{
	search->count = search->turn = search->refusals = 0;
	search->round_over = true;
	timer_start(&search->step,
		    backoff(SEARCH_BACKOFF_FIRST, PATH_BACKOFF_MAX, search->rounds++));
	if (hopeless)
		report(search, NULL);
}

void search_link_lost(struct search *search, struct fault fault)
{
	bool refusal = fault.reason == REASON_NO_DAEMON || fault.reason == REASON_NOT_ALLOWED ||
		       fault.reason == REASON_INCOMPATIBLE;

	/* Of several addresses, one that answered says more than one that did not. */
	if (refusal || !search->refusals)
		search->fault = fault;
	search->refusals += refusal;
	if (search->turn < search->count)
		timer_kick(&search->step);
	else
		end_round(search, search->refusals == search->count &&
					  system_now() - search->started >= REFUSAL_PATIENCE);
}

void search_resolved(struct search *search, const struct address *addresses, unsigned int count,
		     enum reason reason)
{
	search->lookup = NULL;
	search->count = MIN(count, SEARCH_ADDRESSES_MAX);
	if (!count) {
		search->fault = FAULT(reason);
		end_round(search, reason == REASON_UNKNOWN_HOST);
		return;
	}
	memcpy(search->addresses, addresses, search->count * sizeof(*addresses));
	timer_kick(&search->step);
}

static struct link *existing_link(const struct search *search)
{
	struct link *link = search->link && search->link->peer ? search->link : NULL;

	for (unsigned int i = 0; !link && i < search->count; i++)
		link = link_dialled_to(search->core, &search->addresses[i]);
	return link;
}

static void on_step(void *owner)
{
	struct search *search = owner;
	struct address address;
	struct link *link;
	int error;

	if (search->round_over) {
		search->round_over = false;
		end_turn(search);
		await_turn(search);
		return;
	}
	if (!search->count) {
		if (address_parse(&address, search->key.host))
			search_resolved(search, &address, 1, REASON_NONE);
		else if (io_lookup_start(search->core, search, search->key.host, &search->lookup))
			search_resolved(search, NULL, 0, REASON_LOOKUP_FAILED);
		return;
	}
	if (search->key.only_addresses) {
		report(search, NULL);
		return;
	}
	link = existing_link(search);
	if (link) {
		report(search, link);
		return;
	}
	error = link_dial(search->core, NULL, &search->addresses[search->turn++],
			  search->core->settings.dial_timeout, &search->link);
	if (error)
		search_link_lost(search, link_dial_fault(error));
	else
		search->link->search = search;
}

static struct search *search_get(struct user *user, const char *host, bool only_addresses)
{
	struct core *core = user->core;
	struct search *search, wanted = { .core = core, .key = { user->uid, only_addresses, "" } };

	TEXT_COPY(wanted.key.host, host);
	search = table_find(&core->search_table, &wanted.key, sizeof(wanted.key));
	if (search)
		return search;
	search = malloc(sizeof(*search));
	if (!search)
		return NULL;
	*search = wanted;
	if (table_add(&core->search_table, &search->entry, search, &search->key,
		      sizeof(search->key))) {
		free(search);
		return NULL;
	}
	search->user = user_hold(user);
	search->started = system_now();
	list_init(&search->node);
	list_init(&search->seekers);
	timer_init(&search->step, &core->timers, on_step, search);
	await_turn(search);
	return search;
}

int search_join(struct user *user, const char *host, struct seeker *seeker)
{
	seeker->search = search_get(user, host, seeker->resolved);
	if (!seeker->search)
		return -ENOMEM;
	list_init(&seeker->node);
	list_append(&seeker->search->seekers, &seeker->node);
	return 0;
}
