/*
 * Keeps from the program the asynchronous events that would make it give up a QP that is being
 * healed, and those of the layer's own QPs, which it does not know. It gets
 * IBV_EVENT_SM_CHANGE in their place, which means nothing on RoCE.
 */
#include "lib/adopt/qp.h"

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

static bool is_hidden(const struct adopted_context *context, const struct ibv_async_event *event)
{
	const struct adopted_qp *qp;

	if (event->event_type == IBV_EVENT_PORT_ERR)
		return port_is_covered(context, event->element.port_num);
	if (!is_of_qp(event))
		return false;
	if (event->element.qp->qp_context == OWN_QP_CONTEXT)
		return true;
	qp = may_be_timeout(context, event->event_type) ? object_find(event->element.qp) : NULL;
	return qp && qp_can_heal(qp);
}

/* The program may have seen the fd readable, so waiting for another event could block it. */
int adopt_ibv_get_async_event(struct ibv_context *verbs, struct ibv_async_event *event)
{
	int error = ibv_get_async_event(verbs, event);
	const struct adopted_context *context = error ? NULL : context_find(verbs);
	bool hidden;

	if (!context)
		return error;
	process_lock();
	hidden = is_hidden(context, event);
	process_unlock();
	if (hidden) {
		int port = event->event_type == IBV_EVENT_PORT_ERR ? event->element.port_num : 1;

		ibv_ack_async_event(event);
		*event = (struct ibv_async_event){ .element.port_num = port,
						   .event_type = IBV_EVENT_SM_CHANGE };
	}
	return 0;
}
