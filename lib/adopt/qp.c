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
	if (qp->verbs->srq)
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
				 const struct ibv_qp_cap *cap, bool signals_all)
{
	struct adopted_qp *qp = calloc(1, sizeof(*qp));

	if (!qp)
		return NULL;
	qp->verbs = verbs;
	qp->context = context;
	qp->send_cq = verbs->send_cq ? object_find(verbs->send_cq) : NULL;
	qp->recv_cq = verbs->recv_cq ? object_find(verbs->recv_cq) : NULL;
	qp->own = (struct cq_member){ .qp = qp, .qpn = verbs->qp_num };
	qp->cap = *cap;
	qp->signals_all = signals_all;
	list_init(&qp->node);
	list_init(&qp->pd_node);
	list_init(&qp->generations);
	list_init(&qp->report_node);
	timer_init(&qp->outage.timer, &process.client->deadlines, outage_on_timer, qp);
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

struct ibv_qp *adopt_ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct adopted_context *context = context_find(pd->context);
	struct ibv_qp *verbs = WITH_ROOM(pd->context, 0, ibv_create_qp(pd, attr));

	if (verbs && context) {
		process_lock();
		qp_add(context, verbs, &attr->cap, attr->sq_sig_all);
		process_unlock();
	}
	return verbs;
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
	struct ibv_qp *made = WITH_ROOM(verbs, 0, context->create_qp_ex(verbs, attr));
	struct adopted_qp *qp;

	if (!made)
		return NULL;
	process_lock();
	qp = qp_add(context, made, &attr->cap, attr->sq_sig_all);
	if (qp && !qp->unsupported.reason)
		attach_extended(qp, attr);
	process_unlock();
	return made;
}

/* This does not touch the real QP, whose address and number may already be another's. */
static void free_rest(struct adopted_qp *qp)
{
	recording_free(qp);
	cq_member_remove(&qp->own);
	attention_remove(process.client, &qp->report_node); /* a poll may have added it again */
	count_as_user(qp, -1);
	list_remove(&qp->node);
	list_remove(&qp->pd_node);
	free(qp);
}

static void forget(struct adopted_qp *qp)
{
	recording_abandon(qp);
	qp_withdraw(qp);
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
