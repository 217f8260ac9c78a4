#include "daemon/core/fairness/user_peer_limit.h"

#include <stdlib.h>

#include "daemon/core/connection/connection.h"

/* A user takes at most half of what the others have left of the window. */
static bool has_room(const struct stake *stake, const struct path *path)
{
	return stake->handshakes + path->window < PATH_WINDOW;
}

bool stake_admits_handshake(struct connection *conn)
{
	if (has_room(conn->stake, conn->path) && !timer_running(&conn->stake->vacancy))
		return true;
	list_append(&conn->stake->waiting, &conn->waiting_node);
	return false;
}

/* Those that start together stay together, and share every write and wake-up on their way. */
void stake_end_handshake(struct stake *stake)
{
	stake->handshakes--;
	if (list_empty(&stake->waiting))
		return;
	if (stake->handshakes <= VACANCY_LEVEL)
		timer_kick(&stake->vacancy);
	else if (!timer_running(&stake->vacancy))
		timer_start(&stake->vacancy, VACANCY_DELAY);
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
	struct stake *stake = owner;
	struct connection *conn;

	/* A handshake that fails as it starts sets the timer again, and the rest wait for that. */
	while (!timer_running(&stake->vacancy) &&
	       (conn = list_first(&stake->waiting, struct connection, waiting_node))) {
		if (stake->handshakes &&
		    !(has_room(stake, conn->path) && path_has_room(conn->path)))
			return;
		list_remove(&conn->waiting_node);
		resume_turn(conn);
	}
}

/* Nothing is buffered: a connection says what is true when its turn comes. */
bool stake_admits_message(struct connection *conn)
{
	struct stake *stake = conn->stake;

	if (!stake->credit) {
		if (list_empty(&conn->speaker_node))
			list_append(&stake->speakers, &conn->speaker_node);
		return false;
	}
	stake->credit--;
	if (!timer_running(&stake->refill))
		timer_start(&stake->refill, STAKE_REFILL_INTERVAL);
	return true;
}

static void on_refill(void *owner)
{
	struct stake *stake = owner;
	struct connection *conn;

	stake->credit = MIN(stake->credit + STAKE_REFILL, STAKE_CREDIT_MAX);
	if (stake->credit < STAKE_CREDIT_MAX)
		timer_start(&stake->refill, STAKE_REFILL_INTERVAL);
	while (stake->credit &&
	       (conn = list_pop(&stake->speakers, struct connection, speaker_node))) {
		if (conn->phase == PHASE_OPENING)
			resume_turn(conn);
		else
			connection_on_repeat(conn);
	}
}

struct stake *stake_find(const struct peer *peer, const struct user *user)
{
	list_each(stake, &peer->stakes, struct stake, node)
		if (stake->user == user)
			return stake;
	return NULL;
}

static struct stake *stake_new(struct peer *peer, struct user *user)
{
	struct stake *stake = calloc(1, sizeof(*stake));

	if (!stake)
		return NULL;
	stake->user = user;
	stake->credit = STAKE_CREDIT_MAX;
	list_init(&stake->node);
	list_init(&stake->waiting);
	list_init(&stake->speakers);
	list_append(&peer->stakes, &stake->node);
	timer_init(&stake->vacancy, &user->core->timers, on_vacancy, stake);
	timer_init(&stake->refill, &user->core->timers, on_refill, stake);
	user->stakes++;
	return stake;
}

struct stake *stake_get(struct peer *peer, struct user *user)
{
	struct stake *stake = stake_find(peer, user);

	if (!stake)
		stake = stake_new(peer, user);
	if (stake)
		stake->references++;
	return stake;
}

void stake_put(struct stake *stake)
{
	if (!stake || --stake->references)
		return;
	timer_stop(&stake->vacancy);
	timer_stop(&stake->refill);
	list_remove(&stake->node);
	stake->user->stakes--;
	free(stake);
}
