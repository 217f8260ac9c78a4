/* The lifetime of the program's SRQs, and of their QPs' place on them. */
#include "lib/adopt/srq.h"

#include <stdlib.h>

#include "lib/adopt/qp.h"

/* Without memory the SRQ stays unknown, and its QPs are not healed. */
static void srq_add(struct adopted_context *context, struct ibv_srq *verbs,
		    const struct ibv_srq_attr *attr)
{
	struct adopted_srq *srq = calloc(1, sizeof(*srq));

	if (!srq)
		return;
	srq->verbs = verbs;
	srq->context = context;
	srq->lock = &srq->own_lock;
	srq->is_logged = true;
	pthread_mutex_init(&srq->own_lock, NULL);
	list_init(&srq->real_srqs);
	list_init(&srq->held);
	list_init(&srq->node);
	list_init(&srq->qps);
	raised_event_init(&srq->limit_event, context,
			  (struct ibv_async_event){ .element.srq = verbs,
						    .event_type = IBV_EVENT_SRQ_LIMIT_REACHED });
	timer_init(&srq->timer, &process.client->deadlines, srq_on_timer, srq);
	process_lock();
	if (!request_log_init(&srq->log, attr->max_wr, attr->max_sge))
		srq->direct = srq->home = real_srq_borrow(srq);
	if (srq->home)
		list_append(&context->srqs, &srq->node);
	else
		srq_free(srq);
	process_unlock();
}

struct ibv_srq *adopt_ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct adopted_context *context = context_find(pd->context);
	struct ibv_srq *verbs = WITH_ROOM(pd->context, 0, ibv_create_srq(pd, attr));

	if (verbs && context)
		srq_add(context, verbs, &attr->attr);
	return verbs;
}

void srq_free(struct adopted_srq *srq)
{
	timer_stop(&srq->timer);
	raised_event_cancel(&srq->limit_event);
	list_each(real, &srq->real_srqs, struct real_srq, node)
		real_srq_free(real);
	if (srq->set) {
		srq->set->srqs--;
		cq_set_free_if_unused(srq->set);
	}
	list_remove(&srq->node);
	request_log_release(&srq->log);
	pthread_mutex_destroy(&srq->own_lock);
	free(srq);
}

int adopt_ibv_destroy_srq(struct ibv_srq *verbs)
{
	struct adopted_srq *srq = object_find(verbs);
	bool is_used;

	if (!srq)
		return ibv_destroy_srq(verbs);
	verbs = srq->verbs;
	process_lock();
	context_await_destroyer(srq->context);
	is_used = !list_empty(&srq->qps);
	if (!is_used)
		srq_free(srq);
	process_unlock();
	return is_used ? errno = EBUSY : ibv_destroy_srq(verbs);
}

bool srq_stop_logging(struct adopted_srq *srq)
{
	if (!srq_is_original(srq) || srq->retiring)
		return false;
	lock_current(&srq->lock);
	srq->is_logged = false;
	pthread_mutex_unlock(srq->lock);
	return true;
}

void srq_set_limit(struct adopted_srq *srq, uint32_t limit)
{
	lock_current(&srq->lock);
	srq->limit = limit;
	pthread_mutex_unlock(srq->lock);
}

/* The log cannot grow, so it ends with a resize. */
int adopt_ibv_modify_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attr, int mask)
{
	struct adopted_srq *srq = object_find(verbs);
	int error = 0;

	if (!srq)
		return ibv_modify_srq(verbs, attr, mask);
	process_lock();
	if ((mask & IBV_SRQ_MAX_WR) && attr->max_wr > srq->log.depth && !srq_stop_logging(srq))
		error = errno = EINVAL;
	if (!error)
		error = ibv_modify_srq(srq->verbs, attr, mask);
	if (!error && (mask & IBV_SRQ_LIMIT))
		srq_set_limit(srq, attr->srq_limit);
	process_unlock();
	return error;
}

/* Returns whether the layer will see the receives that complete on `recv_cq`, under one lock. */
static bool share_set(struct adopted_srq *srq, const struct adopted_cq *send_cq,
		      struct adopted_cq *recv_cq)
{
	struct cq_set *set = srq->set;

	if (!recv_cq || recv_cq->is_direct || (set && recv_cq->set && recv_cq->set != set))
		return false;
	set = cq_join_set(recv_cq, set || !send_cq ? set : send_cq->set);
	if (set && !srq->set) {
		set->srqs++;
		cq_set_take_lock(set, &srq->lock, &srq->set);
	}
	return set;
}

bool srq_admit(struct ibv_srq **verbs, struct ibv_cq *send_cq, struct ibv_cq *recv_cq,
	       struct real_srq **real)
{
	struct adopted_srq *srq = *verbs ? object_find(*verbs) : NULL;
	struct adopted_cq *cq = recv_cq ? object_find(recv_cq) : NULL;
	int error = 0;

	*real = NULL;
	if (!srq)
		return true;
	process_lock();
	if (!share_set(srq, send_cq ? object_find(send_cq) : NULL, cq)) {
		error = srq_stop_logging(srq) ? 0 : EOPNOTSUPP;
	} else if (srq->home->verbs == srq->verbs || !(error = -cq_prepare_events(cq))) {
		*real = srq->home;
		*verbs = srq->home->verbs;
		srq->home->users++;
		srq->qps_in_creation++;
	}
	process_unlock();
	if (error)
		errno = error;
	return !error;
}

void srq_add_qp(struct real_srq *real, struct adopted_qp *qp)
{
	if (!real)
		return;
	real->srq->qps_in_creation--;
	if (qp)
		list_append(&real->srq->qps, &qp->srq_node);
	else
		srq_leave(real->srq, real);
}

/* Soft-RoCE leaves a destroyed QP's completions in the CQ, and the log must see them. */
void srq_remove_qp(struct adopted_qp *qp)
{
	if (!qp->srq)
		return;
	cq_lock(qp->recv_cq);
	cq_drain(qp->recv_cq);
	srq_drop_held(qp->srq, qp);
	cq_unlock(qp->recv_cq);
	list_remove(&qp->srq_node);
}
