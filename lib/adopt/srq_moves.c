/*
 * Choosing the real SRQ for each generation, retiring the one on the program's device, and ending
 * the staging once every QP is back.
 *
 * The QPs on a retiring SRQ may be working. So their daemon is asked to replace them, which it does
 * when that loses nothing. Those that are left after ASK_LIMIT are ended here.
 */
#include "lib/adopt/qp.h"
#include "lib/base/system.h"
#include "lib/client/watch.h"

#define ASK_LIMIT (2 * SECOND)
#define RETIRING_INTERVAL (2 * MSEC)
#define STAGING_INTERVAL (50 * MSEC)

static void review_in(struct adopted_srq *srq, usec_t delay)
{
	watch_deadline(process.client, &srq->timer, system_now() + delay);
}

/* Whether the program's own QP is on that SRQ, and the layer has no way to replace it. */
static bool is_unmatched_on(const struct adopted_qp *qp, const struct real_srq *real)
{
	return qp->own.srq == real && !qp->was_replaced && !qp_can_heal(qp);
}

static bool has_ended(const struct adopted_qp *qp)
{
	return qp->is_dying || qp->attr.qp_state == IBV_QPS_ERR || qp->error ||
	       (qp->is_connected && fault_peer_has_left(&qp->obstacle));
}

/* Ending such a QP would stop it for as long as its peer's daemon is away. */
static bool works_out_of_contact(const struct adopted_qp *qp)
{
	return qp->is_out_of_contact && qp_can_heal(qp) && qp->recorder->state == RDMAC_READY &&
	       !qp->recorder->stalled && generation_is_at_home(qp->recorder->current);
}

/* Whether the layer knows every receive on the program's device, and can replace every QP there. */
static bool can_retire_home(const struct adopted_srq *srq)
{
	list_each(qp, &srq->qps, struct adopted_qp, srq_node)
		if ((is_unmatched_on(qp, srq->home) && !has_ended(qp)) || works_out_of_contact(qp))
			return false;
	return srq->is_logged && !srq->qps_in_creation;
}

/* Counts the QPs that have an undrained generation on that SRQ, and visits the live ones. */
static unsigned int visit_users(const struct real_srq *real,
				void (*visit)(struct rdmac_lease *generation))
{
	unsigned int count = 0;

	list_each(qp, &real->srq->qps, struct adopted_qp, srq_node) {
		struct rdmac_lease *found =
			qp->own.srq == real && qp->own.generation && !qp->own.generation->drained
				? qp->own.generation
				: NULL;

		/* The newest, because ending one may destroy the others. */
		list_each(member, &qp->generations, struct cq_member, node)
			if (member->srq == real && !member->generation->drained)
				found = member->generation;
		count += found != NULL;
		if (found && visit && found->stage < STAGE_OVER)
			visit(found);
	}
	return count;
}

/* The caller has checked can_retire_home(). */
static int begin_retiring(struct adopted_srq *srq, bool with_staging)
{
	struct real_srq *next = real_srq_new(srq, NULL, with_staging);

	if (!next)
		return verbs_errno();
	lock_current(&srq->lock);
	srq->retiring = srq->home;
	srq->home = next;
	lock_release(srq->lock);
	srq->retiring_since = system_now();
	srq->has_asked = false;
	list_each(qp, &srq->qps, struct adopted_qp, srq_node)
		if (is_unmatched_on(qp, srq->retiring)) {
			if (!qp->is_dying)
				qp_move_to_error(qp->verbs);
			srq->retire_after = system_now() + LAST_WQE_GRACE;
		}
	review_in(srq, 0);
	return 0;
}

/*
 * Retires the real SRQ on the program's device, to get back the receives that failed QPs may have
 * dropped. If it cannot be retired, it has fewer receives than the program believes. When it may
 * have none at all, this refuses the new QP, so that the outage ends with an error and not with RNR
 * NAKs for ever.
 */
static int recover_lost_receives(struct adopted_srq *srq)
{
	const struct real_srq *home = srq->home;
	bool may_be_empty;
	int error;

	if (srq->retiring || !home->maybe_lost || (!home->had_fault && visit_users(home, NULL)))
		return 0;
	error = can_retire_home(srq) ? begin_retiring(srq, !srq->direct) : -EOPNOTSUPP;
	lock_current(&srq->lock);
	may_be_empty = srq->is_logged && srq->direct && srq->log.count &&
		       home->maybe_lost >= srq->log.count;
	lock_release(srq->lock);
	return may_be_empty ? error : 0;
}

static struct real_srq *find_away(const struct adopted_srq *srq, const struct domain_pd *away)
{
	list_each(real, &srq->real_srqs, struct real_srq, node)
		if (real->away == away && !real->maybe_lost)
			return real;
	return NULL;
}

static int prepare_home_for_staging(struct adopted_srq *srq)
{
	if (srq->direct == srq->home)
		return begin_retiring(srq, true);
	return srq->home->staging.mr ? 0 : real_srq_add_staging(srq->home);
}

static int reserve_away(struct adopted_srq *srq, struct domain_pd *away, struct real_srq **real)
{
	bool can_stage;
	int error;

	*real = find_away(srq, away);
	if (*real)
		return 0;
	lock_current(&srq->lock);
	can_stage = srq_can_stage(srq);
	lock_release(srq->lock);
	if (!can_stage || (srq->direct == srq->home && !can_retire_home(srq)))
		return -EOPNOTSUPP;
	*real = real_srq_new(srq, away, true);
	error = *real ? prepare_home_for_staging(srq) : verbs_errno();
	if (error)
		return error;
	lock_current(&srq->lock);
	srq_refill(srq);
	lock_release(srq->lock);
	return 0;
}

int srq_reserve(struct adopted_srq *srq, struct rdmac_lease *generation,
		struct ibv_qp_init_attr *attr)
{
	struct real_srq *real = NULL;
	int error = 0;

	if (generation_is_at_home(generation))
		error = recover_lost_receives(srq);
	else
		error = reserve_away(srq, generation->pd, &real);
	attr->srq = (real ? real : srq->home)->verbs;
	attr->cap.max_recv_wr = attr->cap.max_recv_sge = 0;
	return error;
}

struct real_srq *srq_join(struct adopted_srq *srq, const struct ibv_srq *verbs)
{
	list_each(real, &srq->real_srqs, struct real_srq, node)
		if (real->verbs == verbs) {
			real->users++;
			return real;
		}
	return NULL;
}

/* A QP that prevents retiring is not remembered, because it may be matched or gone soon. */
void srq_note_refusal(struct adopted_srq *srq)
{
	srq->home->could_not_leave |= can_retire_home(srq);
}

/*
 * After a planned move, the SRQ gets a dropped receive back only if the QP reached another device.
 * The daemon repeats a move that fails, so after a failure this returns true once more than half
 * the receives may be lost.
 */
bool srq_risks_receive(const struct rdmac_lease *generation)
{
	const struct adopted_qp *qp = generation->conn->context;
	struct adopted_srq *srq = qp->srq;
	bool may_be_short;

	if (!srq || srq->direct != srq->home ||
	    !vendor_drops_shared_receive(generation->pd->device->vendor))
		return false;
	lock_current(&srq->lock);
	may_be_short = srq->home->maybe_lost > srq->log.count / 2;
	lock_release(srq->lock);
	return (srq->home->could_not_leave && may_be_short) || !can_retire_home(srq);
}

/* A planned ending does not cause another, or one would spread from host to host. */
void srq_note_ending(struct real_srq *real, const struct rdmac_lease *generation)
{
	lock_current(&real->srq->lock);
	real->maybe_lost += vendor_drops_shared_receive(generation->pd->device->vendor);
	real->had_fault |= generation->fault.reason && !fault_is_planned(&generation->fault) &&
			   generation->fault.reason != REASON_INTERRUPTED &&
			   generation->conn->state != RDMAC_CLOSED;
	srq_refill(real->srq);
	lock_release(real->srq->lock);
}

/*
 * Some drivers delete the completions of a QP that is reset or destroyed. A staging buffer that the
 * QP has filled would then never come back.
 */
static void note_staging_may_be_lost(struct real_srq *real)
{
	real->maybe_lost += real->staging.mr != NULL;
}

void srq_note_abandoned(struct adopted_qp *qp)
{
	struct adopted_srq *srq = qp->srq;

	if (!srq)
		return;
	srq->retire_after = system_now() + LAST_WQE_GRACE;
	cq_lock(qp->recv_cq);
	cq_drain(qp->recv_cq);
	if (qp->is_connected && !qp->was_replaced)
		note_staging_may_be_lost(qp->own.srq);
	list_each(member, &qp->generations, struct cq_member, node)
		if (!member->generation->drained)
			note_staging_may_be_lost(member->srq);
	cq_unlock(qp->recv_cq);
}

void srq_leave(struct adopted_srq *srq, struct real_srq *real)
{
	if (real)
		real->users--;
	list_each(each, &srq->real_srqs, struct real_srq, node)
		real_srq_free_if_unused(each);
}

static void end_now(struct rdmac_lease *generation)
{
	conn_note_error(generation, FAULT(REASON_REQUESTED));
}

static void ask_to_replace(struct rdmac_lease *generation)
{
	if (generation->stage == STAGE_READY)
		conn_send(generation->conn, (struct broker_message){ .type = BROKER_REPLACE });
	else
		end_now(generation);
}

static void finish_retiring(struct adopted_srq *srq)
{
	struct real_srq *retired = srq->retiring;

	group_lock(srq->set->group);
	cq_set_collect(srq->set->group);
	retired->is_retired = true;
	srq->retiring = NULL;
	srq->direct = srq->home->staging.mr ? NULL : srq->home;
	request_log_recall_all(&srq->log);
	srq_refill(srq);
	cq_set_deliver(srq->set);
	group_unlock(srq->set->group);
	real_srq_drop_staging(retired);
	real_srq_free_if_unused(retired);
}

static void continue_retiring(struct adopted_srq *srq)
{
	usec_t elapsed = system_now() - srq->retiring_since;

	if (!srq->has_asked || elapsed >= ASK_LIMIT)
		visit_users(srq->retiring, srq->has_asked ? end_now : ask_to_replace);
	srq->has_asked = true;
	if (!visit_users(srq->retiring, NULL) && system_now() >= srq->retire_after)
		finish_retiring(srq);
}

/* A QP that is recovering may be about to try another device again. */
static bool all_are_home(const struct adopted_srq *srq)
{
	list_each(real, &srq->real_srqs, struct real_srq, node)
		if (real->away)
			return false;
	list_each(qp, &srq->qps, struct adopted_qp, srq_node)
		if (qp->recorder && qp->recorder->state == RDMAC_RECOVERING)
			return false;
	return true;
}

/*
 * Frees the staging buffers that have messages, as the program may have more receives than there
 * are buffers, and may not be polling. Returns whether the staging is over.
 */
static bool continue_staging(struct adopted_srq *srq)
{
	bool is_over;

	lock_current(&srq->lock);
	cq_set_collect(srq->set->group);
	if (!srq->direct && list_empty(&srq->held) && all_are_home(srq)) {
		srq->direct = srq->home;
		srq_refill(srq);
	}
	is_over = srq->direct && !staging_posted(&srq->home->staging);
	lock_release(srq->lock);
	if (is_over)
		real_srq_drop_staging(srq->home);
	return is_over;
}

void srq_on_timer(void *owner)
{
	struct adopted_srq *srq = owner;

	if (srq->retiring)
		continue_retiring(srq);
	if (srq->retiring)
		review_in(srq, RETIRING_INTERVAL);
	else if (!continue_staging(srq))
		review_in(srq, STAGING_INTERVAL);
}
