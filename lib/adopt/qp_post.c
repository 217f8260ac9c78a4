/*
 * ibv_post_send() and ibv_post_recv(). A recorded QP uses the client library's fast path, and comes
 * back here for what that does not handle.
 */
#include "lib/adopt/qp.h"

static int post_to_provider(const struct adopted_qp *qp, struct ibv_send_wr *wr,
			    struct ibv_send_wr **bad_wr)
{
	if (extended_qp_is_batch(qp->extended, bad_wr))
		return extended_qp_post_to_provider(qp->extended, wr);
	return qp->context->ops.post_send(qp->verbs, wr, bad_wr);
}

static int post_without_cancellation(struct ibv_qp *verbs, struct ibv_send_wr *wr,
				     struct ibv_send_wr **bad_wr)
{
	int cancel_state = cancellation_off();
	int error = context_find(verbs->context)->ops.post_send(verbs, wr, bad_wr);

	cancellation_restore(cancel_state);
	return error;
}

void qp_give_provider_calls(const struct adopted_qp *qp, struct rdmac_lease *generation)
{
	const struct adopted_context *context = qp->context;

	generation->post_send =
		context->device->soft_roce ? post_without_cancellation : context->ops.post_send;
	generation->post_recv = context->ops.post_recv;
}

/* NULL if the QP is not recorded, or if finding it takes a search. */
static inline struct rdmac_conn *usual_recorder(const struct ibv_qp *verbs)
{
	const struct adopted_qp *qp = object_find_first(verbs);

	return likely(qp) ? qp->posts_to : NULL;
}

static __attribute__((noinline)) int
post_send_to_any_qp(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	const struct adopted_qp *qp = object_find(verbs);
	struct rdmac_conn *conn = likely(qp) ? qp->posts_to : NULL;

	if (likely(conn))
		return rdmac_post_send(conn, wr, bad_wr);
	if (qp && qp->datagrams)
		return datagrams_post_send(qp, wr, bad_wr);
	if (qp)
		return post_to_provider(qp, wr, bad_wr);
	return context_find(verbs->context)->ops.post_send(verbs, wr, bad_wr);
}

int adopt_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct rdmac_conn *conn = usual_recorder(verbs);

	return likely(conn) ? rdmac_post_send(conn, wr, bad_wr)
			    : post_send_to_any_qp(verbs, wr, bad_wr);
}

static __attribute__((noinline)) int
post_recv_to_any_qp(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	const struct adopted_qp *qp = object_find(verbs);
	struct rdmac_conn *conn = likely(qp) ? qp->posts_to : NULL;

	if (likely(conn))
		return rdmac_post_recv(conn, wr, bad_wr);
	if (qp && qp->datagrams)
		return datagrams_post_recv(qp, wr, bad_wr);
	return (qp ? qp->context : context_find(verbs->context))->ops.post_recv(verbs, wr, bad_wr);
}

int adopt_post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct rdmac_conn *conn = usual_recorder(verbs);

	return likely(conn) ? rdmac_post_recv(conn, wr, bad_wr)
			    : post_recv_to_any_qp(verbs, wr, bad_wr);
}

/* What is to become of the requests that the replay queue has not taken. */
enum rest {
	REST_NONE,
	REST_TO_PROVIDER,
	REST_NO_ROOM,
	REST_UNSUPPORTED,
};

/*
 * The program's own QP is not asked to do this: on irdma, an earlier fault can have left it with
 * queues that never flush again. The outcomes of the recorded requests come first.
 */
static void flush_request(const struct adopted_qp *qp, struct adopted_cq *cq, uint64_t wr_id)
{
	struct ibv_wc wc = { .wr_id = wr_id, .status = IBV_WC_WR_FLUSH_ERR, .qp_num = qp->own.qpn };

	cq_set_deliver(cq->set);
	cq_deliver(cq, &wc);
}

static enum rest stop_sends(struct adopted_qp *qp, struct ibv_send_wr **wr)
{
	for (; *wr && qp->recording == RECORDING_ENDED; *wr = (*wr)->next)
		flush_request(qp, qp->send_cq, (*wr)->wr_id);
	cq_set_deliver(qp->send_cq->set);
	return REST_TO_PROVIDER;
}

static enum rest stop_recvs(struct adopted_qp *qp, struct ibv_recv_wr **wr)
{
	for (; *wr && qp->recording == RECORDING_ENDED; *wr = (*wr)->next)
		flush_request(qp, qp->recv_cq, (*wr)->wr_id);
	cq_set_deliver(qp->send_cq->set);
	return REST_TO_PROVIDER;
}

static enum rest rest_after(int error)
{
	if (!error)
		return REST_NONE;
	return error == -ENOMEM ? REST_NO_ROOM : REST_UNSUPPORTED;
}

/* Soft-RoCE frees a request's slot when it completes, even if the program has not polled. */
static void free_slots(const struct adopted_qp *qp, struct adopted_cq *cq)
{
	cq_drain(cq);
	cq_set_deliver(qp->send_cq->set);
}

/* ibv_wr_complete() posts all of its batch, or none. */
static int take_chain(struct replay_queue *queue, struct ibv_send_wr **wr, bool is_batch)
{
	uint32_t room;

	fast_path_close(queue);
	room = queue->send.depth - (queue->send.tail - queue->send.head);
	for (const struct ibv_send_wr *next = *wr; is_batch && next; next = next->next)
		if (!room--)
			return -ENOMEM;
	return replay_queue_take_sends(queue, wr);
}

static enum rest take_sends(struct adopted_qp *qp, struct replay_queue *queue,
			    struct ibv_send_wr **wr, bool is_batch)
{
	int error;

	if (qp->recording == RECORDING_PEER_GONE) {
		struct ibv_wc wc = { .wr_id = (*wr)->wr_id, .status = RDMAC_WC_NOT_RUN };

		cq_set_deliver(qp->send_cq->set);
		qp_deliver(qp, &wc);
		qp_flush_kept_receives(qp);
		*wr = (*wr)->next;
	}
	if (qp->recording != RECORDING_ON)
		return stop_sends(qp, wr);
	if (!qp->may_send)
		return REST_UNSUPPORTED;
	error = take_chain(queue, wr, is_batch);
	if (error == -ENOMEM) {
		free_slots(qp, qp->send_cq);
		if (qp->recording != RECORDING_ON)
			return stop_sends(qp, wr);
		error = take_chain(queue, wr, is_batch);
	}
	/* No completion would free a slot, and only the provider knows whether it has one. */
	if (error == -ENOMEM && queue->send.qp == qp->verbs &&
	    queue->unsignalled == queue->send.tail - queue->send.head)
		return REST_UNSUPPORTED;
	fast_path_open(queue);
	return rest_after(error);
}

static enum rest take_recvs(struct adopted_qp *qp, struct replay_queue *queue,
			    struct ibv_recv_wr **wr)
{
	enum recording recording = qp->recording;
	int error;

	if (recording != RECORDING_ON && recording != RECORDING_PEER_GONE)
		return stop_recvs(qp, wr);
	error = replay_queue_take_recvs(queue, wr);
	if (error == -ENOMEM) {
		free_slots(qp, qp->recv_cq);
		if (qp->recording != recording)
			return stop_recvs(qp, wr);
		error = replay_queue_take_recvs(queue, wr);
	}
	fast_path_open(queue);
	return rest_after(error);
}

/* The provider decides whether such a request is valid, unless its QP has been replaced. */
static enum rest give_back_if_unsupported(struct adopted_qp *qp, enum rest rest)
{
	if (rest != REST_UNSUPPORTED)
		return rest;
	process_lock();
	if (qp_is_borrowed(qp))
		recording_give_back(qp, FAULT_UNSUPPORTED(UNSUPPORTED_REQUEST));
	process_unlock();
	return qp->posts_to ? rest : REST_TO_PROVIDER;
}

int qp_post_send_slowly(struct rdmac_conn *conn, struct ibv_send_wr *wr,
			struct ibv_send_wr **bad_wr)
{
	struct adopted_qp *qp = conn->context;
	int cancel_state;
	enum rest rest;

	if (!wr)
		return 0;
	cancel_state = cancellation_off();
	cq_lock(qp->send_cq);
	rest = take_sends(qp, &conn->managed->replay_queue, &wr,
			  extended_qp_is_batch(qp->extended, bad_wr));
	cq_unlock(qp->send_cq);
	cancellation_restore(cancel_state);
	rest = give_back_if_unsupported(qp, rest);
	if (!wr)
		return 0;
	if (rest == REST_TO_PROVIDER)
		return post_to_provider(qp, wr, bad_wr);
	if (bad_wr)
		*bad_wr = wr;
	return rest == REST_NO_ROOM ? ENOMEM : EINVAL;
}

int qp_post_recv_slowly(struct rdmac_conn *conn, struct ibv_recv_wr *wr,
			struct ibv_recv_wr **bad_wr)
{
	struct adopted_qp *qp = conn->context;
	int cancel_state = cancellation_off();
	enum rest rest;

	cq_lock(qp->recv_cq);
	rest = take_recvs(qp, &conn->managed->replay_queue, &wr);
	cq_unlock(qp->recv_cq);
	cancellation_restore(cancel_state);
	rest = give_back_if_unsupported(qp, rest);
	if (!wr)
		return 0;
	if (rest == REST_TO_PROVIDER)
		return qp->context->ops.post_recv(qp->verbs, wr, bad_wr);
	if (bad_wr)
		*bad_wr = wr;
	return rest == REST_NO_ROOM ? ENOMEM : EINVAL;
}

/* The provider posts the bind by itself, so the QP cannot be recorded any more. */
int adopt_bind_mw(struct ibv_qp *verbs, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct adopted_qp *qp = object_find(verbs);

	if (qp && qp->posts_to &&
	    give_back_if_unsupported(qp, REST_UNSUPPORTED) != REST_TO_PROVIDER)
		return EINVAL;
	return context_find(verbs->context)->ops.bind_mw(verbs, mw, bind);
}
