/*
 * Posting and polling in the lane. Every instruction here is counted in docs/performance.md.
 * A chain is taken whole or not at all: until the tail moves, the slots past it mean nothing.
 */
#include <stdatomic.h>
#include <string.h>

#include "lib/managed/managed.h"

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define INLINED static inline __attribute__((always_inline))
#define RARE static __attribute__((noinline, cold))

/* Starts a rarer branch, so that the common one keeps nothing in a register for it. */
#define FORGET_LOADS() atomic_signal_fence(memory_order_seq_cst)

INLINED bool enter(struct lane *lane)
{
	int free = lane_open_value;

	return __atomic_compare_exchange_n(&lane->gate, &free, free - 1, false, __ATOMIC_ACQUIRE,
					   __ATOMIC_RELAXED);
}

/* Lets in whoever is closing the lane, or will be. */
RARE int vacate(struct lane *lane, int result)
{
	sem_post(&lane->vacated);
	return result;
}

INLINED int leave(struct lane *lane, int result)
{
	if (unlikely(__atomic_add_fetch(&lane->gate, 1, __ATOMIC_RELEASE) < 0))
		return vacate(lane, result);
	return result;
}

/* The requests are in the ring, so the next generation gets them. */
RARE int give_up_post(struct rdmac_conn *conn, int error)
{
	conn->lane.post_error = error;
	vacate(&conn->lane, 0);
	group_lock(conn->managed->engine.group);
	group_unlock(conn->managed->engine.group);
	return 0;
}

INLINED uint32_t full_at(const struct lane_ring *ring)
{
	return ring->head + ring->depth;
}

INLINED bool take_sge(const struct lane *lane, const struct key_pair **recent,
		      const struct ibv_sge *from, struct ibv_sge *to, uint32_t *library_key)
{
	uint32_t key = from->lkey;

	/* The recent key may be being deregistered. */
	if (unlikely(__atomic_load_n(&(*recent)->key, __ATOMIC_RELAXED) != key)) {
		*recent = &lane->local_keys[key_slot(key)];
		if ((*recent)->key != key)
			return false;
	}
	*library_key = key;
	*to = *from;
	to->lkey = (*recent)->real;
	return true;
}

INLINED bool take_flags(struct lane *lane, const struct ibv_send_wr *wr,
			const struct send_request *request)
{
	if (likely(wr->send_flags == IBV_SEND_SIGNALED))
		return true;
	FORGET_LOADS();
	if (wr->send_flags & ~lane->flags)
		return false;
	if (wr->send_flags & IBV_SEND_SIGNALED)
		return true;
	if (lane->run_next != request)
		lane->run = 0;
	lane->run_next = request->successor;
	return lane->run++ < lane->run_max && wr->opcode != IBV_WR_RDMA_READ;
}

INLINED bool take_target(struct lane *lane, struct send_request *request,
			 const struct ibv_send_wr *wr)
{
	uint32_t key = wr->wr.rdma.rkey;

	if (unlikely(key != lane->target.key)) {
		if (key_slot(key) >= lane->peer_key_count ||
		    lane->peer_keys[key_slot(key)].key != key)
			return false;
		lane->target = lane->peer_keys[key_slot(key)];
	}
	request->rkey = key;
	request->wr.wr.rdma.remote_addr = wr->wr.rdma.remote_addr;
	request->wr.wr.rdma.rkey = lane->target.real;
	return true;
}

/* Two fields that lie together, as one word. */
INLINED bool has_one_sge_and(const struct ibv_send_wr *wr, enum ibv_wr_opcode opcode)
{
	const uint32_t wanted[] = { 1, opcode };

	return !memcmp(&wr->num_sge, wanted, sizeof(wanted));
}

INLINED bool take_opcode(struct lane *lane, struct send_request *request,
			 const struct ibv_send_wr *wr)
{
	if (likely(has_one_sge_and(wr, IBV_WR_RDMA_WRITE)) ||
	    has_one_sge_and(wr, IBV_WR_RDMA_READ)) {
		lane->counts.silent++;
		return take_target(lane, request, wr);
	}
	if (likely(has_one_sge_and(wr, IBV_WR_SEND)) || has_one_sge_and(wr, IBV_WR_SEND_WITH_IMM))
		return true;
	return has_one_sge_and(wr, IBV_WR_RDMA_WRITE_WITH_IMM) && take_target(lane, request, wr);
}

INLINED bool take_length(struct lane *lane, const struct ibv_sge *sge)
{
	if (likely(sge->length <= lane->mtu))
		return true;
	FORGET_LOADS();
	lane->counts.later_packets += (sge->length - 1) >> lane->mtu_shift;
	return sge->length <= lane->length_max;
}

INLINED bool take_send(struct lane *lane, const struct key_pair **source,
		       struct send_request *request, const struct ibv_send_wr *wr)
{
	_Static_assert(offsetof(struct ibv_send_wr, wr) - offsetof(struct ibv_send_wr, num_sge) ==
			       16,
		       "num_sge, opcode, send_flags and imm_data lie together");
	const struct ibv_sge *sge = wr->sg_list;

	if (!take_opcode(lane, request, wr) || !take_flags(lane, wr, request) ||
	    !take_length(lane, sge) ||
	    !take_sge(lane, source, sge, request->wr.sg_list, &request->lane_key))
		return false;
	memcpy(&request->wr.num_sge, &wr->num_sge, 16);
	request->wr_id = wr->wr_id;
	return true;
}

INLINED int ring_send_bell(struct rdmac_conn *conn, struct send_request *first)
{
	int error = ibv_post_send(conn->lane.qp, &first->wr, &conn->lane.refused_send);

	return unlikely(error) ? give_up_post(conn, error) : leave(&conn->lane, 0);
}

RARE int divert_send(struct rdmac_conn *conn, struct ibv_send_wr *chain,
		     struct ibv_send_wr **bad_wr, struct lane_counts before)
{
	conn->lane.counts = before;
	vacate(&conn->lane, 0); /* its count of unsignalled sends is spoilt, so nobody may enter */
	return managed_post_send(conn, chain, bad_wr);
}

static __attribute__((noinline)) int post_chain(struct rdmac_conn *conn, struct ibv_send_wr *chain,
						struct ibv_send_wr **bad_wr)
{
	struct lane *lane = &conn->lane;
	struct send_request *first = lane->next_send, *request = first;
	const struct key_pair *source = lane->send.recent_key;
	struct lane_counts before = lane->counts;
	uint32_t full = full_at(&lane->send);
	uint64_t tail = lane->send.tail;

	for (const struct ibv_send_wr *wr = chain;;) {
		if (unlikely((uint32_t)tail == full || !take_send(lane, &source, request, wr)))
			return divert_send(conn, chain, bad_wr, before);
		request->end = ++tail;
		wr = wr->next;
		if (!wr)
			break;
		request->wr.next = &request->successor->wr;
		request = request->successor;
	}
	request->wr.next = NULL;
	lane->send.tail = tail;
	lane->send.recent_key = source;
	lane->next_send = request->successor;
	return ring_send_bell(conn, first);
}

/* One request needs fewer registers than a chain, and is the commonest post. */
int rdmac_post_send(struct rdmac_conn *conn, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct send_request *request;
	struct lane_counts before;
	struct lane *lane;

	if (unlikely(!conn || !wr || !enter(&conn->lane)))
		return managed_post_send(conn, wr, bad_wr);
	if (wr->next)
		return post_chain(conn, wr, bad_wr);
	lane = &conn->lane;
	request = lane->next_send;
	before = lane->counts;
	if (unlikely((uint32_t)lane->send.tail == full_at(&lane->send) ||
		     !take_send(lane, &lane->send.recent_key, request, wr)))
		return divert_send(conn, wr, bad_wr, before);
	request->end = ++lane->send.tail;
	request->wr.next = NULL;
	lane->next_send = request->successor;
	return ring_send_bell(conn, request);
}

RARE int divert_recv(struct rdmac_conn *conn, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	leave(&conn->lane, 0);
	return managed_post_recv(conn, wr, bad_wr);
}

int rdmac_post_recv(struct rdmac_conn *conn, struct ibv_recv_wr *chain, struct ibv_recv_wr **bad_wr)
{
	struct recv_request *request;
	struct ibv_recv_wr *first;
	struct lane *lane;
	uint64_t tail;
	int error;

	if (unlikely(!conn || !chain || !enter(&conn->lane)))
		return managed_post_recv(conn, chain, bad_wr);
	lane = &conn->lane;
	request = lane->next_recv;
	tail = lane->recv.tail;
	for (const struct ibv_recv_wr *wr = chain;;) {
		if (unlikely((uint32_t)tail == full_at(&lane->recv) || wr->num_sge != 1 ||
			     !take_sge(lane, &lane->recv.recent_key, wr->sg_list,
				       request->wr.sg_list, &request->lane_key)))
			return divert_recv(conn, chain, bad_wr);
		request->wr.num_sge = 1;
		request->wr_id = wr->wr_id;
		request->end = ++tail;
		wr = wr->next;
		if (likely(!wr))
			break;
		request->wr.next = &request->successor->wr;
		request = request->successor;
	}
	request->wr.next = NULL;
	first = &lane->next_recv->wr;
	lane->recv.tail = tail;
	lane->next_recv = request->successor;
	error = ibv_post_recv(lane->qp, first, &lane->refused_recv);
	return unlikely(error) ? give_up_post(conn, error) : leave(lane, 0);
}

/* Whoever closes the lane sorts the rest, before anything newer is polled. */
RARE int give_up_poll(struct rdmac_conn *conn, struct ibv_wc *wc, int polled, int left)
{
	int stored = polled - left, asked = conn->lane.asked, more;

	conn->lane.unsorted = wc;
	conn->lane.unsorted_count = left;
	vacate(&conn->lane, 0);
	more = managed_poll(conn, asked - stored, wc);
	return stored && more < 0 ? stored : stored + more;
}

RARE int divert_poll(struct rdmac_conn *conn, int count, struct ibv_wc *wc)
{
	leave(&conn->lane, 0);
	return managed_poll(conn, count, wc);
}

/* The kind in its wr_id lies next to its status, so one comparison does for both. */
INLINED bool is_success_of(const struct ibv_wc *wc, enum work_kind kind)
{
	_Static_assert(offsetof(struct ibv_wc, status) == sizeof(wc->wr_id),
		       "status follows wr_id");
	const uint32_t wanted[] = { kind, IBV_WC_SUCCESS };

	return !memcmp((const char *)wc + offsetof(union work_id, kind), wanted, sizeof(wanted));
}

INLINED const void *request_of(const void *ring, const struct ibv_wc *wc)
{
	uint32_t offset;

	memcpy(&offset, (const char *)wc + offsetof(union work_id, offset), sizeof(offset));
	return (const char *)ring + offset;
}

/* A QP that came before this one is in ERR and has been drained, so a success can only be ours. */
int rdmac_poll(struct rdmac_conn *conn, int count, struct ibv_wc *wc)
{
	struct lane *lane;
	int polled, left;

	if (unlikely(!conn || !enter(&conn->lane)))
		return managed_poll(conn, count, wc);
	if (unlikely(!wc))
		return divert_poll(conn, count, wc);
	lane = &conn->lane;
	lane->asked = count;
	if (unlikely(count < 0))
		return divert_poll(conn, count, wc);
	left = polled = ibv_poll_cq(lane->cq, count, wc);
	if (polled <= 0)
		return leave(lane, 0);
	do {
		if (likely(is_success_of(wc, WORK_SEND))) {
			const struct send_request *request = request_of(lane->sends, wc);

			wc->wr_id = request->wr_id;
			lane->send.head = request->end;
		} else if (likely(is_success_of(wc, WORK_RECV))) {
			const struct recv_request *request = request_of(lane->recvs, wc);

			wc->wr_id = request->wr_id;
			lane->recv.head = request->end;
		} else {
			return give_up_poll(conn, wc, polled, left);
		}
		wc++;
	} while (--left);
	return leave(lane, polled);
}
