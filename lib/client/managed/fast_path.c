/*
 * rdmac_post_send(), rdmac_post_recv() and rdmac_poll(). The tests count their instructions, and
 * docs/performance.md has the figures.
 *
 * The take_*() functions copy a work request into its ring slot, and return false if the fast path
 * cannot handle it. The divert_*() functions then pass the whole call to the slow path. That needs
 * no undoing in the ring, because the slots past the tail mean nothing until the tail moves.
 *
 * The loop that posts a chain is compiled for several shapes of request. A narrower shape tests
 * less and needs fewer registers, and passes the rest of the chain to a wider one at the first
 * request that does not fit. A request that is not in a chain skips the loop, if it has one SGE or
 * is a signalled SEND or WRITE of two.
 */
#include <string.h>

#include "lib/client/managed/managed.h"

#define NOINLINE static __attribute__((noinline))
#define COLD static __attribute__((noinline, cold))

INLINED bool enter(struct fast_path *fast_path)
{
	int free = fast_path_open_value;

	return __atomic_compare_exchange_n(&fast_path->lock_word, &free, free - 1, false,
					   __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

/* Lets the thread that closes the fast path, now or later, go ahead. */
COLD int release_to_closer(struct fast_path *fast_path, int result)
{
	sem_post(&fast_path->released);
	return result;
}

INLINED int leave(struct fast_path *fast_path, int result)
{
	if (unlikely(__atomic_add_fetch(&fast_path->lock_word, 1, __ATOMIC_RELEASE) < 0))
		return release_to_closer(fast_path, result);
	return result;
}

/*
 * The device refused the post. The requests are in the ring, so the next generation gets them.
 * Taking the group's lock closes the fast path, which reports the error.
 */
COLD int give_up_post(struct rdmac_conn *conn, int error)
{
	conn->fast_path.post_error = error;
	release_to_closer(&conn->fast_path, 0);
	group_lock(conn->managed->replay_queue.group);
	group_unlock(conn->managed->replay_queue.group);
	return 0;
}

INLINED uint32_t full_at(const struct fast_path_ring *ring)
{
	return __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE) + ring->depth;
}

INLINED void move_tail(struct fast_path_ring *ring, uint64_t tail)
{
	__atomic_store_n(&ring->tail, tail, __ATOMIC_RELEASE);
}

INLINED bool take_sge(const struct fast_path *fast_path, const struct key_pair **recent,
		      const struct ibv_sge *from, struct ibv_sge *to, uint32_t *library_key)
{
	/* Another thread may be deregistering the cached key. */
	uint32_t key = __atomic_load_n(&(*recent)->key, __ATOMIC_RELAXED);
	const struct key_pair *found;

	*library_key = key;
	if (unlikely(key != from->lkey)) {
		FORGET_LOADS();
		*library_key = key = from->lkey;
		if (!fast_path->local_keys) {
			*to = *from;
			return true;
		}
		FORGET_LOADS();
		found = key_index_find_own(fast_path->local_keys, key);
		if (!found)
			return false;
		*recent = found;
	}
	*to = *from;
	to->lkey = (*recent)->real;
	return true;
}

/* Adds their lengths to `length`. Returns false if a key is not registered. */
INLINED bool take_sges(const struct fast_path *fast_path, const struct key_pair **recent,
		       const struct ibv_sge *from, size_t count, struct ibv_sge *to, uint32_t *keys,
		       uint64_t *length)
{
	clear_sge_if_none(to, count);
	for (size_t i = 0; i < count; i++) {
		*length += from[i].length;
		if (!take_sge(fast_path, recent, &from[i], &to[i], &keys[i]))
			return false;
	}
	return true;
}

INLINED bool take_two_sges(const struct fast_path *fast_path, const struct key_pair **recent,
			   const struct ibv_sge *from, struct ibv_sge *to, uint32_t *first_key,
			   uint32_t *keys)
{
	return take_sge(fast_path, recent, &from[0], &to[0], first_key) &&
	       take_sge(fast_path, recent, &from[1], &to[1], &keys[1]);
}

INLINED bool take_flags(struct fast_path *fast_path, const struct ibv_send_wr *wr,
			const struct send_request *request)
{
	if (wr->send_flags & ~IBV_SEND_INLINE) {
		if (wr->send_flags & fast_path->refused_flags)
			return false;
		if (wr->send_flags & IBV_SEND_SIGNALED)
			return true;
	}
	if (fast_path->run_next != request)
		fast_path->run_left = fast_path->run_max;
	fast_path->run_next = request->successor;
	return --fast_path->run_left >= 0;
}

INLINED bool take_rkey(struct fast_path *fast_path, uint32_t key, uint32_t *real,
		       uint32_t *library_key)
{
	if (unlikely(key != fast_path->target.key)) {
		const struct key_pair *found = peer_keys_find(fast_path->peer_keys, key);

		if (found)
			fast_path->target = *found;
		else if (fast_path->rkeys_are_real)
			fast_path->target = (struct key_pair){ key, key };
		else
			return false;
	}
	*library_key = key;
	*real = fast_path->target.real;
	return true;
}

INLINED bool take_target(struct fast_path *fast_path, struct send_request *request,
			 const struct ibv_send_wr *wr)
{
	request->wr.wr.rdma.remote_addr = wr->wr.rdma.remote_addr;
	return take_rkey(fast_path, wr->wr.rdma.rkey, &request->wr.wr.rdma.rkey, &request->rkey);
}

/* num_sge and opcode are adjacent, so one comparison checks both. */
INLINED bool has_one_sge_and(const struct ibv_send_wr *wr, enum ibv_wr_opcode opcode)
{
	const uint32_t wanted[] = { 1, opcode };

	return !memcmp(&wr->num_sge, wanted, sizeof(wanted));
}

INLINED bool is_read(const struct ibv_send_wr *wr)
{
	return has_one_sge_and(wr, IBV_WR_RDMA_READ) && wr->send_flags == IBV_SEND_SIGNALED;
}

INLINED bool take_one_sided(struct fast_path *fast_path, struct send_request *request,
			    const struct ibv_send_wr *wr)
{
	fast_path->counts.one_sided++;
	return take_target(fast_path, request, wr);
}

INLINED bool take_opcode(struct fast_path *fast_path, struct send_request *request,
			 const struct ibv_send_wr *wr)
{
	if (unlikely(!has_one_sge_and(wr, IBV_WR_RDMA_WRITE))) {
		if (likely(has_one_sge_and(wr, IBV_WR_SEND)))
			return true;
		if (unlikely(!is_read(wr)))
			return has_one_sge_and(wr, IBV_WR_SEND_WITH_IMM) ||
			       (has_one_sge_and(wr, IBV_WR_RDMA_WRITE_WITH_IMM) &&
				take_target(fast_path, request, wr));
	}
	return take_one_sided(fast_path, request, wr);
}

INLINED bool take_length(struct fast_path *fast_path, uint32_t length)
{
	if (likely(length <= fast_path->mtu))
		return true;
	fast_path->counts.later_packets += (length - 1) >> fast_path->mtu_shift;
	return length <= fast_path->length_max;
}

/* Copies the first and the last `end` bytes, which may overlap. */
INLINED void copy_ends(uint8_t *to, const uint8_t *from, size_t size, size_t end)
{
	memcpy(to, from, end);
	memcpy(to + size - end, from + size - end, end);
}

/* A call of memcpy() would cost every post, inline or not, the registers that it must save. */
INLINED void copy_small(uint8_t *to, const struct ibv_sge *sge)
{
	const uint8_t *from = (const uint8_t *)(uintptr_t)sge->addr;
	size_t size = sge->length;

	if (likely(size - 32 <= 32)) {
		copy_ends(to, from, size, 32);
	} else if (size > 64) {
		copy_ends(to, from, size, 32);
		for (size -= 32; size > 32; size -= 32)
			memcpy(to + size - 32, from + size - 32, 32);
	} else if (size >= 16) {
		copy_ends(to, from, size, 16);
	} else if (size >= 8) {
		copy_ends(to, from, size, 8);
	} else {
		while (size--)
			to[size] = from[size];
	}
}

/* The rarer check, for a domain that has memory which the CPU cannot read. */
INLINED bool may_be_inline(const struct fast_path *fast_path, const struct ibv_send_wr *wr)
{
	FORGET_LOADS();
	return wr->sg_list->length <= fast_path->inline_max &&
	       !sge_is_iova(fast_path->iova_keys, wr->sg_list);
}

INLINED bool copy_inline(struct fast_path *fast_path, struct send_request *request,
			 struct ibv_sge sge)
{
	request->wr.sg_list->addr = (uintptr_t)request->inline_copy;
	request->wr.sg_list->length = sge.length;
	fast_path->send.bytes += sge.length;
	copy_small(request->inline_copy, &sge);
	return true;
}

/* The device, too, is given our copy, so the request can be posted again as it is. */
INLINED bool take_inline(struct fast_path *fast_path, struct send_request *request,
			 const struct ibv_send_wr *wr)
{
	if (likely(wr->sg_list->length <= fast_path->inline_max_unchecked))
		return copy_inline(fast_path, request, *wr->sg_list);
	return may_be_inline(fast_path, wr) && copy_inline(fast_path, request, *wr->sg_list);
}

INLINED bool take_buffer(struct fast_path *fast_path, const struct key_pair **source,
			 struct send_request *request, const struct ibv_send_wr *wr)
{
	uint32_t length = wr->sg_list->length;

	if (!take_length(fast_path, length))
		return false;
	fast_path->send.bytes += length;
	if (take_sge(fast_path, source, wr->sg_list, request->wr.sg_list, &request->fast_path_key))
		return true;
	fast_path->send.bytes -= wr->sg_list->length;
	return false;
}

INLINED bool take_data(struct fast_path *fast_path, const struct key_pair **source,
		       struct send_request *request, const struct ibv_send_wr *wr)
{
	if (unlikely(wr->send_flags != IBV_SEND_SIGNALED)) {
		FORGET_LOADS();
		if (wr->send_flags != (IBV_SEND_SIGNALED | IBV_SEND_INLINE) &&
		    !take_flags(fast_path, wr, request))
			return false;
		if (wr->send_flags & IBV_SEND_INLINE)
			return take_inline(fast_path, request, wr);
	}
	return take_buffer(fast_path, source, request, wr);
}

INLINED void take_header(struct send_request *request, const struct ibv_send_wr *wr)
{
	_Static_assert(offsetof(struct ibv_send_wr, wr) - offsetof(struct ibv_send_wr, num_sge) ==
			       16,
		       "num_sge, opcode, send_flags and imm_data lie together");

	memcpy(&request->wr.num_sge, &wr->num_sge, 16);
	request->wr_id = wr->wr_id;
}

/* Whether take_opcode() handles this kind of request. */
INLINED bool is_single_sge(const struct ibv_send_wr *wr)
{
	return is_read(wr) || (wr->num_sge == 1 && (unsigned int)wr->opcode < IBV_WR_RDMA_READ);
}

/* A request that fails is_single_sge() is refused before anything has been counted. */
INLINED bool take_single_sge(struct fast_path *fast_path, const struct key_pair **source,
			     struct send_request *request, const struct ibv_send_wr *wr)
{
	if (!take_opcode(fast_path, request, wr) || !take_data(fast_path, source, request, wr))
		return false;
	take_header(request, wr);
	return true;
}

/* Returns the total length, or UINT64_MAX if the data cannot be inline. */
INLINED uint64_t gather_inline(const struct fast_path *fast_path, struct send_request *request,
			       const struct ibv_send_wr *wr)
{
	uint64_t length = 0;

	for (int i = 0; i < wr->num_sge; length += wr->sg_list[i++].length) {
		if (length + wr->sg_list[i].length > fast_path->inline_max ||
		    sge_is_iova(fast_path->iova_keys, &wr->sg_list[i]))
			return UINT64_MAX;
		copy_small(request->inline_copy + length, &wr->sg_list[i]);
	}
	*request->wr.sg_list = (struct ibv_sge){ (uintptr_t)request->inline_copy, length, 0 };
	request->wr.num_sge = length != 0;
	return length;
}

INLINED bool take_atomic(struct fast_path *fast_path, struct send_request *request,
			 const struct ibv_send_wr *wr, uint64_t length)
{
	request->wr.wr = wr->wr;
	return length == sizeof(uint64_t) && !(wr->wr.atomic.remote_addr % sizeof(uint64_t)) &&
	       take_rkey(fast_path, wr->wr.atomic.rkey, &request->wr.wr.atomic.rkey,
			 &request->rkey);
}

/* An unsignalled READ or atomic needs the slow path, which signals it. An inline one is invalid. */
INLINED bool may_fetch(const struct ibv_send_wr *wr)
{
	return (wr->send_flags & (IBV_SEND_SIGNALED | IBV_SEND_INLINE)) == IBV_SEND_SIGNALED;
}

INLINED bool take_any(struct fast_path *fast_path, const struct key_pair **source,
		      struct send_request *request, const struct ibv_send_wr *wr)
{
	unsigned int opcode = wr->opcode;
	uint64_t length = 0;

	if (opcode >= 32 || !(fast_path->opcodes >> opcode & 1) ||
	    (unsigned int)wr->num_sge > fast_path->send.sges)
		return false;
	if (unlikely(wr->send_flags != IBV_SEND_SIGNALED) &&
	    (!take_flags(fast_path, wr, request) || (OPS_FETCHING >> opcode & 1 && !may_fetch(wr))))
		return false;
	take_header(request, wr);
	if (unlikely(wr->send_flags & IBV_SEND_INLINE))
		length = gather_inline(fast_path, request, wr);
	else if (!take_sges(fast_path, source, wr->sg_list, wr->num_sge, request->wr.sg_list,
			    request->lkeys, &length))
		return false;
	if (length > LENGTH_MAX || !take_length(fast_path, length))
		return false;
	request->fast_path_key = request->lkeys[0];
	if (!(OPS_MESSAGE >> opcode & 1))
		fast_path->counts.one_sided++;
	if (OPS_REMOTE >> opcode & 1 &&
	    !(OPS_ATOMIC >> opcode & 1 ? take_atomic(fast_path, request, wr, length)
				       : take_target(fast_path, request, wr)))
		return false;
	fast_path->send.bytes += length;
	return true;
}

INLINED bool is_atomic(const struct fast_path *fast_path, const struct ibv_send_wr *wr)
{
	return (has_one_sge_and(wr, IBV_WR_ATOMIC_FETCH_AND_ADD) ||
		has_one_sge_and(wr, IBV_WR_ATOMIC_CMP_AND_SWP)) &&
	       wr->send_flags == IBV_SEND_SIGNALED && (fast_path->opcodes & OPS_ATOMIC);
}

INLINED bool take_lone_atomic(struct fast_path *fast_path, const struct key_pair **source,
			      struct send_request *request, const struct ibv_send_wr *wr)
{
	take_header(request, wr);
	if (!take_atomic(fast_path, request, wr, wr->sg_list->length) ||
	    !take_sge(fast_path, source, wr->sg_list, request->wr.sg_list, &request->fast_path_key))
		return false;
	fast_path->counts.one_sided++;
	fast_path->send.bytes += sizeof(uint64_t);
	return true;
}

/* A SEND or a WRITE, such as of a header and its payload. */
INLINED bool is_gather_of_two(const struct fast_path *fast_path, const struct ibv_send_wr *wr)
{
	return wr->num_sge == 2 && (wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_RDMA_WRITE) &&
	       wr->send_flags == IBV_SEND_SIGNALED && fast_path->send.sges >= 2;
}

INLINED bool take_gather_of_two(struct fast_path *fast_path, const struct key_pair **source,
				struct send_request *request, const struct ibv_send_wr *wr)
{
	uint64_t length;

	if (wr->opcode == IBV_WR_RDMA_WRITE && !take_one_sided(fast_path, request, wr))
		return false;
	length = (uint64_t)wr->sg_list[0].length + wr->sg_list[1].length;
	take_header(request, wr);
	if (length > LENGTH_MAX || !take_length(fast_path, length) ||
	    !take_two_sges(fast_path, source, wr->sg_list, request->wr.sg_list,
			   &request->fast_path_key, request->lkeys))
		return false;
	fast_path->send.bytes += length;
	return true;
}

INLINED int post_to_device(struct rdmac_conn *conn, struct send_request *first)
{
	int error = conn->fast_path.post_send(conn->fast_path.qp, &first->wr,
					      &conn->fast_path.refused_send);

	return unlikely(error) ? give_up_post(conn, error) : leave(&conn->fast_path, 0);
}

/* The requests before `refused` have been taken, and their bytes counted. */
COLD int divert_send(struct rdmac_conn *conn, struct ibv_send_wr *chain,
		     struct ibv_send_wr **bad_wr, const struct ibv_send_wr *refused)
{
	conn->fast_path.counts = conn->fast_path.counts_before;
	for (const struct ibv_send_wr *wr = chain; wr != refused; wr = wr->next)
		for (int i = 0; i < wr->num_sge; i++)
			conn->fast_path.send.bytes -= wr->sg_list[i].length;
	/* Its count of unsignalled sends is now wrong, so it stays locked until it is closed. */
	release_to_closer(&conn->fast_path, 0);
	return managed_post_send(conn, chain, bad_wr);
}

enum shape {
	SHAPE_READ,
	SHAPE_INLINE_SEND,
	SHAPE_SINGLE_SGE,
	SHAPE_ANY
};

INLINED bool is_inline_send(const struct ibv_send_wr *wr)
{
	return wr->send_flags == (IBV_SEND_SIGNALED | IBV_SEND_INLINE) &&
	       has_one_sge_and(wr, IBV_WR_SEND);
}

INLINED bool fits(const struct ibv_send_wr *wr, enum shape shape)
{
	return shape == SHAPE_READ ? is_read(wr) : shape != SHAPE_INLINE_SEND || is_inline_send(wr);
}

INLINED bool take(struct fast_path *fast_path, const struct key_pair **source,
		  struct send_request *request, const struct ibv_send_wr *wr, enum shape shape)
{
	switch (shape) {
	case SHAPE_READ:
		take_header(request, wr);
		return take_one_sided(fast_path, request, wr) &&
		       take_buffer(fast_path, source, request, wr);
	case SHAPE_INLINE_SEND:
		take_header(request, wr);
		return take_inline(fast_path, request, wr);
	case SHAPE_SINGLE_SGE:
		return take_single_sge(fast_path, source, request, wr);
	default:
		return take_any(fast_path, source, request, wr);
	}
}

static int post_rest(struct rdmac_conn *conn, struct ibv_send_wr *chain,
		     struct ibv_send_wr **bad_wr, const struct ibv_send_wr *wr,
		     struct send_request *request, uint64_t tail);
static int post_single_sge(struct rdmac_conn *conn, struct ibv_send_wr *chain,
			   struct ibv_send_wr **bad_wr, const struct ibv_send_wr *wr,
			   struct send_request *request, uint64_t tail);

/* Takes the chain from `wr` on, into the slots from `request` on, and posts all of it. */
INLINED int post_from(struct rdmac_conn *conn, struct ibv_send_wr *chain,
		      struct ibv_send_wr **bad_wr, const struct ibv_send_wr *wr,
		      struct send_request *request, uint64_t tail, enum shape shape)
{
	struct fast_path *fast_path = &conn->fast_path;
	const struct key_pair *source = fast_path->send.recent_key;
	uint32_t full = full_at(&fast_path->send);
	struct send_request *first;

	for (;;) {
		if (unlikely((uint32_t)tail == full))
			return divert_send(conn, chain, bad_wr, wr);
		if (unlikely(!fits(wr, shape)))
			return post_single_sge(conn, chain, bad_wr, wr, request, tail);
		if (unlikely(!take(fast_path, &source, request, wr, shape)))
			return shape == SHAPE_SINGLE_SGE
				       ? post_rest(conn, chain, bad_wr, wr, request, tail)
				       : divert_send(conn, chain, bad_wr, wr);
		request->end = ++tail;
		wr = wr->next;
		if (!wr)
			break;
		request->wr.next = &request->successor->wr;
		request = request->successor;
	}
	request->wr.next = NULL;
	first = fast_path->next_send;
	move_tail(&fast_path->send, tail);
	fast_path->send.recent_key = source;
	fast_path->next_send = request->successor;
	return post_to_device(conn, first);
}

/* take_single_sge() has refused `wr`. */
NOINLINE int post_rest(struct rdmac_conn *conn, struct ibv_send_wr *chain,
		       struct ibv_send_wr **bad_wr, const struct ibv_send_wr *wr,
		       struct send_request *request, uint64_t tail)
{
	if (is_single_sge(wr))
		return divert_send(conn, chain, bad_wr, wr);
	return post_from(conn, chain, bad_wr, wr, request, tail, SHAPE_ANY);
}

NOINLINE int post_single_sge(struct rdmac_conn *conn, struct ibv_send_wr *chain,
			     struct ibv_send_wr **bad_wr, const struct ibv_send_wr *wr,
			     struct send_request *request, uint64_t tail)
{
	return post_from(conn, chain, bad_wr, wr, request, tail, SHAPE_SINGLE_SGE);
}

NOINLINE int post_chain(struct rdmac_conn *conn, struct ibv_send_wr *chain,
			struct ibv_send_wr **bad_wr)
{
	struct send_request *request = conn->fast_path.next_send;
	uint64_t tail = conn->fast_path.send.tail;

	if (chain->opcode == IBV_WR_RDMA_READ)
		return post_from(conn, chain, bad_wr, chain, request, tail, SHAPE_READ);
	if (chain->send_flags & IBV_SEND_INLINE)
		return post_from(conn, chain, bad_wr, chain, request, tail, SHAPE_INLINE_SEND);
	/* Inlined, because a call would put a batch of WRITEs over its instruction target. */
	return post_from(conn, chain, bad_wr, chain, request, tail, SHAPE_SINGLE_SGE);
}

INLINED int post_taken(struct rdmac_conn *conn, struct send_request *request)
{
	struct fast_path *fast_path = &conn->fast_path;
	uint64_t tail = fast_path->send.tail + 1;

	request->end = tail;
	request->wr.next = NULL;
	fast_path->next_send = request->successor;
	move_tail(&fast_path->send, tail);
	return post_to_device(conn, request);
}

/* take_single_sge() has refused a request that is not in a chain. The ring has room for it. */
NOINLINE int post_other(struct rdmac_conn *conn, struct ibv_send_wr *wr,
			struct ibv_send_wr **bad_wr)
{
	struct fast_path *fast_path = &conn->fast_path;
	struct send_request *request = fast_path->next_send;
	bool taken;

	if (is_gather_of_two(fast_path, wr))
		taken = take_gather_of_two(fast_path, &fast_path->send.recent_key, request, wr);
	else if (is_atomic(fast_path, wr))
		taken = take_lone_atomic(fast_path, &fast_path->send.recent_key, request, wr);
	else
		return post_rest(conn, wr, bad_wr, wr, request, fast_path->send.tail);
	return likely(taken) ? post_taken(conn, request) : divert_send(conn, wr, bad_wr, wr);
}

/* One request needs fewer registers than a chain, and is the commonest post. */
int rdmac_post_send(struct rdmac_conn *conn, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct send_request *request;
	struct fast_path *fast_path;

	if (unlikely(!conn || !wr || !enter(&conn->fast_path)))
		return managed_post_send(conn, wr, bad_wr);
	fast_path = &conn->fast_path;
	fast_path->counts_before = fast_path->counts;
	if (wr->next)
		return post_chain(conn, wr, bad_wr);
	request = fast_path->next_send;
	if (unlikely((uint32_t)fast_path->send.tail == full_at(&fast_path->send)))
		return divert_send(conn, wr, bad_wr, wr);
	if (unlikely(!take_single_sge(fast_path, &fast_path->send.recent_key, request, wr)))
		return post_other(conn, wr, bad_wr);
	return post_taken(conn, request);
}

COLD int divert_recv(struct rdmac_conn *conn, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	leave(&conn->fast_path, 0);
	return managed_post_recv(conn, wr, bad_wr);
}

INLINED bool take_recv(struct fast_path *fast_path, struct recv_request *request,
		       const struct ibv_recv_wr *wr, bool single_sge)
{
	request->wr.num_sge = single_sge ? 1 : wr->num_sge;
	request->wr_id = wr->wr_id;
	if (single_sge)
		return wr->num_sge == 1 &&
		       take_sge(fast_path, &fast_path->recv.recent_key, wr->sg_list,
				request->wr.sg_list, &request->fast_path_key);
	if ((unsigned int)wr->num_sge > fast_path->recv.sges)
		return false;
	if (wr->num_sge == 2)
		return take_two_sges(fast_path, &fast_path->recv.recent_key, wr->sg_list,
				     request->wr.sg_list, &request->fast_path_key, request->lkeys);
	if (!take_sges(fast_path, &fast_path->recv.recent_key, wr->sg_list, wr->num_sge,
		       request->wr.sg_list, request->lkeys, &(uint64_t){ 0 }))
		return false;
	request->fast_path_key = request->lkeys[0];
	return true;
}

static int post_any_recvs(struct rdmac_conn *conn, struct ibv_recv_wr *chain,
			  struct ibv_recv_wr **bad_wr);

INLINED int post_recvs(struct rdmac_conn *conn, struct ibv_recv_wr *chain,
		       struct ibv_recv_wr **bad_wr, bool single_sge)
{
	struct fast_path *fast_path = &conn->fast_path;
	struct recv_request *request = fast_path->next_recv;
	uint64_t tail = fast_path->recv.tail;
	uint32_t full = full_at(&fast_path->recv);
	struct ibv_recv_wr *first;
	int error;

	for (const struct ibv_recv_wr *wr = chain;;) {
		if (unlikely((uint32_t)tail == full ||
			     !take_recv(fast_path, request, wr, single_sge)))
			return (single_sge ? post_any_recvs : divert_recv)(conn, chain, bad_wr);
		request->end = ++tail;
		wr = wr->next;
		if (likely(!wr))
			break;
		request->wr.next = &request->successor->wr;
		request = request->successor;
	}
	request->wr.next = NULL;
	first = &fast_path->next_recv->wr;
	move_tail(&fast_path->recv, tail);
	fast_path->next_recv = request->successor;
	error = fast_path->post_recv(fast_path->qp, first, &fast_path->refused_recv);
	return unlikely(error) ? give_up_post(conn, error) : leave(fast_path, 0);
}

NOINLINE int post_any_recvs(struct rdmac_conn *conn, struct ibv_recv_wr *chain,
			    struct ibv_recv_wr **bad_wr)
{
	return post_recvs(conn, chain, bad_wr, false);
}

int rdmac_post_recv(struct rdmac_conn *conn, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	if (unlikely(!conn || !wr || !enter(&conn->fast_path)))
		return managed_post_recv(conn, wr, bad_wr);
	return post_recvs(conn, wr, bad_wr, true);
}

/* A completion needs the slow path. fast_path_close() dispatches it before any newer one. */
COLD int give_up_poll(struct rdmac_conn *conn, struct ibv_wc *wc, int polled, int left)
{
	int stored = polled - left, poll_count = conn->fast_path.poll_count, more;

	conn->fast_path.undispatched = wc;
	conn->fast_path.undispatched_count = left;
	release_to_closer(&conn->fast_path, 0);
	more = managed_poll(conn, poll_count - stored, wc);
	return stored && more < 0 ? stored : stored + more;
}

COLD int divert_poll(struct rdmac_conn *conn, int count, struct ibv_wc *wc)
{
	leave(&conn->fast_path, 0);
	return managed_poll(conn, count, wc);
}

/* Every earlier QP has been drained, so a successful completion belongs to the current one. */
int rdmac_poll(struct rdmac_conn *conn, int count, struct ibv_wc *wc)
{
	struct fast_path *fast_path;
	int polled, left;

	if (unlikely(!conn || !enter(&conn->fast_path)))
		return managed_poll(conn, count, wc);
	if (unlikely(!wc))
		return divert_poll(conn, count, wc);
	fast_path = &conn->fast_path;
	fast_path->poll_count = count;
	if (unlikely((unsigned int)count >= fast_path->poll_limit))
		return divert_poll(conn, count, wc);
	left = polled = ibv_poll_cq(fast_path->cq, count, wc);
	if (polled <= 0)
		return leave(fast_path, 0);
	do {
		if (unlikely(!fast_path_complete(fast_path, wc)))
			return give_up_poll(conn, wc, polled, left);
		wc++;
	} while (--left);
	return leave(fast_path, polled);
}
