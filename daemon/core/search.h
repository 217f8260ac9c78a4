/*
 * From a host's name or address to a peer: look the name up, then dial each address in turn until
 * a daemon says hello. Everybody who wants the same host shares one search.
 */
#pragma once

#include "daemon/core/link.h"

struct seeker {
	struct list node;
	struct search *search;
	/* The link has a peer. The seeker has left the search by now. */
	void (*found)(struct seeker *seeker, struct link *link);
	/* Waiting is unlikely to help. The search goes on unless the seeker leaves. */
	void (*refused)(struct seeker *seeker, struct fault fault);
};

struct search {
	struct core *core;
	struct list node, seekers;
	char host[HOST_NAME_SIZE];
	struct lookup *lookup;
	struct address addresses[SEARCH_ADDRESSES_MAX];
	unsigned int count, turn, refusals, rounds;
	struct link *link;
	struct fault fault;
	bool reporting;
	usec_t started;
	struct timer step;
};

int search_join(struct core *core, const char *host, struct seeker *seeker);
void search_leave(struct seeker *seeker);
struct fault search_obstacle(const struct search *search);
void search_link_lost(struct search *search, struct fault fault);

/* From the adapter. With no address, `reason` says why. */
void search_resolved(struct search *search, const struct address *addresses, unsigned int count,
		     enum reason reason);
