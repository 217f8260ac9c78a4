/* Taking the application's requests into the rings, and passing them on to the device. */
#include <stdlib.h>
#include <string.h>

#include "lib/client/conn.h"
#include "lib/client/error.h"
#include "lib/client/managed/managed.h"

#define SEND_FLAGS (IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE)

void engine_fail(struct engine *engine, int error)
{
	struct rdmac_lease *carrier = engine->carrier;

	engine->send.qp = engine->recv.qp = NULL;
	engine->send_failed = true;
	if (!carrier->tally.error.reason)
		carrier->tally.error = FAULT_CODE(REASON_QP_FAILED, abs(error));
	carrier->failing = true;
	group_call_agent(carrier);
}

/* A key that is not registered becomes one that covers no memory of the application's. */
static void translate_sges(const struct engine *engine, struct ibv_sge *sges, const uint32_t *keys,
			   int count)
{
	for (int i = 0; i < count; i++) {
		struct key_pair pair = engine->local_keys[key_slot(keys[i])];

		sges[i].lkey = pair.key == keys[i] ? pair.real : keys_bad_lkey(engine->carrier->pd);
	}
}

static bool translate_rkey(const struct engine *engine, struct send_request *request)
{
	uint32_t slot = key_slot(request->rkey), real;

	if (!request_is(request, OPS_REMOTE) || !request->length)
		return true;
	if (slot >= engine->peer_key_count || engine->peer_keys[slot].key != request->rkey)
		return false;
	real = engine->peer_keys[slot].real;
	if (request_is(request, OPS_ATOMIC))
		request->wr.wr.atomic.rkey = real;
	else
		request->wr.wr.rdma.rkey = real;
	return true;
}

static void give_psns(struct engine *engine, struct send_request *request)
{
	engine->psn_next += request_packets(request, engine->mtu_shift);
	request->psn_end = engine->psn_next;
}

static void note_signal(struct engine *engine, const struct send_request *request)
{
	engine->unsignalled++;
	if (request->wr.send_flags & IBV_SEND_SIGNALED) {
		engine->psn_signalled = engine->psn_next;
		engine->unsignalled = 0;
	}
}

void engine_number(struct engine *engine, struct send_request *request)
{
	give_psns(engine, request);
	note_signal(engine, request);
}

/* A READ that finished unseen would be run again, perhaps after its source had been reused. */
static void choose_signal(struct engine *engine, struct send_request *request)
{
	if (request->signalled)
		return;
	request->wr.send_flags &= ~IBV_SEND_SIGNALED;
	if (request_is(request, OPS_FETCHING) || engine->unsignalled >= engine->send.depth / 2 ||
	    request->psn_end - engine->psn_signalled >= SPAN_SIGNAL) {
		request->wr.send_flags |= IBV_SEND_SIGNALED;
		engine->irregular_end = engine->send.tail; /* decided ones may follow */
	}
}

/*
 * Soft-RoCE goes wrong in two ways when it retransmits, after a loss or an RNR NAK:
 * - A fenced request waits for the READs and atomics behind it too, and so for ever.
 * - The ACK of a repeated SEND or WRITE can complete an atomic behind it, without its result.
 */
static bool fence_would_stick(const struct engine *engine)
{
	return engine->soft_roce && is_with_device(&engine->send, engine->fenced_end);
}

/*
 * If the ACK of an earlier request reaches Soft-RoCE between two packets of a READ's response, the
 * READ succeeds with the rest of its data missing. A repeat of that request brings such an ACK.
 */
static bool read_could_be_cut_short(const struct engine *engine, const struct send_request *request)
{
	if (!engine->soft_roce || !request_is(request, OP(RDMA_READ)) ||
	    request_packets(request, engine->mtu_shift) == 1)
		return false;
	for (uint32_t index = engine->send.done; index != engine->send.posted; index++)
		if (!request_is(send_at(engine, index), OP(RDMA_READ)))
			return true;
	return engine->checkpointing;
}

static bool awaits_turn(const struct engine *engine, const struct send_request *request)
{
	if (engine->soft_roce && request_is(request, OPS_ATOMIC))
		return engine->send.done != engine->send.posted || engine->checkpointing;
	return request_is(request, OPS_FETCHING) &&
	       (fence_would_stick(engine) || read_could_be_cut_short(engine, request));
}

/* The completion that lifts the block may come while the application is not polling. */
static void block(struct engine *engine, struct send_request *request)
{
	bool needs_key = !engine->looking_up && !translate_rkey(engine, request);

	if (needs_key && !fence_would_stick(engine))
		lookup_start(engine, request->rkey);
	else if (needs_key || awaits_turn(engine, request))
		engine_checkpoint(engine);
	if (!engine->blocked)
		group_call_agent(engine->carrier);
	engine->blocked = true;
}

void engine_pump_sends(struct engine *engine)
{
	struct ibv_send_wr *first = NULL, **link = &first, *bad;
	struct ring *ring = &engine->send;
	int error;

	if (!ring->qp || engine->paused)
		return;
	for (; ring->posted != ring->tail; ring->posted++) {
		struct send_request *request = send_at(engine, ring->posted);

		if (request->decided)
			continue;
		if (engine->psn_next - engine->psn_done >= SPAN_HOLD ||
		    awaits_turn(engine, request) || !translate_rkey(engine, request))
			break;
		if (engine->soft_roce && (request->wr.send_flags & IBV_SEND_FENCE)) {
			engine->fenced_end = request->end;
			engine->irregular_end = ring->tail;
		}
		translate_sges(engine, request->wr.sg_list, request->lkeys, request->wr.num_sge);
		give_psns(engine, request);
		choose_signal(engine, request);
		note_signal(engine, request);
		*link = &request->wr;
		link = &request->wr.next;
	}
	*link = NULL;
	/* After a failure they all count as posted: the peer's account will say which ran. */
	error = first ? ibv_post_send(ring->qp, first, &bad) : 0;
	if (error)
		engine_fail(engine, error);
	else if (ring->posted != ring->tail)
		block(engine, send_at(engine, ring->posted));
	else
		engine->blocked = false;
}

void engine_checkpoint(struct engine *engine)
{
	const struct rdmac_lease *carrier = engine->carrier;
	int error;

	if (!engine->send.qp || engine->checkpointing || !engine->unsignalled)
		return;
	engine->checkpointing = true;
	engine->checkpoint = engine->send.posted;
	engine->checkpoint_psn = engine->psn_signalled = ++engine->psn_next;
	engine->unsignalled = 0;
	error = qp_post_probe(carrier->qp, &carrier->pd->verbs, &carrier->remote, 0,
			      work_id(WORK_CHECKPOINT, 0));
	if (error)
		engine_fail(engine, error);
}

void engine_pump_recvs(struct engine *engine)
{
	struct ibv_recv_wr *first = NULL, **link = &first, *bad;
	struct ring *ring = &engine->recv;
	int error;

	if (!ring->qp)
		return;
	for (; ring->posted != ring->tail; ring->posted++) {
		struct recv_request *request = recv_at(engine, ring->posted);

		translate_sges(engine, request->wr.sg_list, request->lkeys, request->wr.num_sge);
		*link = &request->wr;
		link = &request->wr.next;
	}
	*link = NULL;
	error = first ? ibv_post_recv(ring->qp, first, &bad) : 0;
	if (error)
		engine_fail(engine, error);
}

static int check_room(const struct ring *ring, int sges)
{
	if (ring->shut)
		return -ESHUTDOWN;
	if (ring->tail - ring->head == ring->depth)
		return error_set(-ENOMEM, "the queue is full: it holds %u requests", ring->depth);
	if ((unsigned int)sges > ring->sges)
		return error_set(-EINVAL, "a request has %d SGEs; the options allow %u", sges,
				 ring->sges);
	return 0;
}

static uint64_t copy_sges(struct ibv_sge *to, uint32_t *keys, const struct ibv_sge *from, int count)
{
	uint64_t length = 0;

	for (int i = 0; i < count; i++) {
		to[i] = from[i];
		keys[i] = from[i].lkey;
		length += from[i].length;
	}
	return length;
}

static int copy_inline(const struct engine *engine, struct send_request *request)
{
	uint8_t *copy = request->inline_copy;
	struct ibv_sge *sges = request->wr.sg_list;
	size_t offset = 0;

	if (request_is(request, OPS_FETCHING) || request->length > engine->inline_size)
		return error_set(-EINVAL, "only a SEND or WRITE of up to %u bytes can be inline",
				 engine->inline_size);
	for (int i = 0; i < request->wr.num_sge; offset += sges[i++].length)
		if (sges[i].length)
			memcpy(copy + offset, (void *)(uintptr_t)sges[i].addr, sges[i].length);
	sges[0] = (struct ibv_sge){ (uintptr_t)copy, request->length, 0 };
	request->wr.num_sge = request->length != 0;
	return 0;
}

static int take_send(struct engine *engine, const struct ibv_send_wr *wr)
{
	struct send_request *request = send_at(engine, engine->send.tail);
	int error = check_room(&engine->send, wr->num_sge);
	uint64_t length;

	if (error)
		return error;
	if ((unsigned int)wr->opcode >= 32 || !(OPS_ALL >> wr->opcode & 1) ||
	    (wr->send_flags & ~SEND_FLAGS))
		return error_set(-EINVAL, "managed mode has no opcode %d with flags %#x",
				 wr->opcode, wr->send_flags);
	length = copy_sges(request->wr.sg_list, request->lkeys, wr->sg_list, wr->num_sge);
	if (length > LENGTH_MAX)
		return error_set(-EINVAL, "a request carries at most 2 GiB");
	request->wr.num_sge = wr->num_sge;
	request->wr.opcode = wr->opcode;
	request->wr.send_flags = wr->send_flags;
	request->wr.imm_data = wr->imm_data;
	request->wr.wr = wr->wr;
	request->wr_id = wr->wr_id;
	request->rkey = wr->wr.rdma.rkey;
	request->length = length;
	request->status = IBV_WC_SUCCESS;
	request->signalled = wr->send_flags & IBV_SEND_SIGNALED;
	request->decided = request->touched = request->refused = false;
	if (request_is(request, OPS_ATOMIC)) {
		if (length != sizeof(uint64_t) || wr->wr.atomic.remote_addr % sizeof(uint64_t))
			return error_set(-EINVAL, "an atomic takes 8 bytes, at an aligned address");
		request->rkey = wr->wr.atomic.rkey;
	}
	if (wr->send_flags & IBV_SEND_INLINE) {
		error = copy_inline(engine, request);
		if (error)
			return error;
	}
	engine->messages += request_is(request, OPS_MESSAGE);
	request->messages = engine->messages;
	request->end = ++engine->send.tail;
	return 0;
}

static int take_recv(struct engine *engine, const struct ibv_recv_wr *wr)
{
	struct recv_request *request = recv_at(engine, engine->recv.tail);
	int error = check_room(&engine->recv, wr->num_sge);

	if (error)
		return error;
	copy_sges(request->wr.sg_list, request->lkeys, wr->sg_list, wr->num_sge);
	request->wr.num_sge = wr->num_sge;
	request->wr_id = wr->wr_id;
	request->end = ++engine->recv.tail;
	return 0;
}

int managed_post_send(struct rdmac_conn *conn, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	int error = managed_check(conn);

	if (!error) {
		struct engine *engine = &conn->managed->engine;

		group_lock_leaving_lanes(engine->group);
		lane_close(engine);
		while (wr && !(error = take_send(engine, wr)))
			wr = wr->next;
		engine->starved = error == -ENOMEM;
		if (engine->group->has_room && engine->group->sole) {
			engine->group->has_room = false;
			group_announce(engine->group);
		}
		engine_pump_sends(engine);
		lane_open(engine);
		group_unlock(engine->group);
	}
	if (error && bad_wr)
		*bad_wr = wr;
	return error == -ESHUTDOWN ? managed_ending(conn) : error;
}

int managed_post_recv(struct rdmac_conn *conn, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	int error = managed_check(conn);

	if (!error) {
		struct engine *engine = &conn->managed->engine;

		group_lock_leaving_lanes(engine->group);
		lane_close(engine);
		while (wr && !(error = take_recv(engine, wr)))
			wr = wr->next;
		engine_pump_recvs(engine);
		lane_open(engine);
		group_unlock(engine->group);
	}
	if (error && bad_wr)
		*bad_wr = wr;
	return error == -ESHUTDOWN ? managed_ending(conn) : error;
}
