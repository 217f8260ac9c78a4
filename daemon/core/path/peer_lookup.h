/*
 * From a host's name or address to a peer: look the name up, then dial each address in turn until
 * a daemon says hello. A user's wishes for one host share a search. Each round of one takes a turn,
 * and a user has only so many turns at a time.
 */
#pragma once

#include "daemon/core/path/peer_socket.h"
#include "daemon/core/fairness/user.h"

struct seeker {
	struct list node;
	struct search *search;
	/* The link has a peer. The seeker has left the search by now. */
	void (*found)(struct seeker *seeker, struct link *link);
	/* In its place, for a seeker that wants only the addresses. */
	void (*resolved)(struct seeker *seeker, const struct address *addresses,
			 unsigned int count);
	/* Waiting is unlikely to help. The search goes on unless the seeker leaves. */
	void (*refused)(struct seeker *seeker, struct fault fault);
};

struct search {
	struct core *core;
	struct user *user;
	struct table_entry entry;
	struct {
		uint32_t uid, only_addresses;
		char host[HOST_NAME_SIZE];
	} key;
	struct list node, seekers;
	struct lookup *lookup;
	struct address addresses[SEARCH_ADDRESSES_MAX];
	unsigned int count, turn, refusals, rounds;
	struct link *link;
	struct fault fault;
	bool reporting, has_turn, round_over;
	usec_t started;
	struct timer step;
};

int search_join(struct user *user, const char *host, struct seeker *seeker);
void search_leave(struct seeker *seeker);
struct fault search_obstacle(const struct search *search);
void search_link_lost(struct search *search, struct fault fault);

/* From the adapter. With no address, `reason` says why. */
void search_resolved(struct search *search, const struct address *addresses, unsigned int count,
		     enum reason reason);
