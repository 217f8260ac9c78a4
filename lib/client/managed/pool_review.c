/*
 * The agent's periodic review of a pool. It keeps receives flowing while the application does not
 * poll, and retires an SRQ when members stay short of receives.
 */
#include "lib/base/system.h"
#include "lib/client/conn.h"
#include "lib/client/managed/receive_pool.h"
#include "lib/client/watch.h"

#define REVIEW_INTERVAL (100 * MSEC)
/* The pool waits twice as long each time that it retires an SRQ, until a message arrives. */
#define SHORTAGE_LIMIT_MIN (500 * MSEC)
#define SHORTAGE_LIMIT_MAX (8 * SECOND)
/*
 * Retiring an SRQ moves its QPs, so a peer's pool may suspect drops and retire its own SRQ in turn.
 * This limit makes that rare between idle hosts.
 */
#define MOVE_SHORTAGE_LIMIT_MAX (512 * SECOND)

void pool_review_start(struct receive_pool *pool)
{
	pool->shortage_limit = MAX(pool->shortage_limit, SHORTAGE_LIMIT_MIN);
	pool->move_shortage_limit = MAX(pool->move_shortage_limit, SHORTAGE_LIMIT_MIN);
	if (!timer_running(&pool->review))
		watch_deadline(pool->group->client, &pool->review, system_now() + REVIEW_INTERVAL);
}

/* The most that can be missing. A QP drops only a receive that was posted before it ended. */
static uint32_t most_dropped(const struct pool_srq *srq)
{
	uint64_t next_drop = 0;
	uint32_t count = 0;

	list_each(receive, &srq->posted, struct pool_receive, node) {
		next_drop = MAX(next_drop, receive->drops_before);
		if (next_drop++ >= srq->drops)
			break;
		count++;
	}
	return count;
}

/* Whether it is empty, or may have lost half of its receives. */
static bool is_short(const struct pool_srq *srq)
{
	return !list_empty(&srq->receivers) && !srq->has_advanced &&
	       2 * most_dropped(srq) >= srq->posted_count;
}

/* A retired SRQ comes last, because its receives are due to come back anyway. */
static bool has_more_to_give(const struct pool_srq *srq, const struct pool_srq *other)
{
	return srq->is_retired != other->is_retired ? other->is_retired
						    : srq->posted_count > other->posted_count;
}

/* The SRQ to retire for one that is short. NULL if the application has no receive posted. */
static struct pool_srq *find_source(const struct receive_pool *pool, struct pool_srq *short_srq)
{
	struct pool_srq *source = NULL;

	if (short_srq->posted_count)
		return short_srq;
	list_each(srq, &pool->srqs, struct pool_srq, node)
		if (srq->posted_count && (!source || has_more_to_give(srq, source)))
			source = srq;
	return source;
}

/* Returns whether members have waited for too long, and an SRQ is retired for them. */
static bool review_srq(struct receive_pool *pool, struct pool_srq *srq, usec_t now)
{
	struct pool_srq *source = is_short(srq) ? find_source(pool, srq) : NULL;
	bool suspects_moves = source == srq && !srq->has_unplanned_drop;
	usec_t shortage_limit = suspects_moves ? pool->move_shortage_limit : pool->shortage_limit;

	srq->has_advanced = false;
	if (srq->post_error)
		source = srq;
	else if (source && now < srq->supplied_at + shortage_limit)
		return false;
	srq->supplied_at = now;
	if (suspects_moves)
		pool->move_shortage_limit = MIN(2 * shortage_limit, MOVE_SHORTAGE_LIMIT_MAX);
	if (source)
		source->is_retired = true;
	return source;
}

/*
 * The daemon replaces a QP when that loses nothing, and keeps it while no new one could be made. So
 * the library itself ends only a QP that does not work, or whose daemon is too old to be asked.
 */
static void replace_qp(struct rdmac_lease *generation, bool was_asked)
{
	struct rdmac_conn *conn = generation->conn;
	bool daemon_is_old = !(conn->client->daemon_features & BROKER_FEATURE_ADOPTION);

	if (generation->stage != STAGE_READY || !conn->client->registered)
		return;
	if (daemon_is_old || (was_asked && conn->stalled))
		conn_note_error(generation, FAULT(REASON_REQUESTED));
	else
		conn_send(conn, (struct broker_message){ .type = BROKER_REPLACE });
}

static void replace_qps(struct pool_srq *srq, int post_error)
{
	list_each(generation, &srq->receivers, struct rdmac_lease, receiver_node)
		if (post_error)
			conn_note_error(generation, FAULT_CODE(REASON_QP_FAILED, post_error));
		else
			replace_qp(generation, srq->was_asked);
	srq->was_asked = true;
}

static void replace_retired_qps(struct receive_pool *pool)
{
	list_each(srq, &pool->srqs, struct pool_srq, node) {
		int post_error;

		group_lock_keeping_fast_paths(pool->group);
		post_error = srq->post_error;
		group_unlock(pool->group);
		if (srq->is_retired)
			replace_qps(srq, post_error);
	}
}

void pool_review(void *owner)
{
	struct receive_pool *pool = owner;
	struct rdmac_group *group = pool->group;
	bool is_due = false, is_needed;
	usec_t now = system_now();

	group_lock_keeping_fast_paths(group);
	if (!pool->has_received)
		group_poll_for_application(group);
	if (pool->has_received)
		pool->shortage_limit = pool->move_shortage_limit = SHORTAGE_LIMIT_MIN;
	pool->has_received = false;
	receive_pool_report_refused(pool);
	list_each(srq, &pool->srqs, struct pool_srq, node)
		is_due |= review_srq(pool, srq, now);
	is_needed = !list_empty(&pool->srqs) || !list_empty(&pool->refused);
	group_unlock(group);

	if (is_due) {
		pool->shortage_limit = MIN(2 * pool->shortage_limit, SHORTAGE_LIMIT_MAX);
		replace_retired_qps(pool);
	}
	if (is_needed)
		pool_review_start(pool);
}
