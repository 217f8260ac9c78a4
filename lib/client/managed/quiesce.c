/* Waiting for the sends to finish: before a move, and before a graceful close. */
#include "lib/base/system.h"
#include "lib/client/managed/managed.h"
#include "lib/client/watch.h"

/* Longer than the daemon waits for both ends. It may have died, so a pause ends by itself. */
#define PAUSE_LIMIT (1 * SECOND)

void managed_pause(struct rdmac_conn *conn)
{
	struct managed *managed = conn->managed;

	managed->quiet = false;
	managed->pause_until = system_now() + PAUSE_LIMIT;
	group_lock(managed->replay.group);
	managed->replay.paused = true;
	group_unlock(managed->replay.group);
	managed_quiesce(conn);
}

void managed_begin_close(struct rdmac_conn *conn)
{
	struct managed *managed = conn->managed;

	if (managed->closing)
		return;
	managed->closing = true;
	managed->linger_until = options_deadline(&conn->options, RDMAC_OPT_LINGER_MS);
	conn_arm_timer(conn);
	group_lock(managed->replay.group);
	managed->replay.send.shut = true;
	group_unlock(managed->replay.group);
	managed_quiesce(conn);
}

/* Whether ending the generation now could lose a result, or leave a request in doubt. */
static bool cut_could_hurt(const struct replay_queue *replay)
{
	bool writes_are_safe = replay->conn->managed->both_exact ||
			       replay->conn->options.value[RDMAC_OPT_REPEAT_WRITES];
	unsigned int risky = OPS_ATOMIC | (writes_are_safe ? 0 : OP(RDMA_WRITE));

	for (uint32_t index = replay->send.done; index != replay->send.posted; index++)
		if (request_is(send_at(replay, index), risky))
			return true;
	return false;
}

/* Returns whether it has just become quiet. */
static bool quiesce_for_pause(struct managed *managed)
{
	struct replay_queue *replay = &managed->replay;

	if (system_now() >= managed->pause_until) {
		replay->paused = false;
		replay_queue_pump_sends(replay);
	} else if (!managed->quiet) {
		managed->quiet = !cut_could_hurt(replay);
		if (!managed->quiet)
			replay_queue_checkpoint(replay);
		return managed->quiet;
	}
	return false;
}

void managed_quiesce(struct rdmac_conn *conn)
{
	struct managed *managed = conn->managed;
	struct replay_queue *replay = &managed->replay;
	struct rdmac_lease *ready = conn->state == RDMAC_READY ? conn->current : NULL;
	bool quiet, all_sent, busy;

	if (conn->state == RDMAC_CLOSED)
		return;
	group_lock(replay->group);
	quiet = ready && replay->paused && quiesce_for_pause(managed);
	if (managed->closing && replay->send.posted == replay->send.tail)
		replay_queue_checkpoint(replay);
	all_sent = replay->send.done == replay->send.tail && !replay->own_error.reason;
	busy = replay->blocked || replay->paused || managed->closing;
	group_unlock(replay->group);

	if (managed->closing && all_sent) {
		conn_close(conn, FAULT(REASON_CLOSED));
		return;
	}
	if (quiet)
		conn_finish_step(conn, BROKER_QUIET, 0);
	if (ready && busy && list_empty(&ready->watch_node))
		watch_generation(ready, NEVER);
	else if (ready && !busy && !ready->awaits_error)
		list_remove(&ready->watch_node);
}
