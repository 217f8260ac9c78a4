/* Decides whether a connection is blocked, and by which end. See blocking.h. */
#include "daemon/core/connection/blocking.h"

#include "daemon/core/common/io.h"
#include "daemon/core/connection/handlers.h"

static struct fault find_blocker(const struct connection *conn)
{
	if (conn->client->frozen)
		return FAULT(REASON_APPLICATION_SLOW);
	if (conn->peer_frozen)
		return FAULT_REMOTE(REASON_APPLICATION_SLOW);
	return FAULT(conn->stats.stuck ? REASON_SENDS_STUCK : REASON_NONE);
}

static void review(struct connection *conn)
{
	struct fault before = conn->blocked, blocker = find_blocker(conn);
	bool was_blocked = connection_is_blocked(conn);

	if (blocker.reason == before.reason && blocker.remote == before.remote)
		return;
	if (!blocker.reason || !before.reason)
		conn->blocked_at = system_now();
	conn->blocked = blocker;
	if (connection_is_blocked(conn))
		connection_notice(conn, NOTICE_CONNECTION_BLOCKED, blocker);
	else if (was_blocked)
		connection_notice(conn, NOTICE_CONNECTION_UNBLOCKED, blocker);
}

void blocking_take_stats(struct connection *conn, const struct conn_event *event)
{
	/* An unmatched QP is given back when it fails, but its last numbers are still right. */
	bool final = conn->stats.counted && conn->last_error.reason;

	conn->stats = event->from_library->stats;
	conn->stats.counted |= final;
	conn->stats_at = system_now();
	review(conn);
	stall_replace_hung_qp(conn);
}

/* A STATE can overtake another on a second socket, so each change is checked by asking again. */
void blocking_learn_from_state(struct connection *conn, const struct peer_message *state)
{
	if (conn->state == CONN_CLOSED || conn->peer_frozen == !!state->frozen)
		return;
	conn->peer_frozen = state->frozen;
	review(conn);
	exchange_sync(conn);
}

static void set_frozen(struct client *client, bool frozen)
{
	if (client->frozen == frozen)
		return;
	client->frozen = frozen;
	list_each(conn, &client->connections, struct connection, client_node) {
		if (conn->state == CONN_CLOSED)
			continue;
		review(conn);
		stall_replace_hung_qp(conn);
		exchange_sync(conn);
	}
}

void blocking_watch_client(struct client *client)
{
	if (!timer_running(&client->nudge))
		timer_start(&client->nudge, NUDGE_INTERVAL);
}

/* Intervals are counted, and not timed, so that a daemon that was stopped blames nobody. */
void blocking_on_nudge_timer(void *owner)
{
	struct client *client = owner;

	if (list_empty(&client->connections))
		return;
	if (!client->nudges_unanswered)
		client_send(client, &(struct broker_message){ .type = BROKER_NUDGE });
	if (client->nudges_unanswered < FROZEN_AFTER_INTERVALS)
		client->nudges_unanswered++;
	else
		set_frozen(client, true);
	blocking_watch_client(client);
}

void blocking_hear_client(struct client *client)
{
	client->nudges_unanswered = 0;
	set_frozen(client, false);
}
