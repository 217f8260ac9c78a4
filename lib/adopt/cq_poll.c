/* ibv_poll_cq(), and the ways by which a completion reaches a CQ's backlog. */
#include <stdlib.h>

#include "lib/adopt/qp.h"
#include "lib/client/agent.h"

#define BATCH 32
/* No more is polled for a CQ with a backlog this long, which only a CQ overrun leads to. */
#define BACKLOG_MAX ((size_t)1 << 23)

static struct ibv_wc *backlog_at(const struct backlog *backlog, size_t index)
{
	return &backlog->entries[(backlog->first + index) & (backlog->size - 1)];
}

static bool backlog_has_room(struct backlog *backlog, size_t more)
{
	struct backlog larger = { .count = backlog->count, .size = MAX(backlog->size, BATCH) };

	if (backlog->count + more <= backlog->size)
		return true;
	while (larger.size < backlog->count + more)
		larger.size *= 2;
	larger.entries =
		larger.size <= BACKLOG_MAX ? malloc(larger.size * sizeof(struct ibv_wc)) : NULL;
	if (!larger.entries)
		return false;
	for (size_t i = 0; i < backlog->count; i++)
		larger.entries[i] = *backlog_at(backlog, i);
	free(backlog->entries);
	*backlog = larger;
	return true;
}

/* If there is no room, the CQ has been overrun. */
static void backlog_add(struct adopted_cq *cq, const struct ibv_wc *wc)
{
	if (backlog_has_room(&cq->backlog, 1))
		*backlog_at(&cq->backlog, cq->backlog.count++) = *wc;
	else
		cq->overrun = true;
}

static int backlog_take(struct backlog *backlog, int count, struct ibv_wc *wc)
{
	int stored = MIN((size_t)count, backlog->count);

	for (int i = 0; i < stored; i++)
		wc[i] = *backlog_at(backlog, i);
	backlog->first += stored;
	backlog->count -= stored;
	return stored;
}

void cq_purge(struct adopted_cq *cq, uint32_t qpn)
{
	struct backlog *backlog = &cq->backlog;
	size_t kept = 0;

	for (size_t i = 0; i < backlog->count; i++)
		if (backlog_at(backlog, i)->qp_num != qpn)
			*backlog_at(backlog, kept++) = *backlog_at(backlog, i);
	backlog->count = kept;
}

void cq_deliver(struct adopted_cq *cq, const struct ibv_wc *wc)
{
	backlog_add(cq, wc);
	if (cq->armed)
		cq->needs_doorbell = cq->set->needs_doorbells = true;
}

void cq_set_deliver(struct cq_set *set)
{
	int polled = BATCH;

	while (polled == BATCH) {
		struct rdmac_conn *conns[BATCH];
		struct ibv_wc wc[BATCH];

		polled = group_poll(set->group, BATCH, wc, conns);
		for (int i = 0; i < polled; i++)
			if (conns[i])
				qp_deliver(conns[i]->context, &wc[i]);
	}
	if (set->needs_doorbells)
		cq_set_ring_doorbells(set);
}

static inline struct cq_member *member_of(struct adopted_cq *cq, const struct ibv_wc *wc)
{
	struct cq_member **recent = &cq->recent[wc->qp_num % RECENT_MEMBERS];

	if (unlikely(!*recent || (*recent)->qpn != wc->qp_num))
		*recent = table_find(&cq->members, &wc->qp_num, sizeof(wc->qp_num));
	return *recent;
}

/* A QP that is no member is a doorbell, one that has been destroyed, or a vendor's own kind. */
static void dispatch(struct adopted_cq *cq, struct ibv_wc *wc, int count)
{
	for (int i = 0; i < count; i++) {
		struct cq_member *member = member_of(cq, &wc[i]);

		if (member ? qp_take_completion(member, cq, &wc[i]) : !wr_id_is_ours(wc[i].wr_id))
			backlog_add(cq, &wc[i]);
	}
}

/* Returns the provider's error, if there is one. */
static int drain_until(struct adopted_cq *cq, size_t enough)
{
	int polled = BATCH;

	while (polled == BATCH && cq->backlog.count < enough &&
	       backlog_has_room(&cq->backlog, BATCH)) {
		struct ibv_wc wc[BATCH];

		polled = cq->poll(cq->verbs, BATCH, wc);
		dispatch(cq, wc, polled);
	}
	return MIN(polled, 0);
}

void cq_drain(struct adopted_cq *cq)
{
	drain_until(cq, SIZE_MAX);
}

void cq_set_collect(struct rdmac_group *group)
{
	struct cq_set *set = group->context;

	list_each(cq, &set->cqs, struct adopted_cq, set_node)
		cq_drain(cq);
	cq_set_deliver(set);
}

/* Returns how many of the leading completions the fast paths of their QPs have rewritten. */
INLINED int complete_in_fast_paths(struct adopted_cq *cq, struct ibv_wc *wc, int count)
{
	int done = 0;

	while (done < count) {
		const struct cq_member *member = cq->recent[wc->qp_num % RECENT_MEMBERS];
		struct replay_queue *queue =
			member && member->qpn == wc->qp_num && member->generation
				? member->generation->replay_queue
				: NULL;
		struct fast_path *fast_path;
		uint32_t qpn = wc->qp_num, own_qpn;

		if (unlikely(!queue || !fast_path_is_open(queue)))
			break;
		fast_path = &queue->conn->fast_path;
		fast_path_see_posts(fast_path);
		own_qpn = member->qp->own.qpn;
		do {
			if (unlikely(!fast_path_complete(fast_path, wc)))
				return done;
			wc->qp_num = own_qpn;
		} while (++done < count && (++wc)->qp_num == qpn);
	}
	return done;
}

/* Returns false if the completion needs more than to be rewritten. */
static inline bool complete_in_place(struct adopted_cq *cq, struct ibv_wc *wc)
{
	const struct cq_member *member = member_of(cq, wc);

	if (wc->status)
		return false;
	if (!member)
		return !wr_id_is_ours(wc->wr_id);
	if (member->srq && (wc->opcode & IBV_WC_RECV))
		return srq_complete_in_place(member, wc);
	if (member->generation)
		return complete_in_fast_paths(cq, wc, 1);
	return !member->qp->datagrams && !wr_id_is_managed(wc->wr_id);
}

static inline bool set_has_more(const struct cq_set *set)
{
	return set && (set->generations_away || !list_empty(&set->group->ready));
}

static bool any_has_failed(const struct ibv_wc *wc, int count)
{
	for (int i = 0; i < count; i++)
		if (wc[i].status != IBV_WC_SUCCESS)
			return true;
	return false;
}

/* wc[stored] up to wc[polled] have been polled, and not dispatched. It releases the CQ's lock. */
static __attribute__((noinline)) int poll_slowly(struct adopted_cq *cq, int count,
						 struct ibv_wc *wc, int stored, int polled)
{
	int error, cancel_state = cancellation_off();
	bool was_rung = cq->is_rung;

	cq->is_rung = false;
	dispatch(cq, wc + stored, polled - stored);
	/* The doorbell's flushes must not pile up behind a backlog that never empties. */
	error = drain_until(cq, was_rung ? SIZE_MAX : (size_t)(count - stored));
	if (set_has_more(cq->set))
		cq_set_deliver(cq->set);
	stored += backlog_take(&cq->backlog, count - stored, wc + stored);
	if (was_rung)
		cq_announce_backlog(cq);
	if (cq->overrun)
		error = -EOVERFLOW;
	cq_unlock(cq);
	cancellation_restore(cancel_state);
	/*
	 * A program that has seen an error may exit before the agent next runs. The agent may also
	 * have taken the report, and not have sent it yet.
	 */
	if (qp_reports_wait() || any_has_failed(wc, stored)) {
		process_lock();
		qp_send_reports();
		agent_flush(process.client->agent);
		process_unlock();
	}
	return stored ? stored : error;
}

/* As poll_slowly(), for completions that may still need no backlog. */
static __attribute__((noinline)) int poll_rest(struct adopted_cq *cq, int count, struct ibv_wc *wc,
					       int done, int polled)
{
	for (; done < polled; done++)
		if (!complete_in_place(cq, &wc[done]))
			return poll_slowly(cq, count, wc, done, polled);
	cq_unlock(cq);
	return polled;
}

/* It releases the CQ's lock. */
INLINED int poll_locked(struct adopted_cq *cq, int count, struct ibv_wc *wc)
{
	int polled, done;

	if (unlikely(cq->backlog.count || cq->overrun || set_has_more(cq->set)))
		return poll_slowly(cq, MAX(count, 0), wc, 0, 0);
	polled = cq->poll(cq->verbs, count, wc);
	done = complete_in_fast_paths(cq, wc, polled);
	if (unlikely(done < polled))
		return poll_rest(cq, count, wc, done, polled);
	cq_unlock(cq);
	return polled;
}

static __attribute__((noinline)) int poll_any_cq(struct ibv_cq *verbs, int count, struct ibv_wc *wc)
{
	struct adopted_cq *cq = object_find(verbs);

	if (!cq)
		return context_find(verbs->context)->ops.poll_cq(verbs, count, wc);
	cq_lock(cq);
	return poll_locked(cq, count, wc);
}

int adopt_poll_cq(struct ibv_cq *verbs, int count, struct ibv_wc *wc)
{
	struct adopted_cq *cq = object_find_first(verbs);

	if (unlikely(!cq))
		return poll_any_cq(verbs, count, wc);
	cq_lock(cq);
	return poll_locked(cq, count, wc);
}
