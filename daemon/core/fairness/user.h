/* One uid, for as long as anything is charged to it. quota.c judges the counts. */
#pragma once

#include "daemon/core/core.h"

struct user {
	struct core *core;
	struct table_entry entry;
	uint32_t uid;
	unsigned int references;

	unsigned int callers; /* libraries that have yet to say hello */
	unsigned int clients, listeners, user_peer_limits, pings;
	struct holdings held;
	uint64_t output_bytes; /* kept by the adapters */

	unsigned int searching;	  /* see search.c */
	struct list peer_lookups; /* that wait for a turn */
	unsigned int dialling;	  /* plain peers */
	struct list diallers;	  /* connections that wait to */
	usec_t next_notice[QUOTA_COUNT];
};

/* Finds or makes it, and takes a reference. NULL without memory. */
struct user *user_get(struct core *core, uint32_t uid);
struct user *user_hold(struct user *user);
void user_put(struct user *user);
