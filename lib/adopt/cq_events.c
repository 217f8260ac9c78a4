/*
 * Completion events. The program keeps its real channel, so that the fd, signals and
 * acknowledgements all work as they would without us. An event for a completion that came by
 * another way is raised through a doorbell: a QP in ERR on the program's CQ. A receive that is
 * posted to it is flushed, even while the link is down, and the flush raises the event.
 *
 * The agent takes the events of the CQs on other devices, and rings the doorbell for them.
 */
#include <sys/epoll.h>

#include "lib/adopt/qp.h"

#define DOORBELL_DEPTH 4
#define EVENTS_AT_ONCE 64

static int make_doorbell(struct adopted_cq *cq, struct ibv_qp **out)
{
	struct ibv_pd *pd = context_doorbell_pd(cq->context);
	struct ibv_qp_init_attr init = {
		.qp_context = OWN_QP_CONTEXT,
		.send_cq = cq->verbs,
		.recv_cq = cq->verbs,
		.cap = { 1, DOORBELL_DEPTH, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = pd ? ibv_create_qp(pd, &init) : NULL;
	int error;

	if (!qp)
		return verbs_errno();
	error = doorbell_move_to_error(qp);
	if (error)
		ibv_destroy_qp(qp);
	else
		*out = qp;
	return error;
}

int cq_watch_other_devices(struct adopted_cq *cq)
{
	struct cq_set *set = cq->set;
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = set };
	int fd;

	if (!cq->verbs->channel || set->is_watched)
		return 0;
	fd = rdmac_group_fd(set->group);
	if (fd < 0)
		return fd;
	if (epoll_ctl(process.adopter.fd, EPOLL_CTL_ADD, fd, &event))
		return -errno;
	set->is_watched = true;
	return 0;
}

int cq_prepare_events(struct adopted_cq *cq)
{
	struct ibv_qp *doorbell = NULL;
	int error;

	if (!cq->verbs->channel || cq->doorbell)
		return 0;
	error = make_doorbell(cq, &doorbell);
	cq_lock(cq);
	cq->doorbell = doorbell;
	cq_unlock(cq);
	return error;
}

/* A doorbell that is full has flushes on their way, unless they only wait to be polled. */
static void ring(struct adopted_cq *cq)
{
	uint64_t wr_id = own_wr_id(OWN_RECV_MARKER);

	cq->needs_doorbell = false;
	if (!cq->doorbell)
		return;
	cq->armed = false;
	cq->is_rung = true;
	cq->context->ops.req_notify_cq(cq->verbs, 0); /* Soft-RoCE's flushes are not solicited */
	if (!qp_post_recv_marker(cq->doorbell, wr_id))
		return;
	cq_drain(cq);
	qp_post_recv_marker(cq->doorbell, wr_id);
}

/*
 * The backlog may have come in a burst, after which the program expects more than one event. It
 * gets the next only once it has polled. A program that takes all its events first, and arms the CQ
 * after each, would otherwise get events until the doorbell's flushes overran the CQ.
 */
void cq_announce_backlog(struct adopted_cq *cq)
{
	if (cq->armed && cq->backlog.count && !cq->is_rung)
		ring(cq);
}

void cq_set_ring_doorbells(struct cq_set *set)
{
	set->needs_doorbells = false;
	list_each(cq, &set->cqs, struct adopted_cq, set_node)
		if (cq->needs_doorbell)
			ring(cq);
}

static void deliver(struct cq_set *set)
{
	group_lock_keeping_fast_paths(set->group);
	cq_set_deliver(set);
	group_unlock(set->group);
}

void cq_set_on_outcomes(struct rdmac_group *group)
{
	struct cq_set *set = group->context;

	attention_add(process.client, &process.sets_with_outcomes, &set->node);
}

void cq_sets_deliver_outcomes(void)
{
	struct cq_set *set;

	while ((set = attention_take(process.client, &process.sets_with_outcomes,
				     offsetof(struct cq_set, node))))
		deliver(set);
}

void cq_sets_take_events(void)
{
	struct epoll_event events[EVENTS_AT_ONCE];
	int count = epoll_wait(process.adopter.fd, events, EVENTS_AT_ONCE, 0);

	for (int i = 0; i < count; i++) {
		struct cq_set *set = events[i].data.ptr;

		group_take_events(set->group);
		deliver(set);
	}
}

int adopt_req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
	struct adopted_cq *cq = object_find(verbs);
	int error, cancel_state;

	if (!cq)
		return context_find(verbs->context)->ops.req_notify_cq(verbs, solicited_only);
	cancel_state = cancellation_off();
	cq_lock(cq);
	error = cq->context->ops.req_notify_cq(verbs, solicited_only);
	cq->armed |= !error;
	cq_announce_backlog(cq);
	cq_unlock(cq);
	cancellation_restore(cancel_state);
	return error;
}
