/* Finds users by uid, and counts the references to them. */
#include "daemon/core/fairness/user.h"

#include <assert.h>
#include <stdlib.h>

struct user *user_hold(struct user *user)
{
	user->references++;
	return user;
}

struct user *user_get(struct core *core, uint32_t uid)
{
	struct user *user = table_find(&core->user_table, &uid, sizeof(uid));

	if (user)
		return user_hold(user);
	user = calloc(1, sizeof(*user));
	if (!user)
		return NULL;
	user->core = core;
	user->uid = uid;
	turn_queue_init(&user->peer_lookups, USER_PEER_LOOKUPS_MAX);
	turn_queue_init(&user->plain_dials, USER_PLAIN_DIALS_MAX);
	if (table_add(&core->user_table, &user->entry, user, &user->uid, sizeof(user->uid))) {
		free(user);
		return NULL;
	}
	return user_hold(user);
}

void user_put(struct user *user)
{
	if (--user->references)
		return;
	assert(!user->callers && !user->clients && !user->listeners && !user->peers);
	assert(!user->held.open && !user->held.closed && !user->held.pending);
	assert(!user->pings && !user->peer_lookups.held && !user->plain_dials.held &&
	       !user->output_bytes);
	table_remove(&user->core->user_table, &user->entry);
	free(user);
}
