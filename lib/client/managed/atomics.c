/*
 * Holds atomics back on a generation that the daemon has spread, and asks the daemon to move it to
 * the rail where atomics belong. See daemon/core/connection/atomics.c.
 */
#include "lib/base/system.h"
#include "lib/client/managed/managed.h"

void managed_hold_atomics(struct rdmac_conn *conn, bool hold)
{
	struct replay_queue *queue = &conn->managed->replay_queue;

	conn->managed->atomic_held_until = 0;
	group_lock(queue->group);
	queue->holds_atomics = hold;
	group_unlock(queue->group);
}

void managed_report_atomics(struct rdmac_conn *conn)
{
	const struct managed *managed = conn->managed;

	if (managed->uses_atomics && (conn->client->daemon_features & BROKER_FEATURE_ATOMICS))
		conn_send(conn, (struct broker_message){ .type = BROKER_ATOMICS,
							 .attempt = managed->atomic_held_until
									    ? conn->attempt
									    : 0 });
}

bool managed_check_held_atomic(struct managed *managed)
{
	struct replay_queue *queue = &managed->replay_queue;

	if (!queue->holds_atomics || queue->send.posted == queue->send.tail ||
	    !request_is(send_at(queue, queue->send.posted), OPS_ATOMIC))
		return false;
	if (!managed->atomic_held_until) {
		managed->atomic_held_until = system_now() + ATOMICS_HOLD_LIMIT;
		managed->uses_atomics = true;
		return true;
	}
	if (system_now() >= managed->atomic_held_until) {
		queue->holds_atomics = false;
		replay_queue_post_sends(queue);
	}
	return false;
}
