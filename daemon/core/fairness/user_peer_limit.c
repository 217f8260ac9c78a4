/* The counts and timers of a user_peer_limit. */
#include "daemon/core/fairness/user_peer_limit.h"

#include <assert.h>
#include <stdlib.h>

/* A user takes at most half of what the others have left of the window. */
bool user_peer_limit_has_room(const struct user_peer_limit *limit, unsigned int on_path)
{
	return limit->handshakes + on_path < PATH_WINDOW;
}

/* Waiting handshakes start in batches, whose messages then share their system calls. */
void user_peer_limit_end_handshake(struct user_peer_limit *limit)
{
	assert(limit->handshakes);
	limit->handshakes--;
	if (list_empty(&limit->awaiting_handshake))
		return;
	if (limit->handshakes <= RESUME_THRESHOLD)
		timer_kick(&limit->resume);
	else if (!timer_running(&limit->resume))
		timer_start(&limit->resume, RESUME_DELAY);
}

bool user_peer_limit_take_credit(struct user_peer_limit *limit)
{
	if (!limit->credit)
		return false;
	limit->credit--;
	if (!timer_running(&limit->refill))
		timer_start(&limit->refill, CREDIT_REFILL_INTERVAL);
	return true;
}

static void on_refill(void *owner)
{
	struct user_peer_limit *limit = owner;

	limit->credit = MIN(limit->credit + CREDIT_REFILL, CREDIT_MAX);
	if (limit->credit < CREDIT_MAX)
		timer_start(&limit->refill, CREDIT_REFILL_INTERVAL);
	limit->ops->on_credit(limit);
}

struct user_peer_limit *user_peer_limit_find(const struct peer_usage *usage,
					     const struct user *user)
{
	list_each(limit, &usage->limits, struct user_peer_limit, node)
		if (limit->user == user)
			return limit;
	return NULL;
}

struct user_peer_limit *user_peer_limit_get(struct peer_usage *usage, struct user *user,
					    const struct user_peer_limit_ops *ops)
{
	struct user_peer_limit *limit = user_peer_limit_find(usage, user);

	if (limit) {
		limit->references++;
		return limit;
	}
	limit = malloc(sizeof(*limit));
	if (!limit)
		return NULL;
	*limit = (struct user_peer_limit){ ops, user, .references = 1, .credit = CREDIT_MAX };
	list_init(&limit->node);
	list_init(&limit->awaiting_handshake);
	list_init(&limit->awaiting_credit);
	list_append(&usage->limits, &limit->node);
	timer_init(&limit->resume, &user->core->timers, ops->on_resume, limit);
	timer_init(&limit->refill, &user->core->timers, on_refill, limit);
	user->peers++;
	return limit;
}

void user_peer_limit_put(struct user_peer_limit *limit)
{
	if (!limit || --limit->references)
		return;
	assert(!limit->handshakes);
	timer_stop(&limit->resume);
	timer_stop(&limit->refill);
	list_remove(&limit->node);
	limit->user->peers--;
	free(limit);
}
