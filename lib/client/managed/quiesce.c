/*
 * Waits for a managed connection's sends to finish. Before a planned move, the daemon sends PAUSE.
 * The library holds new sends back, and answers QUIET once replacing the QP could lose nothing. A
 * graceful close waits for every send to complete.
 */
#include "lib/base/system.h"
#include "lib/client/adopter.h"
#include "lib/client/managed/managed.h"
#include "lib/client/watch.h"

/* A pause ends by itself, in case the daemon has died. This is longer than the daemon waits. */
#define PAUSE_LIMIT (1 * SECOND)

void managed_pause(struct rdmac_conn *conn)
{
	struct managed *managed = conn->managed;

	managed->quiet = false;
	managed->pause_until = system_now() + PAUSE_LIMIT;
	group_lock(managed->replay_queue.group);
	managed->replay_queue.paused = true;
	group_unlock(managed->replay_queue.group);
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
	group_lock(managed->replay_queue.group);
	managed->replay_queue.send.shut = true;
	group_unlock(managed->replay_queue.group);
	managed_quiesce(conn);
}

/*
 * A device that flushes finished sends too leaves no sign that they ran. Without a checkpoint, an
 * unsignalled WRITE would be in doubt at the next fault, however long ago it was sent.
 */
void managed_confirm_sends(struct rdmac_lease *generation)
{
	struct replay_queue *queue = generation->replay_queue;
	bool awaits_checkpoint;

	if (!queue || generation->conn->stalled)
		return;
	group_lock_keeping_fast_paths(queue->group);
	awaits_checkpoint = queue->checkpointing;
	group_unlock(queue->group);
	if (awaits_checkpoint) /* the application may not be polling */
		generation_peek(generation);

	replay_queue_lock(queue);
	replay_queue_checkpoint(queue);
	replay_queue_unlock(queue);
}

/* Whether ending the generation now could lose a result, or leave a request in doubt. */
static bool has_request_at_risk(const struct replay_queue *queue)
{
	bool writes_are_safe = queue->conn->managed->both_exact ||
			       queue->conn->options.value[RDMAC_OPT_REPEAT_WRITES];
	unsigned int risky = OPS_ATOMIC | (writes_are_safe ? 0 : OP(RDMA_WRITE));

	for (uint32_t index = queue->send.done; index != queue->send.posted; index++)
		if (request_is(send_at(queue, index), risky))
			return true;
	return false;
}

/* Returns whether it has just become quiet. */
static bool quiesce_for_pause(struct managed *managed)
{
	struct replay_queue *queue = &managed->replay_queue;

	if (system_now() >= managed->pause_until) {
		queue->paused = false;
		replay_queue_post_sends(queue);
	} else if (!managed->quiet) {
		managed->quiet = !has_request_at_risk(queue);
		if (!managed->quiet)
			replay_queue_checkpoint(queue);
		return managed->quiet;
	}
	return false;
}

static void report_quiet(struct rdmac_conn *conn)
{
	const struct adopter *adopter = conn->client->adopter;
	bool risks_receive = adopter && adopter->risks_receive(conn->current);

	conn_send(conn, (struct broker_message){ .type = BROKER_QUIET,
						 .attempt = conn->attempt,
						 .risks_receive = risks_receive });
}

void managed_quiesce(struct rdmac_conn *conn)
{
	struct managed *managed = conn->managed;
	struct replay_queue *queue = &managed->replay_queue;
	struct rdmac_lease *ready = conn->state == RDMAC_READY ? conn->current : NULL;
	bool quiet, all_sent, busy, holds_atomic;

	if (conn->state == RDMAC_CLOSED)
		return;
	group_lock(queue->group);
	quiet = ready && queue->paused && quiesce_for_pause(managed);
	holds_atomic = ready && managed_check_held_atomic(managed);
	if (managed->closing && queue->send.posted == queue->send.tail)
		replay_queue_checkpoint(queue);
	all_sent = queue->send.done == queue->send.tail && !queue->request_error.reason;
	busy = queue->blocked || queue->paused || managed->closing;
	group_unlock(queue->group);

	if (managed->closing && all_sent) {
		conn_close(conn, FAULT(REASON_CLOSED));
		return;
	}
	if (holds_atomic)
		managed_report_atomics(conn);
	if (ready && busy && conn->client->adopter)
		conn->client->adopter->on_blocked(conn);
	if (quiet)
		report_quiet(conn);
	if (ready && busy && list_empty(&ready->watch_node))
		watch_generation(ready, NEVER);
	else if (ready && !busy && !ready->awaits_error)
		list_remove(&ready->watch_node);
}
