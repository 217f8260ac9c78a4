/* Opening the lane, and closing it: the engine catches up with what has been done there. */
#include <limits.h>

#include "lib/client/managed/managed.h"

int fast_path_open_value = 1;

static void outdate_gates(void)
{
	fast_path_open_value += 2;
}

static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, outdate_gates);
}

void fast_path_init(struct fast_path *fast)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_forks);
	sem_init(&fast->vacated, 0, 0);
}

static bool ring_is_flowing(const struct ring *ring)
{
	return ring->qp && !ring->shut && ring->head == ring->done && ring->posted == ring->tail;
}

static bool all_is_well(const struct replay_queue *replay)
{
	const struct ring *send = &replay->send;

	return ring_is_flowing(send) && ring_is_flowing(&replay->recv) && !replay->paused &&
	       !replay->checkpointing && !replay->looking_up &&
	       !is_with_device(send, replay->irregular_end) &&
	       replay->psn_next - replay->psn_done < SPAN_SIGNAL &&
	       !(replay->group->sole && replay->group->backlog_notifier.set);
}

static struct fast_path_ring fast_path_ring_of(const struct replay_queue *replay,
					       const struct ring *ring)
{
	return (struct fast_path_ring){ ring->tail,  ring->tail, ring->head,
					ring->depth, ring->sges, replay->local_keys };
}

void fast_path_open(struct replay_queue *replay)
{
	struct fast_path *fast = &replay->conn->fast;

	if (!all_is_well(replay))
		return;
	fast->qp = replay->send.qp;
	fast->cq = replay->carrier->shard->cq;
	fast->local_keys = replay->local_keys;
	fast->peer_keys = replay->peer_keys;
	fast->peer_key_count = replay->peer_key_count;
	fast->mtu_shift = replay->mtu_shift;
	fast->flags = IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE |
		      (replay->soft_roce ? 0 : IBV_SEND_FENCE);
	fast->opcodes = replay->soft_roce ? OPS_ALL & ~OPS_ATOMIC : OPS_ALL;
	fast->poll_limit = replay->group->sole ? INT_MAX : 0;
	fast->mtu = replay->carrier->mtu;
	fast->inline_max = MIN(replay->inline_size, fast->mtu);
	/* No key is 0, and the peer's device refuses its scratch key for the application's memory.
	 */
	fast->target = (struct key_pair){ 0, replay->carrier->remote.scratch_rkey };
	/* A ring full of these adds no more than SPAN_SIGNAL, so the span stays below SPAN_HOLD. */
	fast->length_max =
		MIN((uint64_t)(SPAN_SIGNAL / replay->send.depth) << replay->mtu_shift, LENGTH_MAX);
	if (replay->soft_roce) /* a READ of several packets may have to wait: see post.c */
		fast->length_max = fast->mtu;
	fast->send = fast_path_ring_of(replay, &replay->send);
	fast->recv = fast_path_ring_of(replay, &replay->recv);
	fast->sends = replay->sends;
	fast->recvs = replay->recvs;
	fast->next_send = send_at(replay, replay->send.tail);
	fast->next_recv = recv_at(replay, replay->recv.tail);
	fast->counts = (struct fast_path_counts){ 0 };
	fast->run_next = fast->next_send;
	fast->run_max = replay->send.depth / 2;
	fast->run_left = fast->run_max - (int)replay->unsignalled;
	list_append(&replay->group->open_fast_paths, &replay->fast_path_node);
	__atomic_store_n(&fast->gate, fast_path_open_value, __ATOMIC_RELEASE);
}

/* How many of the lane's own requests have not completed. They are the last in the ring. */
static uint32_t outstanding(const struct fast_path_ring *ring)
{
	return MIN(ring->tail - ring->first, (uint32_t)ring->tail - ring->head);
}

static void catch_up(struct ring *ring, const struct fast_path_ring *fast)
{
	ring->head = ring->done = fast->head;
	ring->posted = ring->tail = fast->tail;
}

static void adopt_recvs(struct replay_queue *replay, const struct fast_path_ring *fast)
{
	struct ring *ring = &replay->recv;

	replay->receives += fast->tail - fast->first + (ring->tail - ring->head);
	catch_up(ring, fast);
	replay->receives -= ring->tail - ring->head;
	for (uint32_t index = ring->tail - outstanding(fast); index != ring->tail; index++)
		recv_at(replay, index)->lkeys[0] = recv_at(replay, index)->fast_path_key;
}

static void adopt_send(struct send_request *request)
{
	request->lkeys[0] = request->fast_path_key;
	request->length = 0;
	for (int i = 0; i < request->wr.num_sge; i++)
		request->length += request->wr.sg_list[i].length;
	request->status = IBV_WC_SUCCESS;
	request->signalled = request->wr.send_flags & IBV_SEND_SIGNALED;
	request->decided = request->touched = request->refused = false;
}

/* The lane keeps only totals. They are wound back to its first outstanding send, and counted on. */
static void adopt_sends(struct replay_queue *replay, const struct fast_path *fast)
{
	uint64_t count = fast->send.tail - fast->send.first;
	uint32_t left = outstanding(&fast->send), start = fast->send.tail - left;
	struct ring *ring = &replay->send;

	if (left == count && fast->send.head != ring->head)
		replay->psn_done = send_at(replay, fast->send.head - 1)->psn_end;
	catch_up(ring, &fast->send);
	replay->psn_next += count + fast->counts.later_packets;
	replay->messages += count - fast->counts.silent;
	for (uint32_t index = start; index != ring->tail; index++) {
		struct send_request *request = send_at(replay, index);

		adopt_send(request);
		replay->psn_next -= request_packets(request, replay->mtu_shift);
		replay->messages -= request_is(request, OPS_MESSAGE);
	}
	if (left < count) {
		replay->psn_done = replay->psn_signalled = replay->psn_next;
		replay->unsignalled = 0;
	}
	for (uint32_t index = start; index != ring->tail; index++) {
		struct send_request *request = send_at(replay, index);

		replay->messages += request_is(request, OPS_MESSAGE);
		request->messages = replay->messages;
		replay_queue_number(replay, request);
	}
}

void fast_path_close(struct replay_queue *replay)
{
	struct fast_path *fast = &replay->conn->fast;

	if (!fast_path_is_open(replay))
		return;
	if (__atomic_fetch_or(&fast->gate, INT_MIN, __ATOMIC_ACQUIRE) != fast_path_open_value) {
		int cancel_state;

		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		while (sem_wait(&fast->vacated))
			continue;
		pthread_setcancelstate(cancel_state, NULL);
	}
	list_remove(&replay->fast_path_node);
	adopt_sends(replay, fast);
	adopt_recvs(replay, &fast->recv);
	if (fast->post_error)
		replay_queue_fail(replay, fast->post_error);
	group_sort(replay->carrier->shard, fast->unsorted, fast->unsorted_count);
	fast->post_error = fast->unsorted_count = 0;
}

void fast_paths_close(struct list *open_fast_paths)
{
	while (!list_empty(open_fast_paths))
		fast_path_close(list_first(open_fast_paths, struct replay_queue, fast_path_node));
}
