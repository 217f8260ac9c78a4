/*
 * Raises an asynchronous event on the program's context. The program may be asleep on the fd, so
 * the layer causes a real event of its own, and hands the raised one over in its place.
 *
 * On an adapter that is LAST_WQE_REACHED, from a QP on an SRQ. Soft-RoCE on Linux 6.1 never raises
 * that, so on Soft-RoCE it is SQ_DRAINED, from a UD QP. An adapter's driver may refuse SQD.
 */
#include "lib/adopt/qp.h"

void raised_event_init(struct raised_event *raised, struct adopted_context *context,
		       struct ibv_async_event event)
{
	*raised = (struct raised_event){ .context = context, .event = event };
	list_init(&raised->attention_node);
	list_init(&raised->due_node);
}

void raised_event_raise_soon(struct raised_event *raised)
{
	attention_add(process.client, &process.raised_events, &raised->attention_node);
}

void raised_event_cancel(struct raised_event *raised)
{
	attention_remove(process.client, &raised->attention_node);
	list_remove(&raised->due_node);
}

static bool doorbell_open(struct adopted_context *context)
{
	struct event_doorbell *doorbell = &context->event_doorbell;
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 1, .max_sge = 1 } };
	struct ibv_pd *pd = context_doorbell_pd(context);
	bool drains = context->device->soft_roce;

	if (pd && !doorbell->cq)
		doorbell->cq = ibv_create_cq(context->verbs, 1, NULL, NULL, 0);
	if (doorbell->cq && !drains && !doorbell->srq)
		doorbell->srq = ibv_create_srq(pd, &srq);
	if (doorbell->cq && (drains || doorbell->srq) && !doorbell->qp)
		doorbell->qp = ibv_create_qp(
			pd,
			&(struct ibv_qp_init_attr){ .qp_context = OWN_QP_CONTEXT,
						    .send_cq = doorbell->cq,
						    .recv_cq = doorbell->cq,
						    .srq = doorbell->srq,
						    .cap = { .max_send_wr = 1, .max_send_sge = 1 },
						    .qp_type = drains ? IBV_QPT_UD : IBV_QPT_RC });
	return doorbell->qp;
}

void event_doorbell_free(struct event_doorbell *doorbell)
{
	if (doorbell->qp)
		ibv_destroy_qp(doorbell->qp);
	if (doorbell->srq)
		ibv_destroy_srq(doorbell->srq);
	if (doorbell->cq)
		ibv_destroy_cq(doorbell->cq);
}

static int move_to_drained(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .port_num = 1, .en_sqd_async_notify = 1 };
	int error = datagram_qp_bring_up(qp, attr);

	attr.qp_state = IBV_QPS_SQD;
	return error ? error : -ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY);
}

/* If this fails, the agent's next pass tries again. */
static void ring(struct adopted_context *context)
{
	struct event_doorbell *doorbell = &context->event_doorbell;
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };

	if (!doorbell->is_rung && !list_empty(&doorbell->due) && doorbell_open(context))
		doorbell->is_rung = !ibv_modify_qp(doorbell->qp, &reset, IBV_QP_STATE) &&
				    !(doorbell->srq ? doorbell_move_to_error(doorbell->qp)
						    : move_to_drained(doorbell->qp));
}

void raised_events_ring(void)
{
	struct raised_event *raised;

	while ((raised = attention_take(process.client, &process.raised_events,
					offsetof(struct raised_event, attention_node))))
		list_append(&raised->context->event_doorbell.due, &raised->due_node);
	list_each(context, &process.contexts, struct adopted_context, node)
		ring(context);
}

/* Destroying an object waits until its acknowledgements equal the events that the kernel gave. */
static void expect_acknowledgement(pthread_mutex_t *mutex, uint32_t *events_completed)
{
	pthread_mutex_lock(mutex);
	--*events_completed;
	pthread_mutex_unlock(mutex);
}

bool raised_event_take(struct adopted_context *context, uint32_t qpn, struct ibv_async_event *event)
{
	struct event_doorbell *doorbell = &context->event_doorbell;
	const struct raised_event *raised = list_pop(&doorbell->due, struct raised_event, due_node);

	if (doorbell->qp && doorbell->qp->qp_num == qpn)
		doorbell->is_rung = false;
	ring(context);
	if (!raised)
		return false;
	*event = raised->event;
	if (event->event_type == IBV_EVENT_SRQ_LIMIT_REACHED)
		expect_acknowledgement(&event->element.srq->mutex,
				       &event->element.srq->events_completed);
	else
		expect_acknowledgement(&event->element.qp->mutex,
				       &event->element.qp->events_completed);
	return true;
}
