/* The steps of recovery that managed.h describes, from preparing a generation to finalizing it. */
#include <assert.h>

#include "lib/base/system.h"
#include "lib/client/managed/managed.h"
#include "lib/client/managed/receive_pool.h"
#include "lib/client/managed/reconcile.h"

/* The connection closes after this many local failures in a row with no request completed. */
#define LOCAL_FAILURES_MAX 8
/* A generation that lasts this long resets the count, even if it was idle. */
#define STABLE_AFTER (30 * SECOND)

int managed_prepare(struct rdmac_lease *generation, bool exact)
{
	generation->info.exact = exact && generation->conn->options.value[RDMAC_OPT_GUARANTEE] !=
						  RDMAC_GUARANTEE_MESSAGES;
	return generation->conn->managed->replay_queue.keys->prepare(generation);
}

static bool memory_is_good(const struct replay_queue *queue, const struct send_request *request)
{
	unsigned int access = request_is(request, OPS_FETCHING) ? IBV_ACCESS_LOCAL_WRITE : 0;

	if (request->wr.send_flags & IBV_SEND_INLINE)
		return true;
	for (int i = 0; i < request->wr.num_sge; i++)
		if (request->wr.sg_list[i].length &&
		    !queue->keys->covers(queue, request->lkeys[i], &request->wr.sg_list[i], access))
			return false;
	return true;
}

/* Of the sends that are with the device. NULL if there is none. */
static struct send_request *first_with_bad_memory(const struct replay_queue *queue)
{
	for (uint32_t index = queue->send.done; index != queue->send.posted; index++) {
		struct send_request *request = send_at(queue, index);

		if (!request->decided && !memory_is_good(queue, request))
			return request;
	}
	return NULL;
}

/*
 * Soft-RoCE reports a bad lkey as a flush or as an internal error, and other devices report it for
 * the wrong send, so the library looks for it.
 */
static struct fault find_bad_memory(struct replay_queue *queue)
{
	struct send_request *request = first_with_bad_memory(queue);

	if (!request)
		return FAULT(REASON_NONE);
	request->status = IBV_WC_LOC_PROT_ERR;
	request->decided = true;
	return (struct fault){ .reason = REASON_BAD_REQUEST, .status = request->status };
}

bool managed_flushed_bad_memory(const struct replay_queue *queue)
{
	bool found;

	group_lock(queue->group);
	found = queue->send_failed && first_with_bad_memory(queue);
	group_unlock(queue->group);
	return found;
}

static uint64_t messages_before(const struct replay_queue *queue, uint32_t index)
{
	const struct send_request *request = send_at(queue, index);

	return index == queue->send.tail ? queue->messages
					 : request->messages - request_is(request, OPS_MESSAGE);
}

struct fault managed_reconcile(struct rdmac_conn *conn, const struct rx_state *peer)
{
	const int32_t *value = conn->options.value;
	struct replay_policy policy = { value[RDMAC_OPT_REPEAT_WRITES],
					value[RDMAC_OPT_LOSE_RESULTS] };
	struct managed *managed = conn->managed;
	struct replay_queue *queue = &managed->replay_queue;
	struct fault fault, bad_memory;
	struct open_sends work;
	struct rx_state rx_state = *peer;

	if (!managed->unreconciled_attempt)
		return FAULT(REASON_NONE);
	assert(managed_is_finalized(conn));
	rx_state.psn_trusted &= managed->both_exact;
	peer = rx_state.attempt == managed->unreconciled_attempt && !managed->psns_shifted
		       ? &rx_state
		       : NULL;
	managed->unreconciled_attempt = 0;
	group_lock(queue->group);
	work = (struct open_sends){
		.ring = queue->sends,
		.mask = queue->send.mask,
		.first = queue->send.done,
		.end = queue->send.posted,
		.messages_known =
			MAX(queue->messages_known, messages_before(queue, queue->send.done)),
		.psn_done = queue->psn_done,
		.psn_next = queue->psn_next,
		.mtu_shift = queue->mtu_shift,
	};
	fault = FAULT(reconcile(&work, peer, policy));
	bad_memory =
		queue->request_error.reason || !peer ? FAULT(REASON_NONE) : find_bad_memory(queue);
	if (peer)
		queue->messages_known = peer->receives;
	replay_queue_advance(queue, queue->send.done);
	queue->send.posted = queue->send.done;
	replay_queue_mark_ready(queue);
	group_update_fd(queue->group);
	group_unlock(queue->group);
	return bad_memory.reason ? bad_memory : fault;
}

/*
 * A program that was written for verbs signals often enough by itself, so only a send that fills
 * the queue is signalled for it. Its own QP is left as it would be without us.
 */
static uint32_t unsignalled_max(const struct replay_queue *queue)
{
	if (!queue->conn->client->adopter)
		return queue->send.depth / 2;
	return queue->send.depth - !queue->generation->borrowed;
}

void managed_attach(struct rdmac_lease *generation, unsigned int probe_psns)
{
	struct managed *managed = generation->conn->managed;
	struct replay_queue *queue = &managed->replay_queue;

	/* The previous generation has been finalized, and its sends reconciled. */
	assert(!queue->generation && !managed->unreconciled_attempt);
	group_lock(queue->group);
	generation->replay_queue = queue;
	queue->generation = generation;
	queue->keys->attach(queue);
	queue->soft_roce = generation->pd->device->soft_roce;
	/* A send that is held back may need a checkpoint, which goes to the scratch buffer. */
	queue->holds_back = queue->soft_roce && generation->remote.scratch;
	queue->qpn = generation->info.qpn;
	replay_queue_set_psn(queue, generation->sq_psn + probe_psns);
	queue->unsignalled = 0;
	queue->unsignalled_max = unsignalled_max(queue);
	queue->send_failed = queue->recv_failed = queue->checkpointing = queue->looking_up = false;
	queue->recv.qp = generation->qp;
	queue->recv.posted = queue->recv.done;
	managed->done_at_start = replay_queue_progress(queue);
	managed->attached_at = system_now();
	replay_queue_post_recvs(queue);
	pool_srq_start_receiving(generation);
	group_unlock(queue->group);
}

void managed_start_sends(struct rdmac_lease *generation)
{
	struct managed *managed = generation->conn->managed;
	struct replay_queue *queue = &managed->replay_queue;

	managed->unreconciled_attempt = generation->attempt;
	managed->both_exact = generation->info.exact && generation->remote.exact;
	group_lock(queue->group);
	queue->slow_path_end = queue->send.tail; /* some may have been decided */
	queue->send.qp = generation->failing ? NULL : generation->qp;
	replay_queue_post_sends(queue);
	group_unlock(queue->group);
}

bool managed_stop(struct rdmac_lease *generation)
{
	struct replay_queue *queue = generation->replay_queue;

	if (!queue)
		return false;
	group_lock(queue->group);
	queue->send.qp = queue->recv.qp = NULL;
	queue->blocked = queue->paused = false;
	pool_srq_stop_receiving(generation);
	group_unlock(queue->group);
	return true;
}

static bool is_fatal_event(const struct fault *fault)
{
	return fault->reason == REASON_ASYNC_EVENT &&
	       (fault->code == IBV_EVENT_DEVICE_FATAL || fault->code == IBV_EVENT_CQ_ERR ||
		fault->code == IBV_EVENT_QP_FATAL);
}

/* A QP_FATAL that comes with a timeout is only irdma's way to report that timeout. */
static bool had_device_error(const struct rdmac_lease *generation)
{
	const struct fault *fault = &generation->fault;

	return generation->device_failed || is_fatal_event(fault) ||
	       (is_fatal_event(&generation->event) &&
		generation->wc_summary.error.status != IBV_WC_RETRY_EXC_ERR);
}

/* Without its markers, a stopped QP's count is complete if no receive can still succeed. */
static bool count_is_final(const struct replay_queue *queue)
{
	return queue->generation->pd->device->loses_flushes &&
	       (queue->recv_failed || queue->recv.done == queue->recv.posted ||
		queue->generation->wc_summary.returned[OWN_RECV_MARKER]);
}

/* Whether a request might be what breaks the QP. Failed probes and the network are not counted. */
static bool is_local_failure(const struct rdmac_lease *generation)
{
	const struct fault *fault = &generation->fault;

	if (fault->remote || !generation->number)
		return false;
	return fault->reason == REASON_QP_FAILED || fault->reason == REASON_ASYNC_EVENT ||
	       fault->reason == REASON_NOT_OBSERVED ||
	       (fault->reason == REASON_COMPLETION && fault->status != IBV_WC_RETRY_EXC_ERR);
}

/*
 * If an ACK for a request's last packet reaches Soft-RoCE part-way through a retransmission of that
 * request, and it then retransmits again, it moves every later packet to a higher PSN. The peer
 * takes some packets twice, and all completions can still be successes. The shift lasts as long as
 * the QP, so it shows in sq_psn whenever the device has sent all that it was given.
 *
 * Other devices are not asked: verbs does not say that their sq_psn advances.
 */
static bool used_extra_psns(const struct replay_queue *queue, uint32_t sq_psn)
{
	uint32_t extra = (sq_psn - queue->psn_next) & PSN_MASK;

	return queue->soft_roce && extra && extra < SPAN_HOLD;
}

struct fault managed_finalize(struct rdmac_lease *generation, bool drained)
{
	struct managed *managed = generation->conn->managed;
	struct replay_queue *queue = &managed->replay_queue;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = { 0 };
	bool has_psn = !ibv_query_qp(generation->qp, &attr,
				     IBV_QP_STATE | IBV_QP_RQ_PSN | IBV_QP_SQ_PSN, &init);
	struct fault fault;

	assert(queue->generation == generation);
	group_lock(queue->group);
	drained = (drained || count_is_final(queue)) && !had_device_error(generation);
	/* The drain marker was flushed and no send was, so the unsignalled sends all succeeded. */
	if (drained && generation->wc_summary.returned[OWN_SEND_MARKER] && !queue->send_failed)
		replay_queue_advance(queue, queue->send.posted);
	if (queue->error_unplaced && queue->request_error.status == IBV_WC_LOC_PROT_ERR)
		find_bad_memory(queue);
	generation->replay_queue = NULL;
	queue->generation = NULL;
	managed->rx_state = (struct rx_state){
		.attempt = generation->attempt,
		.receives = queue->receives,
		.rq_psn = attr.rq_psn & PSN_MASK,
		.drained = drained,
		.psn_trusted = drained && has_psn && generation->info.exact,
	};
	if (managed->done_at_start != replay_queue_progress(queue) ||
	    system_now() >= managed->attached_at + STABLE_AFTER)
		managed->local_failures = 0;
	managed->psns_shifted |= has_psn && used_extra_psns(queue, attr.sq_psn);
	fault = managed->psns_shifted ? FAULT(REASON_DATA_LOST) : queue->request_error;
	replay_queue_mark_ready(queue);
	group_update_fd(queue->group);
	group_unlock(queue->group);

	managed->local_failures += is_local_failure(generation);
	if (!fault.reason && managed->local_failures >= LOCAL_FAILURES_MAX)
		fault = (struct fault){ .reason = REASON_KEEPS_FAILING,
					.status = generation->fault.status,
					.vendor_err = generation->fault.vendor_err };
	return fault;
}

bool managed_is_finalized(const struct rdmac_conn *conn)
{
	/*
	 * queue->generation changes only with both locks held, so the client's is enough to read
	 * it.
	 */
	return !conn->managed || !conn->managed->replay_queue.generation;
}
