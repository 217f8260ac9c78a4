/* Measures each kind of connection's progress, and enforces the limit. See outage.h. */
#include "lib/client/outage.h"

#include "lib/base/system.h"
#include "lib/client/managed/managed.h"
#include "lib/client/watch.h"

#define CHECKS_PER_LIMIT 4
#define NO_SEND UINT64_MAX

/* It is negative if there is no limit. */
static usec_t limit_of(const struct rdmac_conn *conn)
{
	const struct rdmac_options *options = &conn->options;

	return options->value[options->adopted ? RDMAC_OPT_GIVE_UP_MS : RDMAC_OPT_STALL_MS] * MSEC;
}

static bool sends_keepalives(const struct rdmac_conn *conn)
{
	return conn->managed && !conn->options.adopted;
}

static void check_later(struct rdmac_conn *conn)
{
	watch_deadline(conn->client, &conn->outage.timer,
		       system_now() + limit_of(conn) / CHECKS_PER_LIMIT);
}

static void restart_count(struct rdmac_conn *conn)
{
	conn->outage.failed_checks = 0;
	check_later(conn);
}

/* Progress is not read yet, so that an outage which is soon over costs no query. */
static void begin(struct rdmac_conn *conn)
{
	if (limit_of(conn) < 0)
		return;
	conn->outage.has_progress = false;
	restart_count(conn);
}

void outage_end(struct rdmac_conn *conn)
{
	timer_stop(&conn->outage.timer);
}

/* Returns whether there has been any since the last call. */
static bool note_progress(struct outage *outage, uint64_t progress)
{
	bool changed = outage->has_progress && progress != outage->progress;

	outage->progress = progress;
	outage->has_progress = true;
	return changed;
}

/* Receives do not count: a peer can go on sending while it takes none of our messages. */
static uint64_t send_progress(struct rdmac_conn *conn)
{
	struct replay_queue *queue = &conn->managed->replay_queue;
	struct outage *outage = &conn->outage;
	uint32_t done;

	replay_queue_lock(queue);
	done = queue->send.done;
	if (outage->awaits_keepalive && !queue->checkpointing) {
		outage->awaits_keepalive = false;
		outage->keepalives++;
	}
	replay_queue_unlock(queue);
	return (uint64_t)outage->keepalives << 32 | done;
}

/* The first look counts as progress, because nothing need have been outstanding before it. */
static bool sends_have_progressed(struct rdmac_conn *conn)
{
	struct outage *outage = &conn->outage;
	bool first = !outage->has_progress;

	if (note_progress(outage, send_progress(conn)) || first)
		return true;
	if (conn->state != RDMAC_READY)
		return false;
	generation_peek(conn->current); /* the application may not be polling */
	return note_progress(outage, send_progress(conn));
}

/*
 * Returns whether it posted one. Sends that the library holds back for a move do not stop a
 * keepalive. A daemon that dies during the move therefore does not make the connection look stuck.
 * An rkey lookup does stop it: the keepalive would overtake the send, and hide that it is stuck.
 */
static bool keep_alive(struct rdmac_conn *conn)
{
	struct replay_queue *queue = &conn->managed->replay_queue;
	bool had_checkpoint, posted;

	replay_queue_lock(queue);
	had_checkpoint = queue->checkpointing;
	if (!queue->looking_up && queue->send.posted - queue->send.done <= queue->unsignalled) {
		replay_queue_force_checkpoint(queue);
		conn->outage.awaits_keepalive = queue->checkpointing;
	}
	posted = queue->checkpointing && !had_checkpoint;
	replay_queue_unlock(queue);
	return posted;
}

/* Returns the index of the adopted send that waits for the peer, or NO_SEND. */
static uint64_t waiting_send(const struct rdmac_conn *conn)
{
	const struct replay_queue *queue = conn->managed ? &conn->managed->replay_queue : NULL;
	uint64_t index = NO_SEND;

	if (!queue)
		return index;
	group_lock_keeping_fast_paths(queue->group);
	if (queue->blocked && (queue->looking_up || queue->peer_refuses_atomics))
		index = queue->send.posted;
	group_unlock(queue->group);
	return index;
}

/* Returns false, and leaves `attr` alone, if the connection has no working QP. */
static bool query_psns(const struct rdmac_conn *conn, struct ibv_qp_attr *attr)
{
	struct ibv_qp_init_attr init;

	return conn->current && conn->current->stage == STAGE_READY &&
	       !ibv_query_qp(conn->current->qp, attr, IBV_QP_RQ_PSN | IBV_QP_SQ_PSN, &init);
}

/* A packet that is sent counts too, because the QP soon fails if it gets no answer. */
static uint64_t raw_progress(const struct rdmac_conn *conn)
{
	struct ibv_qp_attr attr = { 0 };

	return query_psns(conn, &attr) ? (uint64_t)attr.rq_psn << 32 | attr.sq_psn
				       : conn->outage.progress;
}

/* A program's QP may retry for ever, so its sends count only when they complete. */
static uint64_t adopted_progress(const struct rdmac_conn *conn)
{
	const struct replay_queue *queue = &conn->managed->replay_queue;
	struct ibv_qp_attr attr = { 0 };
	uint32_t done;

	if (query_psns(conn, &attr))
		generation_peek(conn->current);
	group_lock(queue->group);
	done = replay_queue_progress(queue);
	group_unlock(queue->group);
	return (uint64_t)attr.rq_psn << 32 | done;
}

static bool passive_check_passes(struct rdmac_conn *conn, uint64_t waiting)
{
	uint64_t progress = waiting;

	if (waiting == NO_SEND)
		progress = conn->managed ? adopted_progress(conn) : raw_progress(conn);
	if (note_progress(&conn->outage, progress))
		return true;
	/* Without a daemon, nothing would say that the path has returned. */
	return waiting == NO_SEND && conn->state == RDMAC_READY && !conn->client->registered;
}

static struct fault ending_of(const struct rdmac_conn *conn)
{
	if (conn->options.adopted)
		return fault_attribute(FAULT(REASON_GAVE_UP), &conn->stall);
	if (conn->state == RDMAC_RECOVERING)
		return fault_attribute(FAULT(REASON_NO_PROGRESS), &conn->last_error);
	return conn->stalled ? fault_attribute(FAULT(REASON_NO_PROGRESS), &conn->stall)
			     : FAULT(REASON_NO_PROGRESS);
}

static void count_check(struct rdmac_conn *conn, bool passed, unsigned int failures_max)
{
	if (passed)
		restart_count(conn);
	else if (++conn->outage.failed_checks < failures_max)
		check_later(conn);
	else
		conn_close(conn, ending_of(conn));
}

static void check_with_keepalive(struct rdmac_conn *conn)
{
	bool passed = sends_have_progressed(conn);
	bool posted = conn->state == RDMAC_READY && keep_alive(conn);

	/* After a recovery, the last check can be the first to ask. It then waits for the answer.
	 */
	count_check(conn, passed, CHECKS_PER_LIMIT + posted);
}

static void check_passively(struct rdmac_conn *conn)
{
	uint64_t waiting = waiting_send(conn);

	if (waiting != NO_SEND || conn->state == RDMAC_RECOVERING ||
	    (conn->state == RDMAC_READY && conn->stalled))
		count_check(conn, passive_check_passes(conn, waiting), CHECKS_PER_LIMIT);
}

static void on_timer(void *owner)
{
	struct rdmac_conn *conn = owner;

	if (sends_keepalives(conn))
		check_with_keepalive(conn);
	else
		check_passively(conn);
}

void outage_init(struct rdmac_conn *conn)
{
	timer_init(&conn->outage.timer, &conn->client->deadlines, on_timer, conn);
}

void outage_on_ready(struct rdmac_conn *conn)
{
	struct replay_queue *queue;
	bool has_sends;

	if (!sends_keepalives(conn) || limit_of(conn) < 0) {
		outage_end(conn);
		return;
	}
	queue = &conn->managed->replay_queue;
	replay_queue_lock(queue);
	has_sends = queue->send.done != queue->send.tail;
	replay_queue_unlock(queue);
	/* The probe has reached the peer, but that is no progress for sends that never complete. */
	if (!has_sends || !timer_running(&conn->outage.timer))
		begin(conn);
}

void outage_on_stall(struct rdmac_conn *conn)
{
	if (!sends_keepalives(conn))
		begin(conn);
}

void outage_on_fault(struct rdmac_conn *conn)
{
	if (conn->options.adopted || limit_of(conn) < 0)
		return; /* the deadline of a recovery has an adopted QP's limit */
	if (!conn->managed && !conn->stalled) {
		begin(conn);
	} else if (conn->managed) {
		if (sends_have_progressed(conn))
			restart_count(conn);
		conn->outage.awaits_keepalive = false;
	}
}

void outage_check_sends(struct rdmac_conn *conn)
{
	if (!timer_running(&conn->outage.timer) && waiting_send(conn) != NO_SEND)
		begin(conn);
}
