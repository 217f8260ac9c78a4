/*
 * With mlx5dv_init_obj() a program such as UCX takes the rings of a QP or a CQ, and works on them
 * without verbs. The layer would then miss requests, and must neither poll nor resize that CQ.
 */
#include "lib/adopt/qp.h"

static void stop_recording(struct adopted_qp *qp)
{
	qp->unsupported = FAULT_UNSUPPORTED(UNSUPPORTED_DIRECT_ACCESS);
	if (qp->srq)
		srq_stop_logging(qp->srq);
	if (qp_is_borrowed(qp))
		recording_give_back(qp, qp->unsupported);
}

static void take_qp(const struct ibv_qp *verbs)
{
	if (!context_find(verbs->context))
		return;
	process_lock();
	if (object_find(verbs))
		stop_recording(object_find(verbs));
	process_unlock();
}

static void take_cq(const struct ibv_cq *verbs)
{
	struct adopted_cq *cq = object_find(verbs);

	if (!cq)
		return;
	process_lock();
	cq->is_direct = true;
	list_each(qp, &cq->context->qps, struct adopted_qp, node)
		if (qp->send_cq == cq || qp->recv_cq == cq)
			stop_recording(qp);
	process_unlock();
}

static void take_srq(const struct ibv_srq *verbs)
{
	struct adopted_srq *srq = object_find(verbs);

	if (!srq)
		return;
	process_lock();
	srq_stop_logging(srq);
	process_unlock();
}

int adopt_mlx5dv_init_obj(struct mlx5dv_obj *objects, uint64_t kinds)
{
	if (kinds & MLX5DV_OBJ_QP)
		take_qp(objects->qp.in);
	if (kinds & MLX5DV_OBJ_CQ)
		take_cq(objects->cq.in);
	if (kinds & MLX5DV_OBJ_SRQ)
		take_srq(objects->srq.in);
	return preload->real.mlx5dv_init_obj(objects, kinds);
}
