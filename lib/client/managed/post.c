/*
 * The slow path of posting. It validates the application's requests and copies them into the rings.
 * It then posts as many as it can, translating their keys and assigning their PSNs. After a
 * recovery, the same code replays the requests that did not run.
 */
#include <stdlib.h>
#include <string.h>

#include "lib/client/adopter.h"
#include "lib/client/conn.h"
#include "lib/client/error.h"
#include "lib/client/managed/managed.h"

#define SEND_FLAGS (IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE)

/* mlx5 delivers a message of up to this size in its CQE. */
#define SCATTER_MAX 64

/* Where a receive with an unregistered key points. It is never read. */
static uint8_t sink[SCATTER_MAX];

void replay_queue_fail(struct replay_queue *queue, int error)
{
	struct rdmac_lease *generation = queue->generation;

	queue->send.qp = queue->recv.qp = NULL;
	queue->send_failed = true;
	if (!generation->wc_summary.error.reason)
		generation->wc_summary.error = FAULT_CODE(REASON_QP_FAILED, abs(error));
	generation->failing = true;
	group_alert_agent(generation);
}

/* A key that is not registered becomes one that the device will refuse. Returns false if one did.
 */
static bool translate_sges(const struct replay_queue *queue, struct ibv_sge *sges,
			   const uint32_t *keys, int count)
{
	bool all_known = true;

	for (int i = 0; i < count; i++) {
		if (queue->keys->lkey(queue, keys[i], &sges[i].lkey))
			continue;
		sges[i].lkey = keys_bad_lkey(queue->generation->pd);
		all_known = false;
	}
	return all_known;
}

/*
 * A bad lkey alone does not protect a receive's memory: mlx5 copies a small message out of its CQE
 * without looking at the key. So the address is replaced too, and complete_recv() fails the receive
 * if the device did not.
 */
static void divert_bad_sges(struct replay_queue *queue, struct recv_request *request)
{
	for (int i = 0; i < request->wr.num_sge; i++) {
		if (request->wr.sg_list[i].lkey != keys_bad_lkey(queue->generation->pd))
			continue;
		request->wr.sg_list[i].addr = (uintptr_t)sink;
		queue->bad_recv_end = request->end;
	}
}

bool recv_reached_bad_key(const struct recv_request *request, uint32_t length)
{
	for (int i = 0; i < request->wr.num_sge && length; i++) {
		const struct ibv_sge *sge = &request->wr.sg_list[i];

		if (sge->length && sge->addr == (uintptr_t)sink)
			return true;
		length -= MIN(length, sge->length);
	}
	return false;
}

static bool translate_rkey(const struct replay_queue *queue, struct send_request *request)
{
	uint32_t real;

	if (!request_is(request, OPS_REMOTE))
		return true;
	if (!queue->keys->rkey(queue, request, &real))
		return false;
	if (request_is(request, OPS_ATOMIC))
		request->wr.wr.atomic.rkey = real;
	else
		request->wr.wr.rdma.rkey = real;
	return true;
}

static void assign_psns(struct replay_queue *queue, struct send_request *request)
{
	queue->psn_next += request_packets(request, queue->mtu_shift);
	request->psn_end = queue->psn_next;
}

static void note_signal(struct replay_queue *queue, const struct send_request *request)
{
	queue->unsignalled++;
	if (request->wr.send_flags & IBV_SEND_SIGNALED) {
		queue->psn_signalled = queue->psn_next;
		queue->unsignalled = 0;
	}
}

void replay_queue_count_send(struct replay_queue *queue, struct send_request *request)
{
	assign_psns(queue, request);
	note_signal(queue, request);
}

/*
 * The library signals some sends for itself. A READ that completed unseen would be repeated after a
 * fault, perhaps when its source had been reused. And long unsignalled runs would fill the ring, or
 * use too many PSNs.
 */
static void choose_signal(struct replay_queue *queue, struct send_request *request)
{
	if (request->signalled)
		return;
	request->wr.send_flags &= ~IBV_SEND_SIGNALED;
	if (request_is(request, OPS_FETCHING) || queue->unsignalled >= queue->unsignalled_max ||
	    request->psn_end - queue->psn_signalled >= SPAN_SIGNAL) {
		request->wr.send_flags |= IBV_SEND_SIGNALED;
		queue->slow_path_end = queue->send.tail; /* decided ones may follow */
	}
}

/*
 * Soft-RoCE goes wrong in two ways when it retransmits, after a loss or an RNR NAK:
 * - A fenced request waits for the READs and atomics behind it too, and so for ever.
 * - The ACK of a repeated SEND or WRITE can complete an atomic behind it, without its result.
 */
static bool fence_could_hang(const struct replay_queue *queue)
{
	return queue->holds_back && is_with_device(&queue->send, queue->fenced_end);
}

/*
 * If the ACK of an earlier request reaches Soft-RoCE between two packets of a READ's response, the
 * READ succeeds with the rest of its data missing. A repeat of that request brings such an ACK.
 */
static bool read_could_be_cut_short(const struct replay_queue *queue,
				    const struct send_request *request)
{
	if (!queue->holds_back || !request_is(request, OP(RDMA_READ)) ||
	    request_packets(request, queue->mtu_shift) == 1)
		return false;
	for (uint32_t index = queue->send.done; index != queue->send.posted; index++)
		if (!request_is(send_at(queue, index), OP(RDMA_READ)))
			return true;
	return queue->checkpointing;
}

static bool must_wait(const struct replay_queue *queue, const struct send_request *request)
{
	if ((queue->holds_atomics || queue->peer_refuses_atomics) &&
	    request_is(request, OPS_ATOMIC))
		return true;
	if (queue->holds_back && request_is(request, OPS_ATOMIC))
		return queue->send.done != queue->send.posted || queue->checkpointing;
	return request_is(request, OPS_FETCHING) &&
	       (fence_could_hang(queue) || read_could_be_cut_short(queue, request));
}

/*
 * The next send must wait for a completion. The application may not be polling, so the agent does.
 */
static void block(struct replay_queue *queue, struct send_request *request)
{
	bool needs_key = !queue->looking_up && !translate_rkey(queue, request);

	if (needs_key && !fence_could_hang(queue))
		queue->keys->look_up(queue, request->rkey);
	else if (needs_key || must_wait(queue, request))
		replay_queue_checkpoint(queue);
	if (!queue->blocked)
		group_alert_agent(queue->generation);
	queue->blocked = true;
}

void replay_queue_post_sends(struct replay_queue *queue)
{
	struct ibv_send_wr *first = NULL, **last = &first, *bad;
	struct ring *ring = &queue->send;
	int error;

	if (!ring->qp || queue->paused)
		return;
	for (; ring->posted != ring->tail; ring->posted++) {
		struct send_request *request = send_at(queue, ring->posted);

		if (request->decided)
			continue;
		if (queue->psn_next - queue->psn_done >= SPAN_HOLD || must_wait(queue, request) ||
		    !translate_rkey(queue, request))
			break;
		if (queue->holds_back && (request->wr.send_flags & IBV_SEND_FENCE)) {
			queue->fenced_end = request->end;
			queue->slow_path_end = ring->tail;
		}
		translate_sges(queue, request->wr.sg_list, request->lkeys, request->wr.num_sge);
		assign_psns(queue, request);
		choose_signal(queue, request);
		note_signal(queue, request);
		*last = &request->wr;
		last = &request->wr.next;
	}
	*last = NULL;
	/*
	 * If the post fails, all count as posted: the peer's rx_state will say which of them ran.
	 */
	error = first ? queue->generation->post_send(ring->qp, first, &bad) : 0;
	if (error)
		replay_queue_fail(queue, error);
	else if (ring->posted != ring->tail)
		block(queue, send_at(queue, ring->posted));
	else
		queue->blocked = false;
}

void replay_queue_force_checkpoint(struct replay_queue *queue)
{
	int error;

	if (!queue->send.qp || queue->checkpointing || !queue->generation->remote.scratch)
		return;
	queue->checkpointing = true;
	queue->checkpoint = queue->send.posted;
	queue->checkpoint_psn = queue->psn_signalled = ++queue->psn_next;
	queue->unsignalled = 0;
	error = generation_post_marker(queue->generation, work_id(WORK_CHECKPOINT, 0));
	if (error)
		replay_queue_fail(queue, error);
}

void replay_queue_checkpoint(struct replay_queue *queue)
{
	if (queue->unsignalled)
		replay_queue_force_checkpoint(queue);
}

void replay_queue_post_recvs(struct replay_queue *queue)
{
	struct ibv_recv_wr *first = NULL, **last = &first, *bad;
	struct ring *ring = &queue->recv;
	int error;

	if (!ring->qp)
		return;
	for (; ring->posted != ring->tail; ring->posted++) {
		struct recv_request *request = recv_at(queue, ring->posted);

		if (!translate_sges(queue, request->wr.sg_list, request->lkeys,
				    request->wr.num_sge))
			divert_bad_sges(queue, request);
		*last = &request->wr;
		last = &request->wr.next;
	}
	*last = NULL;
	error = first ? queue->generation->post_recv(ring->qp, first, &bad) : 0;
	if (error)
		replay_queue_fail(queue, error);
}

static int check_room(const struct ring *ring, int sges)
{
	if (ring->shut)
		return -ESHUTDOWN;
	if (!ring->depth)
		return error_set(-EINVAL,
				 "this connection's group has an SRQ: use rdmac_group_post_recv()");
	if (ring->tail - ring->head == ring->depth)
		return error_set(-ENOMEM, "the queue is full, with %u requests: poll first",
				 ring->depth);
	if ((unsigned int)sges > ring->sges)
		return error_set(-EINVAL, "a request has %d SGEs; the options allow %u", sges,
				 ring->sges);
	return 0;
}

static uint64_t copy_sges(struct ibv_sge *to, uint32_t *keys, const struct ibv_sge *from, int count)
{
	uint64_t length = 0;

	clear_sge_if_none(to, count);
	for (int i = 0; i < count; i++) {
		to[i] = from[i];
		keys[i] = from[i].lkey;
		length += from[i].length;
	}
	return length;
}

static int copy_inline(const struct replay_queue *queue, struct send_request *request)
{
	uint8_t *copy = request->inline_copy;
	struct ibv_sge *sges = request->wr.sg_list;
	size_t offset = 0;

	if (request_is(request, OPS_FETCHING) || request->length > queue->inline_size)
		return error_set(-EINVAL, "only a SEND or WRITE of up to %u bytes can be inline",
				 queue->inline_size);
	for (int i = 0; i < request->wr.num_sge; i++)
		if (sge_is_iova(queue->conn->options.domain->iova_keys, &sges[i]))
			return error_set(
				-EINVAL,
				"inline data is read by the CPU, so it cannot come from a dma-buf or from memory with an iova: post it without IBV_SEND_INLINE");
	for (int i = 0; i < request->wr.num_sge; offset += sges[i++].length)
		if (sges[i].length)
			memcpy(copy + offset, (void *)(uintptr_t)sges[i].addr, sges[i].length);
	sges[0] = (struct ibv_sge){ (uintptr_t)copy, request->length, 0 };
	request->wr.num_sge = request->length != 0;
	return 0;
}

static int take_send(struct replay_queue *queue, const struct ibv_send_wr *wr)
{
	struct send_request *request = send_at(queue, queue->send.tail);
	int error = check_room(&queue->send, wr->num_sge);
	uint64_t length;

	if (error)
		return error;
	if ((unsigned int)wr->opcode >= 32 || !(OPS_ALL >> wr->opcode & 1) ||
	    (wr->send_flags & ~SEND_FLAGS))
		return error_set(-EINVAL, "managed mode does not support opcode %d with flags %#x",
				 wr->opcode, wr->send_flags);
	length = copy_sges(request->wr.sg_list, request->lkeys, wr->sg_list, wr->num_sge);
	if (length > LENGTH_MAX)
		return error_set(-EINVAL, "a request carries at most 2 GiB");
	request->wr.num_sge = wr->num_sge;
	request->wr.opcode = wr->opcode;
	request->wr.send_flags = wr->send_flags | (queue->signals_all ? IBV_SEND_SIGNALED : 0);
	request->wr.imm_data = wr->imm_data;
	request->wr.wr = wr->wr;
	request->wr_id = wr->wr_id;
	request->rkey = wr->wr.rdma.rkey;
	request->length = length;
	request->status = IBV_WC_SUCCESS;
	request->signalled = request->wr.send_flags & IBV_SEND_SIGNALED;
	request->decided = request->may_have_run = request->refused = false;
	if (request_is(request, OPS_ATOMIC)) {
		if (length != sizeof(uint64_t) || wr->wr.atomic.remote_addr % sizeof(uint64_t))
			return error_set(
				-EINVAL,
				"an atomic needs 8 bytes, and a remote address that is a multiple of 8");
		request->rkey = wr->wr.atomic.rkey;
	}
	if (wr->send_flags & IBV_SEND_INLINE) {
		error = copy_inline(queue, request);
		if (error)
			return error;
	}
	queue->messages += request_is(request, OPS_MESSAGE);
	request->messages = queue->messages;
	request->end = ++queue->send.tail;
	queue->send.bytes += length;
	return 0;
}

static int take_recv(struct replay_queue *queue, const struct ibv_recv_wr *wr)
{
	struct recv_request *request = recv_at(queue, queue->recv.tail);
	int error = check_room(&queue->recv, wr->num_sge);

	if (error)
		return error;
	copy_sges(request->wr.sg_list, request->lkeys, wr->sg_list, wr->num_sge);
	request->wr.num_sge = wr->num_sge;
	request->wr_id = wr->wr_id;
	request->end = ++queue->recv.tail;
	return 0;
}

int replay_queue_take_sends(struct replay_queue *queue, struct ibv_send_wr **wr)
{
	int error = 0;

	fast_path_close(queue);
	while (*wr && !(error = take_send(queue, *wr)))
		*wr = (*wr)->next;
	replay_queue_post_sends(queue);
	return error;
}

int replay_queue_take_recvs(struct replay_queue *queue, struct ibv_recv_wr **wr)
{
	int error = 0;

	fast_path_close(queue);
	while (*wr && !(error = take_recv(queue, *wr)))
		*wr = (*wr)->next;
	replay_queue_post_recvs(queue);
	return error;
}

int managed_post_send(struct rdmac_conn *conn, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	int error = managed_check(conn);

	if (!error && conn->client->adopter)
		return conn->client->adopter->post_send(conn, wr, bad_wr);
	if (!error) {
		struct replay_queue *queue = &conn->managed->replay_queue;

		group_lock_keeping_fast_paths(queue->group);
		error = replay_queue_take_sends(queue, &wr);
		queue->send_was_full = error == -ENOMEM;
		if (queue->group->has_room && queue->group->private_queue) {
			queue->group->has_room = false;
			group_update_fd(queue->group);
		}
		fast_path_open(queue);
		group_unlock(queue->group);
	}
	if (error && bad_wr)
		*bad_wr = wr;
	return error == -ESHUTDOWN ? managed_close_error(conn) : error;
}

int managed_post_recv(struct rdmac_conn *conn, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	int error = managed_check(conn);

	if (!error && conn->client->adopter)
		return conn->client->adopter->post_recv(conn, wr, bad_wr);
	if (!error) {
		struct replay_queue *queue = &conn->managed->replay_queue;

		group_lock_keeping_fast_paths(queue->group);
		error = replay_queue_take_recvs(queue, &wr);
		fast_path_open(queue);
		group_unlock(queue->group);
	}
	if (error && bad_wr)
		*bad_wr = wr;
	return error == -ESHUTDOWN ? managed_close_error(conn) : error;
}
