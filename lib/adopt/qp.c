/* Creating and destroying the program's QPs. */
#include "lib/adopt/qp.h"

#include <stdlib.h>
#include <string.h>

#include "lib/adopt/cm_relay.h"

/* mlx5 would then abort the program if it met the agent in one of its locks. */
static bool takes_no_locks(const struct device *device)
{
	const char *setting = getenv("MLX5_SINGLE_THREADED");

	return device->vendor == MELLANOX_VENDOR && setting && !strcmp(setting, "1");
}

static struct fault find_unsupported(const struct adopted_qp *qp)
{
	if (qp->verbs->srq && !qp->srq)
		return FAULT_UNSUPPORTED(UNSUPPORTED_SRQ);
	if (!qp->send_cq || !qp->recv_cq)
		return FAULT_UNSUPPORTED(UNSUPPORTED_CQ);
	if (qp->send_cq->is_direct || qp->recv_cq->is_direct)
		return FAULT_UNSUPPORTED(UNSUPPORTED_DIRECT_ACCESS);
	if (takes_no_locks(qp->context->device))
		return FAULT_UNSUPPORTED(UNSUPPORTED_SINGLE_THREADED);
	return qp->pd ? FAULT(REASON_NONE) : FAULT_NO_MEMORY;
}

static void count_as_user(const struct adopted_qp *qp, int by)
{
	if (qp->send_cq)
		qp->send_cq->users += by;
	if (qp->recv_cq)
		qp->recv_cq->users += by;
}

/* Without memory the QP stays unknown, and works as it would without the layer. */
static struct adopted_qp *qp_add(struct adopted_context *context, struct ibv_qp *verbs,
				 const struct ibv_qp_cap *cap, bool signals_all,
				 struct real_srq *srq)
{
	struct adopted_qp *qp = calloc(1, sizeof(*qp));

	if (!qp)
		return NULL;
	qp->verbs = verbs;
	qp->context = context;
	qp->send_cq = verbs->send_cq ? object_find(verbs->send_cq) : NULL;
	qp->recv_cq = verbs->recv_cq ? object_find(verbs->recv_cq) : NULL;
	qp->own = (struct cq_member){ .qp = qp, .qpn = verbs->qp_num, .srq = srq };
	qp->srq = srq ? srq->srq : NULL;
	qp->cap = *cap;
	if (srq)
		qp->cap.max_recv_wr = 0;
	raised_event_init(&qp->last_wqe, context,
			  (struct ibv_async_event){ .element.qp = verbs,
						    .event_type = IBV_EVENT_QP_LAST_WQE_REACHED });
	qp->signals_all = signals_all;
	list_init(&qp->node);
	list_init(&qp->pd_node);
	list_init(&qp->srq_node);
	list_init(&qp->generations);
	list_init(&qp->report_node);
	if (cq_member_add(&qp->own) || object_add(verbs, qp)) {
		cq_member_remove(&qp->own);
		free(qp);
		return NULL;
	}
	count_as_user(qp, 1);
	list_append(&context->qps, &qp->node);
	qp->pd = verbs->qp_type == IBV_QPT_RC ? pd_get(context, verbs->pd) : NULL;
	if (qp->pd)
		list_append(&qp->pd->qps, &qp->pd_node);
	qp->unsupported = find_unsupported(qp);
	return qp;
}

/* `made` is NULL if the provider has failed. Returns NULL, with errno unchanged, if the QP is
 * unknown. */
static struct adopted_qp *take_new_qp(struct adopted_context *context, struct ibv_qp *made,
				      const struct ibv_qp_cap *cap, bool signals_all,
				      struct real_srq *srq)
{
	int saved_errno = errno;
	struct adopted_qp *qp = made ? qp_add(context, made, cap, signals_all, srq) : NULL;

	if (made && !qp && srq)
		srq_stop_logging(srq->srq);
	srq_add_qp(srq, qp);
	errno = saved_errno;
	return qp;
}

struct ibv_qp *adopt_ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct adopted_context *context = context_find(pd->context);
	struct ibv_srq *asked = attr->srq;
	struct adopted_qp *qp;
	struct real_srq *srq;
	struct ibv_qp *made;

	if (!context)
		return ibv_create_qp(pd, attr);
	if (!srq_admit(&attr->srq, attr->send_cq, attr->recv_cq, &srq))
		return NULL;
	made = WITH_ROOM(pd->context, 0, ibv_create_qp(pd, attr));
	attr->srq = asked;
	process_lock();
	qp = take_new_qp(context, made, &attr->cap, attr->sq_sig_all, srq);
	if (qp)
		datagrams_start(qp);
	process_unlock();
	return made;
}

static void attach_extended(struct adopted_qp *qp, const struct ibv_qp_init_attr_ex *attr)
{
	if (!extended_qp_is_supported(attr)) {
		qp->unsupported = FAULT_UNSUPPORTED(UNSUPPORTED_QP);
	} else if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
		qp->extended = extended_qp_attach(ibv_qp_to_qp_ex(qp->verbs), &qp->cap);
		if (!qp->extended)
			qp->unsupported = FAULT_NO_MEMORY;
	}
}

struct ibv_qp *adopt_create_qp_ex(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *attr)
{
	struct adopted_context *context = context_find(verbs);
	struct ibv_srq *asked = attr->srq;
	struct adopted_qp *qp;
	struct real_srq *srq;
	struct ibv_qp *made;

	if (!srq_admit(&attr->srq, attr->send_cq, attr->recv_cq, &srq))
		return NULL;
	made = WITH_ROOM(verbs, 0, context->create_qp_ex(verbs, attr));
	attr->srq = asked;
	process_lock();
	qp = take_new_qp(context, made, &attr->cap, attr->sq_sig_all, srq);
	if (qp && !qp->unsupported.reason)
		attach_extended(qp, attr);
	if (qp && !(attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))
		datagrams_start(qp);
	process_unlock();
	return made;
}

/* This does not touch the real QP, whose address and number may already be another's. */
static void free_rest(struct adopted_qp *qp)
{
	recording_free(qp);
	srq_remove_qp(qp);
	cq_member_remove(&qp->own);
	if (qp->srq)
		srq_leave(qp->srq, qp->own.srq);
	datagrams_free(qp);
	attention_remove(process.client, &qp->report_node); /* a poll may have added it again */
	count_as_user(qp, -1);
	list_remove(&qp->node);
	list_remove(&qp->pd_node);
	free(qp);
}

static void forget(struct adopted_qp *qp)
{
	recording_abandon(qp);
	datagrams_stop(qp);
	qp_withdraw(qp);
	raised_event_cancel(&qp->last_wqe);
	qp->is_dying = true;
	cm_relay_forget(qp->verbs);
	object_remove(qp->verbs);
}

void qp_free(struct adopted_qp *qp)
{
	forget(qp);
	extended_qp_free(qp->extended);
	free_rest(qp);
}

int adopt_ibv_destroy_qp(struct ibv_qp *verbs)
{
	struct adopted_qp *qp = object_find(verbs);
	int error;

	if (!qp)
		return ibv_destroy_qp(verbs);
	process_lock();
	forget(qp);
	list_remove(&qp->node);
	extended_qp_free(qp->extended);
	process_unlock();
	error = ibv_destroy_qp(verbs);
	process_lock();
	free_rest(qp);
	process_unlock();
	return error;
}
