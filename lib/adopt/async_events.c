/*
 * Keeps from the program the asynchronous events that would make it give up a QP that is being
 * healed, and those of the layer's own QPs, which it does not know. It gets
 * IBV_EVENT_SM_CHANGE in their place, which means nothing on RoCE.
 */
#include "lib/adopt/qp.h"
#include "lib/client/watch.h"

static bool is_of_qp(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_PATH_MIG:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return true;
	default:
		return false;
	}
}

/* If any RC QP on the port will fail with it, the program must know. */
static bool port_is_covered(const struct adopted_context *context, int port)
{
	bool any = false;

	list_each(qp, &context->qps, struct adopted_qp, node) {
		if (!qp->is_connected || qp->attr.port_num != port)
			continue;
		if (!qp_can_heal(qp))
			return false;
		any = true;
	}
	return any;
}

/* For a plain timeout, irdma raises the first of these and bnxt_re the second. */
static bool may_be_timeout(const struct adopted_context *context, enum ibv_event_type type)
{
	return type == IBV_EVENT_QP_FATAL ||
	       (type == IBV_EVENT_QP_ACCESS_ERR && !context->device->names_failed_send);
}

/* The event may be from before a RESET, so it counts only for a QP that is in ERR. */
static void note_last_wqe(struct rdmac_lease *generation)
{
	watch_check(generation);
	generation->last_wqe_reached |= generation->failing;
}

static void note_own_last_wqe(const struct adopted_context *context, uint32_t qpn)
{
	list_each(qp, &context->qps, struct adopted_qp, node)
		list_each(member, &qp->generations, struct cq_member, node)
			if (member->qpn == qpn && generation_is_at_home(member->generation)) {
				note_last_wqe(member->generation);
				return;
			}
}

/* A program waits for this event before it destroys the QP, so it gets it when the QP ends. */
static bool defers_last_wqe(struct adopted_qp *qp)
{
	bool defers;

	if (!qp->recorder)
		return false;
	if (qp_can_heal(qp) && qp->own.generation)
		note_last_wqe(qp->own.generation);
	cq_lock(qp->send_cq);
	defers = qp->hid_last_wqe = qp_keeps_errors(qp) || qp->recording == RECORDING_PEER_GONE;
	cq_unlock(qp->send_cq);
	if (!defers)
		raised_event_cancel(&qp->last_wqe);
	return defers;
}

void qp_release_last_wqe(struct adopted_qp *qp)
{
	if (qp->hid_last_wqe && !qp->is_abandoned)
		raised_event_raise_soon(&qp->last_wqe);
	qp->hid_last_wqe = false;
}

static bool is_hidden(const struct adopted_context *context, const struct ibv_async_event *event)
{
	struct adopted_qp *qp = is_of_qp(event) ? object_find(event->element.qp) : NULL;
	struct adopted_srq *srq = event->event_type == IBV_EVENT_SRQ_LIMIT_REACHED
					  ? object_find(event->element.srq)
					  : NULL;

	if (event->event_type == IBV_EVENT_PORT_ERR)
		return port_is_covered(context, event->element.port_num);
	if (srq)
		srq_set_limit(srq, 0);
	if (qp && event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED)
		return defers_last_wqe(qp);
	return qp && may_be_timeout(context, event->event_type) && qp_can_heal(qp);
}

/* The program may have seen the fd readable, so waiting for another event could block it. */
static void replace(struct adopted_context *context, uint32_t own_qpn,
		    struct ibv_async_event *event)
{
	int port = event->event_type == IBV_EVENT_PORT_ERR ? event->element.port_num : 1;

	if (!raised_event_take(context, own_qpn, event))
		*event = (struct ibv_async_event){ .element.port_num = port,
						   .event_type = IBV_EVENT_SM_CHANGE };
}

int adopt_ibv_get_async_event(struct ibv_context *verbs, struct ibv_async_event *event)
{
	int error = ibv_get_async_event(verbs, event);
	struct adopted_context *context = error ? NULL : context_find(verbs);
	uint32_t own_qpn = 0;

	if (!context)
		return error;
	/* The layer destroys its QPs under the client's lock, and that waits for this. */
	if (is_of_qp(event) && event->element.qp->qp_context == OWN_QP_CONTEXT) {
		own_qpn = event->element.qp->qp_num;
		ibv_ack_async_event(event);
	}
	process_lock();
	if (own_qpn) {
		if (event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED)
			note_own_last_wqe(context, own_qpn);
		replace(context, own_qpn, event);
	} else if (is_hidden(context, event)) {
		ibv_ack_async_event(event);
		replace(context, 0, event);
	}
	process_unlock();
	return 0;
}
