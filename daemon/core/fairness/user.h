/* One uid, for as long as anything is counted against it. quota.c checks the counts. */
#pragma once

#include "daemon/core/common/state.h"
#include "daemon/core/fairness/turns.h"

struct user {
	struct core *core;
	struct table_entry entry;
	uint32_t uid;
	unsigned int references;

	unsigned int callers; /* libraries that have yet to say hello */
	unsigned int clients, listeners, pings, match_queues;
	unsigned int peers; /* that it has connections with */
	struct holdings held;
	uint64_t output_bytes; /* kept by the adapters */

	struct turn_queue peer_lookups, plain_dials;
	usec_t next_notice[QUOTA_COUNT];
};

/* Finds or makes it, and takes a reference. NULL without memory. */
struct user *user_get(struct core *core, uint32_t uid);
struct user *user_hold(struct user *user);
void user_put(struct user *user);
