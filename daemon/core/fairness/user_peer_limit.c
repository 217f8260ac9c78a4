#include "daemon/core/fairness/user_peer_limit.h"

#include <stdlib.h>

#include "daemon/core/connection/connection.h"

/* A user takes at most half of what the others have left of the window. */
static bool has_room(const struct user_peer_limit *limit, const struct path *path)
{
	return limit->handshakes + path->window < PATH_WINDOW;
}

bool user_peer_limit_admits_handshake(struct connection *conn)
{
	if (has_room(conn->limit, conn->path) && !timer_running(&conn->limit->vacancy))
		return true;
	list_append(&conn->limit->waiting, &conn->waiting_node);
	return false;
}

/* Those that start together stay together, and share every write and wake-up on their way. */
void user_peer_limit_end_handshake(struct user_peer_limit *limit)
{
	limit->handshakes--;
	if (list_empty(&limit->waiting))
		return;
	if (limit->handshakes <= VACANCY_LEVEL)
		timer_kick(&limit->vacancy);
	else if (!timer_running(&limit->vacancy))
		timer_start(&limit->vacancy, VACANCY_DELAY);
}

static void resume_turn(struct connection *conn)
{
	struct path *path = conn->path;

	if (path && path->state == PATH_UP && path_has_room(path))
		connection_take_turn(conn);
	else
		timer_kick(&conn->retry);
}

static void on_vacancy(void *owner)
{
	struct user_peer_limit *limit = owner;
	struct connection *conn;

	/* A handshake that fails as it starts sets the timer again, and the rest wait for that. */
	while (!timer_running(&limit->vacancy) &&
	       (conn = list_first(&limit->waiting, struct connection, waiting_node))) {
		if (limit->handshakes &&
		    !(has_room(limit, conn->path) && path_has_room(conn->path)))
			return;
		list_remove(&conn->waiting_node);
		resume_turn(conn);
	}
}

/* Nothing is buffered: a connection says what is true when its turn comes. */
bool user_peer_limit_admits_message(struct connection *conn)
{
	struct user_peer_limit *limit = conn->limit;

	if (!limit->credit) {
		if (list_empty(&conn->message_turn_node))
			list_append(&limit->awaiting_credit, &conn->message_turn_node);
		return false;
	}
	limit->credit--;
	if (!timer_running(&limit->refill))
		timer_start(&limit->refill, USER_PEER_LIMIT_REFILL_INTERVAL);
	return true;
}

static void on_refill(void *owner)
{
	struct user_peer_limit *limit = owner;
	struct connection *conn;

	limit->credit = MIN(limit->credit + USER_PEER_LIMIT_REFILL, USER_PEER_LIMIT_CREDIT_MAX);
	if (limit->credit < USER_PEER_LIMIT_CREDIT_MAX)
		timer_start(&limit->refill, USER_PEER_LIMIT_REFILL_INTERVAL);
	while (limit->credit &&
	       (conn = list_pop(&limit->awaiting_credit, struct connection, message_turn_node))) {
		if (conn->phase == PHASE_OPENING)
			resume_turn(conn);
		else
			connection_on_repeat(conn);
	}
}

struct user_peer_limit *user_peer_limit_find(const struct peer *peer, const struct user *user)
{
	list_each(limit, &peer->user_peer_limits, struct user_peer_limit, node)
		if (limit->user == user)
			return limit;
	return NULL;
}

static struct user_peer_limit *user_peer_limit_new(struct peer *peer, struct user *user)
{
	struct user_peer_limit *limit = calloc(1, sizeof(*limit));

	if (!limit)
		return NULL;
	limit->user = user;
	limit->credit = USER_PEER_LIMIT_CREDIT_MAX;
	list_init(&limit->node);
	list_init(&limit->waiting);
	list_init(&limit->awaiting_credit);
	list_append(&peer->user_peer_limits, &limit->node);
	timer_init(&limit->vacancy, &user->core->timers, on_vacancy, limit);
	timer_init(&limit->refill, &user->core->timers, on_refill, limit);
	user->user_peer_limits++;
	return limit;
}

struct user_peer_limit *user_peer_limit_get(struct peer *peer, struct user *user)
{
	struct user_peer_limit *limit = user_peer_limit_find(peer, user);

	if (!limit)
		limit = user_peer_limit_new(peer, user);
	if (limit)
		limit->references++;
	return limit;
}

void user_peer_limit_put(struct user_peer_limit *limit)
{
	if (!limit || --limit->references)
		return;
	timer_stop(&limit->vacancy);
	timer_stop(&limit->refill);
	list_remove(&limit->node);
	limit->user->user_peer_limits--;
	free(limit);
}
