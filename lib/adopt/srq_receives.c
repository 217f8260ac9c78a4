/* An SRQ's data path: posting receives, and turning completions into the program's. */
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lib/adopt/qp.h"

/* The most SGEs of a receive that a staged message is copied to. Devices allow 32 or fewer. */
#define COPY_SGES_MAX 64

struct held_message {
	struct list node;
	struct adopted_qp *qp;
	struct ibv_wc wc;
	char data[];
};

static int post_to(void *queue, struct ibv_recv_wr *wr)
{
	const struct real_srq *real = queue;
	const struct ibv_context_ops *ops =
		real->away ? &real->verbs->context->ops : &real->srq->context->ops;
	struct ibv_recv_wr *bad;

	return ops->post_srq_recv(real->verbs, wr, &bad);
}

static char *staging_buffer(const struct staging *staging, uint32_t index)
{
	return (char *)staging->mr->addr + (size_t)index * staging->size;
}

/* Each real SRQ gets a buffer for every waiting receive, as any may get the next message. */
static void post_staging(struct real_srq *real)
{
	unsigned int waiting = real->srq->log.waiting_count;
	struct staging *staging = &real->staging;

	while (waiting && staging->unused_count &&
	       staging_posted(staging) < waiting + real->maybe_lost) {
		uint32_t index = staging->unused[staging->unused_count - 1];
		struct ibv_sge sge = { (uintptr_t)staging_buffer(staging, index), staging->size,
				       staging->mr->lkey };

		if (post_to(real, &(struct ibv_recv_wr){ work_id(WORK_SHARED_RECV, index), NULL,
							 &sge, 1 }))
			return;
		staging->unused_count--;
	}
}

/* Returns false unless the SGE lies in a writable region that has an address in this process. */
static bool find_memory(const struct adopted_srq *srq, const struct ibv_sge *sge,
			struct iovec *memory)
{
	struct adopted_pd *pd = object_find(srq->verbs->pd);
	struct region region;

	if (!pd || !pd_find_region(pd, sge->lkey, &region) || region.is_dmabuf ||
	    !region_covers(&region, sge, IBV_ACCESS_LOCAL_WRITE))
		return false;
	*memory = (struct iovec){ (void *)((uintptr_t)region.address + region_offset(&region, sge)),
				  sge->length };
	return true;
}

/* The kernel does the copy, so that memory which is not mapped gives an error and not a signal. */
static enum ibv_wc_status copy_message(const struct adopted_srq *srq,
				       const struct logged_request *receive, struct iovec message)
{
	struct iovec parts[COPY_SGES_MAX];
	size_t room = 0;
	int count = 0;

	for (int i = 0; i < MIN(receive->num_sge, COPY_SGES_MAX) && room < message.iov_len; i++) {
		if (receive->sges[i].length &&
		    !find_memory(srq, &receive->sges[i], &parts[count++]))
			return IBV_WC_LOC_PROT_ERR;
		room += receive->sges[i].length;
	}
	if (room < message.iov_len)
		return IBV_WC_LOC_LEN_ERR;
	if (count &&
	    process_vm_writev(gettid(), &message, 1, parts, count, 0) != (ssize_t)message.iov_len)
		return IBV_WC_LOC_PROT_ERR;
	return IBV_WC_SUCCESS;
}

/* One byte of each region in turn is a sample. */
static bool can_copy_to_all(const struct adopted_srq *srq, const struct list *receives)
{
	const struct ibv_sge *checked = NULL;

	list_each(receive, receives, struct logged_request, node)
		for (const struct ibv_sge *sge = receive->sges;
		     sge < receive->sges + receive->num_sge; sge++) {
			char byte;
			struct iovec memory, copy = { &byte, 1 };

			if (!sge->length || (checked && checked->lkey == sge->lkey))
				continue;
			if (!find_memory(srq, sge, &memory) ||
			    process_vm_readv(gettid(), &copy, 1, &memory, 1, 0) != 1)
				return false;
			checked = sge;
		}
	return true;
}

bool srq_can_stage(struct adopted_srq *srq)
{
	return srq->is_logged && can_copy_to_all(srq, &srq->log.posted) &&
	       can_copy_to_all(srq, &srq->log.waiting);
}

/* Only the program's own SRQ raises the event by itself. */
static void check_limit(struct adopted_srq *srq)
{
	if (srq->log.count >= srq->limit || srq_is_original(srq))
		return;
	srq->limit = 0;
	raised_event_raise_soon(&srq->limit_event);
}

static size_t staged_length(const struct ibv_wc *wc)
{
	return !wc->status && wc->opcode == IBV_WC_RECV ? wc->byte_len : 0;
}

/* The sender has been told of success by now, so a receive that is no good ends only this end. */
static void fill_receive(struct adopted_qp *qp, struct ibv_wc *wc, void *data)
{
	const struct logged_request *receive = request_log_take(&qp->srq->log);

	wc->wr_id = receive->wr_id;
	if (!wc->status)
		wc->status =
			copy_message(qp->srq, receive, (struct iovec){ data, staged_length(wc) });
	if (wc->status)
		qp_fail_soon(qp, fault_from_completion(REASON_BAD_REQUEST, wc));
	check_limit(qp->srq);
}

static void hold(struct adopted_qp *qp, const struct ibv_wc *wc, const void *data)
{
	struct held_message *message = malloc(sizeof(*message) + staged_length(wc));

	if (!message) {
		qp_fail_soon(qp, FAULT(REASON_DATA_LOST));
		return;
	}
	*message = (struct held_message){ .qp = qp, .wc = *wc };
	memcpy(message->data, data, staged_length(wc));
	list_init(&message->node);
	list_append(&qp->srq->held, &message->node);
}

void srq_drop_held(struct adopted_srq *srq, const struct adopted_qp *qp)
{
	list_each(message, &srq->held, struct held_message, node)
		if (message->qp == qp) {
			list_remove(&message->node);
			free(message);
		}
}

/*
 * The real SRQ that gets the program's receives may still have staging buffers ahead of them. One
 * receive is kept back for each, so that no held message is overtaken. For the same reason nothing
 * else is filled until a retiring SRQ has given its receives back.
 */
void srq_refill(struct adopted_srq *srq)
{
	struct held_message *message;

	while (srq->log.waiting_count &&
	       (message = list_pop(&srq->held, struct held_message, node))) {
		fill_receive(message->qp, &message->wc, message->data);
		cq_deliver(message->qp->recv_cq, &message->wc);
		free(message);
	}
	if (srq->direct) {
		request_log_post(&srq->log, staging_posted(&srq->direct->staging), post_to,
				 srq->direct);
		return;
	}
	list_each(real, &srq->real_srqs, struct real_srq, node)
		if (!real->is_retired)
			post_staging(real);
}

static __attribute__((noinline)) int post_slowly(struct adopted_srq *srq, struct ibv_recv_wr *wr,
						 struct ibv_recv_wr **bad_wr)
{
	int error = 0, cancel_state = cancellation_off();

	while (wr && !(error = request_log_add_waiting(&srq->log, wr)))
		wr = wr->next;
	if (error && bad_wr)
		*bad_wr = wr;
	srq_refill(srq);
	if (srq->set->needs_doorbells)
		cq_set_ring_doorbells(srq->set);
	lock_release(srq->lock);
	cancellation_restore(cancel_state);
	return error;
}

int adopt_post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct adopted_srq *srq = object_find(verbs);
	int error;

	if (unlikely(!srq))
		return context_find(verbs->context)->ops.post_srq_recv(verbs, wr, bad_wr);
	lock_current(&srq->lock);
	if (unlikely(!srq->direct || srq->log.waiting_count || !list_empty(&srq->held) ||
		     staging_posted(&srq->direct->staging)))
		return post_slowly(srq, wr, bad_wr);
	error = srq->context->ops.post_srq_recv(srq->direct->verbs, wr, bad_wr);
	request_log_add_posted(&srq->log, wr, error, bad_wr);
	lock_release(srq->lock);
	return error;
}

static bool is_staged(const struct ibv_wc *wc)
{
	return work_of(wc->wr_id).kind == WORK_SHARED_RECV;
}

/* `counts` is false for a receive that its QP's failure has left unused. */
static bool take_staged(const struct cq_member *member, struct ibv_wc *wc, bool counts)
{
	struct staging *staging = &member->srq->staging;
	struct adopted_srq *srq = member->qp->srq;
	uint32_t index = work_of(wc->wr_id).offset;
	bool has_receive = list_empty(&srq->held) && srq->log.waiting_count;

	if (counts && has_receive)
		fill_receive(member->qp, wc, staging_buffer(staging, index));
	else if (counts)
		hold(member->qp, wc, staging_buffer(staging, index));
	staging->unused[staging->unused_count++] = index;
	srq_refill(srq);
	return counts && has_receive;
}

static bool take_direct(struct adopted_srq *srq, const struct ibv_wc *wc, bool counts)
{
	if (!counts && srq->is_logged && request_log_recall(&srq->log, wc->wr_id)) {
		srq_refill(srq);
		return false;
	}
	if (srq->is_logged)
		request_log_complete(&srq->log, wc->wr_id);
	check_limit(srq);
	return true;
}

static bool take(const struct cq_member *member, struct ibv_wc *wc, bool counts)
{
	wc->qp_num = member->qp->own.qpn;
	if (wc->status)
		wc->opcode = IBV_WC_RECV;
	if (member->srq->is_retired) /* the receive has been recalled, and is in use elsewhere */
		return false;
	return is_staged(wc) ? take_staged(member, wc, counts)
			     : take_direct(member->qp->srq, wc, counts);
}

/* The peer has been given a count without this message, and will send it again. */
static bool take_late(const struct cq_member *member, struct ibv_wc *wc)
{
	if (!wc->status)
		qp_fail_soon(member->qp, FAULT(REASON_DATA_LOST));
	return take(member, wc, !wc->status);
}

bool srq_take_receive(struct rdmac_lease *generation, struct ibv_wc *wc)
{
	if (!generation->replay_queue)
		return take_late(generation->context, wc);
	return take(generation->context, wc,
		    replay_queue_count_receive(generation->replay_queue, wc));
}

/*
 * A failed completion does not say which queue it is from. If it may be a receive's, it is taken
 * for one: to give the program a buffer twice would be worse than to lose a receive.
 */
bool srq_take_other(const struct cq_member *member, const struct adopted_cq *cq, struct ibv_wc *wc)
{
	const struct adopted_qp *qp = member->qp;

	if (cq != qp->recv_cq || !wr_id_may_be_shared_receive(wc->wr_id) ||
	    (!wc->status && !(wc->opcode & IBV_WC_RECV)))
		return true;
	if (qp_is_recorded(qp))
		return take_late(member, wc);
	if (is_staged(wc))
		return take(member, wc, wc->status != IBV_WC_WR_FLUSH_ERR);
	return take_direct(qp->srq, wc, true);
}

bool srq_complete_in_place(const struct cq_member *member, struct ibv_wc *wc)
{
	struct replay_queue *queue = member->generation ? member->generation->replay_queue : NULL;
	struct adopted_srq *srq = member->qp->srq;

	if (wc->status || !(wc->opcode & IBV_WC_RECV) || is_staged(wc) ||
	    (!queue && qp_is_recorded(member->qp)) || (srq->limit && !srq_is_original(srq)))
		return false;
	if (queue)
		replay_queue_count_message(queue, wc);
	if (srq->is_logged)
		request_log_complete(&srq->log, wc->wr_id);
	wc->qp_num = member->qp->own.qpn;
	return true;
}
