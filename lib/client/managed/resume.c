/* The engine's changes of generation. */
#include <assert.h>

#include "lib/base/system.h"
#include "lib/client/managed/managed.h"
#include "lib/client/managed/reconcile.h"

/* Generations in a row that may fail at this end, with no timeout and no progress. */
#define STRIKES_MAX 8
/* One that lasts this long is no part of a loop, even if it was idle. */
#define STRIKES_FORGOTTEN (30 * SECOND)

int managed_equip(struct rdmac_lease *generation, bool exact)
{
	struct domain_pd *pd = generation->pd;
	int error = keys_equip(generation->conn->options.domain, pd);

	if (error)
		return error;
	generation->info.keys = (uintptr_t)pd->keys->published->addr;
	generation->info.keys_rkey = pd->keys->published->rkey;
	generation->info.exact = exact && generation->conn->options.value[RDMAC_OPT_GUARANTEE] !=
						  RDMAC_GUARANTEE_MESSAGES;
	return rkey_buffer_take(pd, &generation->rkey_buffer);
}

static bool memory_is_good(const struct rdmac_conn *conn, const struct send_request *request)
{
	unsigned int access = request_is(request, OPS_FETCHING) ? IBV_ACCESS_LOCAL_WRITE : 0;

	if (request->wr.send_flags & IBV_SEND_INLINE)
		return true;
	for (int i = 0; i < request->wr.num_sge; i++)
		if (request->wr.sg_list[i].length &&
		    !keys_cover(conn->options.domain, request->lkeys[i], &request->wr.sg_list[i],
				access))
			return false;
	return true;
}

/* Soft-RoCE reports a bad local key as a flush, or as a fault of its own. */
static struct fault find_bad_memory(struct replay_queue *replay)
{
	for (uint32_t index = replay->send.done; index != replay->send.posted; index++) {
		struct send_request *request = send_at(replay, index);

		if (request->decided || memory_is_good(replay->conn, request))
			continue;
		request->status = IBV_WC_LOC_PROT_ERR;
		request->decided = true;
		return (struct fault){ .reason = REASON_BAD_REQUEST, .status = request->status };
	}
	return FAULT(REASON_NONE);
}

static uint64_t messages_before(const struct replay_queue *replay, uint32_t index)
{
	const struct send_request *request = send_at(replay, index);

	return index == replay->send.tail ? replay->messages
					  : request->messages - request_is(request, OPS_MESSAGE);
}

struct fault managed_reconcile(struct rdmac_conn *conn, const struct rx_state *peer)
{
	const int32_t *value = conn->options.value;
	struct leeway leeway = { value[RDMAC_OPT_REPEAT_WRITES], value[RDMAC_OPT_LOSE_RESULTS] };
	struct managed *managed = conn->managed;
	struct replay_queue *replay = &managed->replay;
	struct fault fault, bad_memory;
	struct unsettled work;
	struct rx_state rx_state = *peer;

	if (!managed->unsettled)
		return FAULT(REASON_NONE);
	assert(managed_is_finalized(conn));
	rx_state.psn_trusted &= managed->both_exact;
	peer = rx_state.attempt == managed->unsettled && !managed->misnumbered ? &rx_state : NULL;
	managed->unsettled = 0;
	group_lock(replay->group);
	work = (struct unsettled){
		.ring = replay->sends,
		.mask = replay->send.mask,
		.first = replay->send.done,
		.end = replay->send.posted,
		.messages_known =
			MAX(replay->messages_known, messages_before(replay, replay->send.done)),
		.psn_done = replay->psn_done,
		.psn_next = replay->psn_next,
		.mtu_shift = replay->mtu_shift,
	};
	fault = FAULT(reconcile(&work, peer, leeway));
	bad_memory =
		replay->own_error.reason || !peer ? FAULT(REASON_NONE) : find_bad_memory(replay);
	if (peer)
		replay->messages_known = peer->receives;
	replay_queue_advance(replay, replay->send.done);
	replay->send.posted = replay->send.done;
	replay_queue_offer(replay);
	group_announce(replay->group);
	group_unlock(replay->group);
	return bad_memory.reason ? bad_memory : fault;
}

void managed_carry(struct rdmac_lease *generation, unsigned int probe_psns)
{
	struct managed *managed = generation->conn->managed;
	struct replay_queue *replay = &managed->replay;

	/* The previous generation has been finalized, and its sends reconciled. */
	assert(!replay->carrier && !managed->unsettled);
	group_lock(replay->group);
	generation->replay = replay;
	replay->carrier = generation;
	replay->local_keys = generation->pd->keys->local;
	replay->soft_roce = generation->pd->device->soft_roce;
	replay->qpn = generation->info.qpn;
	replay->mtu_shift = __builtin_ctz(generation->mtu);
	replay->psn_done = replay->psn_next = replay->psn_signalled =
		generation->sq_psn + probe_psns;
	replay->unsignalled = replay->peer_key_count = 0;
	replay->send_failed = replay->checkpointing = replay->looking_up = false;
	replay->recv.qp = generation->qp;
	replay->recv.posted = replay->recv.done;
	managed->done_at_start = replay->send.done + replay->recv.done;
	managed->carried_at = system_now();
	replay_queue_pump_recvs(replay);
	group_unlock(replay->group);
}

void managed_flow(struct rdmac_lease *generation)
{
	struct managed *managed = generation->conn->managed;
	struct replay_queue *replay = &managed->replay;

	managed->unsettled = generation->attempt;
	managed->both_exact = generation->info.exact && generation->remote.exact;
	group_lock(replay->group);
	replay->irregular_end = replay->send.tail; /* some may have been decided */
	replay->send.qp = generation->failing ? NULL : generation->qp;
	replay_queue_pump_sends(replay);
	group_unlock(replay->group);
}

bool managed_stop(struct rdmac_lease *generation)
{
	struct replay_queue *replay = generation->replay;

	if (!replay)
		return false;
	group_lock(replay->group);
	replay->send.qp = replay->recv.qp = NULL;
	replay->blocked = replay->paused = false;
	group_unlock(replay->group);
	return true;
}

static bool is_device_error(const struct fault *fault)
{
	return fault->reason == REASON_ASYNC_EVENT &&
	       (fault->code == IBV_EVENT_DEVICE_FATAL || fault->code == IBV_EVENT_CQ_ERR ||
		fault->code == IBV_EVENT_QP_FATAL);
}

/* Whether a request might be what breaks the QP. Failed probes and the network are not counted. */
static bool is_strike(const struct rdmac_lease *generation)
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
static bool used_extra_psns(const struct replay_queue *replay, uint32_t sq_psn)
{
	uint32_t extra = (sq_psn - replay->psn_next) & PSN_MASK;

	return replay->soft_roce && extra && extra < SPAN_HOLD;
}

struct fault managed_finalize(struct rdmac_lease *generation, bool drained)
{
	struct managed *managed = generation->conn->managed;
	struct replay_queue *replay = &managed->replay;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = { 0 };
	bool has_psn = !ibv_query_qp(generation->qp, &attr,
				     IBV_QP_STATE | IBV_QP_RQ_PSN | IBV_QP_SQ_PSN, &init);
	struct fault fault;

	assert(replay->carrier == generation);
	drained &= !is_device_error(&generation->fault);
	group_lock(replay->group);
	/* The marker is back and no send was flushed before it, so the unsignalled ones ran. */
	if (drained && !replay->send_failed)
		replay_queue_advance(replay, replay->send.posted);
	generation->replay = NULL;
	replay->carrier = NULL;
	managed->rx_state = (struct rx_state){
		.attempt = generation->attempt,
		.receives = replay->receives,
		.rq_psn = attr.rq_psn & PSN_MASK,
		.drained = drained,
		.psn_trusted = drained && has_psn && generation->info.exact,
	};
	if (managed->done_at_start != replay->send.done + replay->recv.done ||
	    system_now() >= managed->carried_at + STRIKES_FORGOTTEN)
		managed->strikes = 0;
	managed->misnumbered |= has_psn && used_extra_psns(replay, attr.sq_psn);
	fault = managed->misnumbered ? FAULT(REASON_DATA_LOST) : replay->own_error;
	replay_queue_offer(replay);
	group_announce(replay->group);
	group_unlock(replay->group);

	managed->strikes += is_strike(generation);
	if (!fault.reason && managed->strikes >= STRIKES_MAX)
		fault = (struct fault){ .reason = REASON_KEEPS_FAILING,
					.status = generation->fault.status,
					.vendor_err = generation->fault.vendor_err };
	return fault;
}

bool managed_is_finalized(const struct rdmac_conn *conn)
{
	/* The carrier changes only under the client's lock too. */
	return !conn->managed || !conn->managed->replay.carrier;
}
