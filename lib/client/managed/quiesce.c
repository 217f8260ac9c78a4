/* Waiting for the sends to finish: before a move, and before a graceful close. */
#include "lib/client/managed/managed.h"
#include "lib/base/system.h"
#include "lib/client/watch.h"

/* Longer than the daemon waits for both ends. It may have died, so a pause ends by itself. */
#define PAUSE_LIMIT (1 * SECOND)

void managed_pause(struct rdmac_conn *conn)
{
	struct managed *managed = conn->managed;

	managed->quiet = false;
	managed->pause_until = system_now() + PAUSE_LIMIT;
	group_lock(managed->engine.group);
	managed->engine.paused = true;
	group_unlock(managed->engine.group);
	managed_tend(conn);
}

void managed_begin_close(struct rdmac_conn *conn)
{
	struct managed *managed = conn->managed;

	if (managed->closing)
		return;
	managed->closing = true;
	managed->linger_until = options_deadline(&conn->options, RDMAC_OPT_LINGER_MS);
	conn_arm_timer(conn);
	group_lock(managed->engine.group);
	managed->engine.send.shut = true;
	group_unlock(managed->engine.group);
	managed_tend(conn);
}

/* Whether ending the generation now could lose a result, or leave a request in doubt. */
static bool cut_could_hurt(const struct engine *engine)
{
	bool writes_are_safe = engine->conn->managed->both_exact ||
			       engine->conn->options.value[RDMAC_OPT_REPEAT_WRITES];
	unsigned int risky = OPS_ATOMIC | (writes_are_safe ? 0 : OP(RDMA_WRITE));

	for (uint32_t index = engine->send.done; index != engine->send.posted; index++)
		if (request_is(send_at(engine, index), risky))
			return true;
	return false;
}

/* Returns whether it has just become quiet. */
static bool tend_pause(struct managed *managed)
{
	struct engine *engine = &managed->engine;

	if (system_now() >= managed->pause_until) {
		engine->paused = false;
		engine_pump_sends(engine);
	} else if (!managed->quiet) {
		managed->quiet = !cut_could_hurt(engine);
		if (!managed->quiet)
			engine_checkpoint(engine);
		return managed->quiet;
	}
	return false;
}

void managed_tend(struct rdmac_conn *conn)
{
	struct managed *managed = conn->managed;
	struct engine *engine = &managed->engine;
	struct rdmac_lease *ready = conn->state == RDMAC_READY ? conn->current : NULL;
	bool quiet, all_sent, busy;

	if (conn->state == RDMAC_CLOSED)
		return;
	group_lock(engine->group);
	quiet = ready && engine->paused && tend_pause(managed);
	if (managed->closing && engine->send.posted == engine->send.tail)
		engine_checkpoint(engine);
	all_sent = engine->send.done == engine->send.tail && !engine->own_error.reason;
	busy = engine->blocked || engine->paused || managed->closing;
	group_unlock(engine->group);

	if (managed->closing && all_sent) {
		conn_close(conn, FAULT(REASON_CLOSED));
		return;
	}
	if (quiet)
		conn_tell(conn, (struct broker_message){ .type = BROKER_QUIET,
							 .attempt = conn->attempt });
	if (ready && busy && list_empty(&ready->watch_node))
		watch_generation(ready, NEVER);
	else if (ready && !busy && ready->deadline == NEVER)
		list_remove(&ready->watch_node);
}
