/*
 * ibv_modify_qp() and ibv_query_qp(). The layer learns from the first what the QP is connected to.
 * Once the program's own QP has been replaced it is in ERR, and the layer answers for it.
 */
#include "lib/adopt/cm_relay.h"
#include "lib/adopt/qp.h"

/* What can change in RTS, and be given to later generations. */
#define MASK_IN_RTS (IBV_QP_STATE | IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER)

#define KEEP(flag, member)                                                                         \
	do {                                                                                       \
		if (mask & (flag))                                                                 \
			kept->member = attr->member;                                               \
	} while (0)

static void keep_attributes(struct ibv_qp_attr *kept, const struct ibv_qp_attr *attr, int mask)
{
	KEEP(IBV_QP_STATE, qp_state);
	KEEP(IBV_QP_ACCESS_FLAGS, qp_access_flags);
	KEEP(IBV_QP_PKEY_INDEX, pkey_index);
	KEEP(IBV_QP_PORT, port_num);
	KEEP(IBV_QP_AV, ah_attr);
	KEEP(IBV_QP_PATH_MTU, path_mtu);
	KEEP(IBV_QP_DEST_QPN, dest_qp_num);
	KEEP(IBV_QP_SQ_PSN, sq_psn);
	KEEP(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
	KEEP(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
	KEEP(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
	KEEP(IBV_QP_RNR_RETRY, rnr_retry);
}

/* Whether the program takes its QP for working, while the real one is in ERR. */
static bool is_replaced(struct adopted_qp *qp)
{
	bool stands_in;

	if (!qp->recorder || !qp->is_connected || qp_is_borrowed(qp))
		return false;
	cq_lock(qp->send_cq);
	stands_in = qp->recording == RECORDING_ON || qp->recording == RECORDING_PEER_GONE;
	cq_unlock(qp->send_cq);
	return stands_in;
}

static enum ibv_qp_state next_state(const struct adopted_qp *qp, const struct ibv_qp_attr *attr,
				    int mask)
{
	return mask & IBV_QP_STATE ? attr->qp_state : qp->attr.qp_state;
}

static bool is_supported(const struct adopted_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	enum ibv_qp_state state = next_state(qp, attr, mask);

	if (mask & (IBV_QP_CAP | IBV_QP_ALT_PATH | IBV_QP_RATE_LIMIT))
		return false;
	return state < IBV_QPS_RTS || (state == IBV_QPS_RTS && (qp->attr.qp_state != IBV_QPS_RTS ||
								!(mask & ~MASK_IN_RTS)));
}

static void follow(struct adopted_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	enum ibv_qp_state before = qp->attr.qp_state, state = next_state(qp, attr, mask);

	keep_attributes(&qp->attr, attr, mask);
	if (before == IBV_QPS_RESET && state == IBV_QPS_INIT)
		recording_start(qp);
	if (qp->recorder)
		qp->recorder->options.value[RDMAC_OPT_READS] =
			MAX(MAX(qp->attr.max_rd_atomic, qp->attr.max_dest_rd_atomic), 1);
	if (before == IBV_QPS_INIT && state == IBV_QPS_RTR)
		qp_claim(qp);
	else if (before == IBV_QPS_RTR && state == IBV_QPS_RTS)
		recording_start_sends(qp);
}

/* A QP that is in use has the old access flags, so a change of them takes a new one. */
static int modify_replaced(struct adopted_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	struct rdmac_conn *conn = qp->recorder;
	unsigned int access = qp->attr.qp_access_flags;

	if (next_state(qp, attr, mask) != IBV_QPS_RTS || !is_supported(qp, attr, mask))
		return EINVAL;
	follow(qp, attr, mask);
	qp->verbs->state = IBV_QPS_RTS;
	if (access != qp->attr.qp_access_flags && (conn->candidate || conn->current))
		conn_note_error(conn->candidate ? conn->candidate : conn->current,
				FAULT(REASON_REQUESTED));
	return 0;
}

/* The receives that are left in a retired SRQ have been posted again elsewhere. */
static bool may_reuse(const struct adopted_qp *qp)
{
	return !qp->srq || qp->attr.qp_state != IBV_QPS_RESET || qp->own.srq == qp->srq->home;
}

static int bring_up(struct adopted_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	int error;

	process_lock();
	if (!may_reuse(qp)) {
		process_unlock();
		return EINVAL;
	}
	if (qp_is_borrowed(qp) && !is_supported(qp, attr, mask))
		recording_give_back(qp, FAULT_UNSUPPORTED(UNSUPPORTED_MODIFY));
	process_unlock();
	error = ibv_modify_qp(qp->verbs, attr, mask);
	process_lock();
	if (is_replaced(qp))
		error = modify_replaced(qp, attr, mask);
	else if (!error)
		follow(qp, attr, mask);
	process_unlock();
	return error;
}

static int take_down(struct adopted_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	bool resets = attr->qp_state == IBV_QPS_RESET;
	int error;

	process_lock();
	qp->is_watched = false;
	if (resets)
		recording_abandon(qp);
	else
		recording_stop(qp);
	qp_withdraw(qp);
	qp->attr.qp_state = attr->qp_state;
	process_unlock();
	error = ibv_modify_qp(qp->verbs, attr, mask);
	if (resets) {
		process_lock();
		recording_free(qp);
		cm_relay_set_away(qp->verbs, false);
		qp->was_replaced = false;
		qp->error = 0;
		qp->attr = (struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET };
		process_unlock();
	}
	return error;
}

/* Of a QP that is not RC, only its SRQ and its revival need to know the state. */
static int modify_other(struct adopted_qp *qp, struct ibv_qp_attr *attr, int mask, bool ends)
{
	int error;

	process_lock();
	if (ends)
		datagrams_stop(qp);
	error = ends || may_reuse(qp) ? ibv_modify_qp(qp->verbs, attr, mask) : EINVAL;
	if (!error)
		qp->attr.qp_state = next_state(qp, attr, mask);
	process_unlock();
	return error;
}

int adopt_ibv_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask)
{
	struct adopted_qp *qp = object_find(verbs);
	bool ends = qp && (mask == IBV_QP_STATE || mask == (IBV_QP_STATE | IBV_QP_CUR_STATE)) &&
		    (attr->qp_state == IBV_QPS_RESET || attr->qp_state == IBV_QPS_ERR);
	int error;

	if (!qp || (verbs->qp_type != IBV_QPT_RC && !qp->srq && !qp->datagrams))
		return ibv_modify_qp(verbs, attr, mask);
	if (verbs->qp_type != IBV_QPT_RC)
		error = modify_other(qp, attr, mask, ends);
	else
		error = ends ? take_down(qp, attr, mask) : bring_up(qp, attr, mask);
	if (error)
		errno = error;
	return error;
}

int adopt_ibv_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask,
		       struct ibv_qp_init_attr *init)
{
	int error = ibv_query_qp(verbs, attr, mask, init);
	struct adopted_qp *qp = error ? NULL : object_find(verbs);

	if (!qp || attr->qp_state != IBV_QPS_ERR)
		return error;
	process_lock();
	if (qp_can_heal(qp) || is_replaced(qp))
		verbs->state = attr->qp_state = attr->cur_qp_state = qp->attr.qp_state;
	process_unlock();
	return 0;
}
