#include "daemon/core/search.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/io.h"
#include "lib/util/system.h"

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
	return search->fault.reason ? search->fault : FAULT(REASON_LOOKUP_FAILED);
}

static void report(struct search *search, struct link *link)
{
	search->reporting = true;
	list_each(seeker, &search->seekers, struct seeker, node) {
		if (link) {
			search_leave(seeker);
			seeker->found(seeker, link);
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
	if (search->link && search->link->peer)
		return search->link;
	list_each(link, &search->core->links, struct link, node)
		for (unsigned int i = 0; link->peer && link->dialled && i < search->count; i++)
			if (address_equal(&link->remote, &search->addresses[i]))
				return link;
	return NULL;
}

static void on_step(void *owner)
{
	struct search *search = owner;
	struct address address;
	struct link *link;
	int error;

	if (!search->count) {
		if (address_parse(&address, search->host))
			search_resolved(search, &address, 1, REASON_NONE);
		else if (io_lookup_start(search->core, search, search->host, &search->lookup))
			search_resolved(search, NULL, 0, REASON_LOOKUP_FAILED);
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

static struct search *search_get(struct core *core, const char *host)
{
	struct search *search;

	list_each(running, &core->searches, struct search, node)
		if (!strcmp(running->host, host))
			return running;
	search = calloc(1, sizeof(*search));
	if (!search)
		return NULL;
	search->core = core;
	search->started = system_now();
	TEXT_COPY(search->host, host);
	list_init(&search->node);
	list_init(&search->seekers);
	list_append(&core->searches, &search->node);
	timer_init(&search->step, &core->timers, on_step, search);
	timer_kick(&search->step);
	return search;
}

int search_join(struct core *core, const char *host, struct seeker *seeker)
{
	seeker->search = search_get(core, host);
	if (!seeker->search)
		return -ENOMEM;
	list_init(&seeker->node);
	list_append(&seeker->search->seekers, &seeker->node);
	return 0;
}
