/*
 * Opening the fast path from the replay queue's state, and closing it, which brings the replay
 * queue up to date with what the fast path has done.
 */
#include <limits.h>

#include "lib/client/managed/managed.h"

int fast_path_open_value = 1;

static void invalidate_lock_words(void)
{
	fast_path_open_value += 2;
}

static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, invalidate_lock_words);
}

void fast_path_init(struct fast_path *fast_path)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_forks);
	sem_init(&fast_path->released, 0, 0);
}

static bool ring_is_current(const struct ring *ring)
{
	return ring->qp && !ring->shut && ring->head == ring->done && ring->posted == ring->tail;
}

static bool can_open(const struct replay_queue *queue)
{
	const struct ring *send = &queue->send;

	return ring_is_current(send) && ring_is_current(&queue->recv) && !queue->paused &&
	       (queue->local_keys || queue->lkeys_are_real) && !queue->checkpointing &&
	       !queue->looking_up && !is_with_device(send, queue->slow_path_end) &&
	       !is_with_device(&queue->recv, queue->bad_recv_end) &&
	       queue->psn_next - queue->psn_done < SPAN_SIGNAL &&
	       !(queue->group->private_queue && queue->group->backlog_notifier.set);
}

static struct fast_path_ring fast_path_ring_of(const struct replay_queue *queue,
					       const struct ring *ring)
{
	static const struct key_pair real_key = { 0, 0 };
	const struct key_pair *recent_key =
		queue->local_keys ? queue->local_keys->leaves[0] : &real_key;

	return (struct fast_path_ring){ ring->tail, ring->tail, ring->head, ring->depth,
					ring->sges, recent_key, 0 };
}

void fast_path_open(struct replay_queue *queue)
{
	struct fast_path *fast_path = &queue->conn->fast_path;

	if (!can_open(queue))
		return;
	fast_path->qp = queue->send.qp;
	fast_path->post_send = queue->generation->post_send;
	fast_path->post_recv = queue->generation->post_recv;
	fast_path->cq = queue->group->private_queue ? queue->generation->shard->cq : NULL;
	fast_path->rkeys_are_real = queue->rkeys_are_real;
	fast_path->local_keys = queue->local_keys;
	fast_path->peer_keys = &queue->peer_keys;
	fast_path->mtu_shift = queue->mtu_shift;
	fast_path->refused_flags = ~(IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE |
				     (queue->holds_back ? 0 : IBV_SEND_FENCE));
	fast_path->opcodes =
		queue->holds_back || queue->holds_atomics ? OPS_ALL & ~OPS_ATOMIC : OPS_ALL;
	fast_path->poll_limit = queue->group->private_queue ? INT_MAX : 0;
	fast_path->mtu = queue->generation->mtu;
	fast_path->inline_max = MIN(queue->inline_size, fast_path->mtu);
	fast_path->iova_keys = queue->conn->options.domain->iova_keys;
	fast_path->inline_max_unchecked = fast_path->iova_keys ? 0 : fast_path->inline_max;
	/*
	 * No valid key is 0. A request that uses 0 gets the scratch rkey, which the peer refuses.
	 */
	fast_path->target = (struct key_pair){ 0, queue->generation->remote.scratch_rkey };
	/*
	 * A full ring of such requests adds at most SPAN_SIGNAL PSNs, so SPAN_HOLD is not reached.
	 */
	fast_path->length_max =
		MIN((uint64_t)(SPAN_SIGNAL / queue->send.depth) << queue->mtu_shift, LENGTH_MAX);
	if (queue->holds_back) /* a READ of several packets may have to wait: see post.c */
		fast_path->length_max = fast_path->mtu;
	fast_path->send = fast_path_ring_of(queue, &queue->send);
	fast_path->recv = fast_path_ring_of(queue, &queue->recv);
	fast_path->sends = queue->sends;
	fast_path->recvs = queue->recvs;
	fast_path->next_send = send_at(queue, queue->send.tail);
	fast_path->next_recv = recv_at(queue, queue->recv.tail);
	fast_path->counts = (struct fast_path_counts){ 0 };
	fast_path->run_next = fast_path->next_send;
	fast_path->run_max = queue->signals_all ? 0 : queue->unsignalled_max;
	fast_path->run_left = fast_path->run_max - (int)queue->unsignalled;
	list_append(&queue->group->open_fast_paths, &queue->fast_path_node);
	__atomic_store_n(&fast_path->lock_word, fast_path_open_value, __ATOMIC_RELEASE);
}

/* How many requests that the fast path posted have not completed. They are the last in the ring. */
static uint32_t outstanding(const struct fast_path_ring *ring)
{
	return MIN(ring->tail - ring->first, (uint32_t)ring->tail - ring->head);
}

static void catch_up(struct ring *ring, const struct fast_path_ring *fast_ring)
{
	ring->head = ring->done = fast_ring->head;
	ring->posted = ring->tail = fast_ring->tail;
	ring->bytes += fast_ring->bytes;
}

static void adopt_recvs(struct replay_queue *queue, const struct fast_path_ring *fast_ring)
{
	struct ring *ring = &queue->recv;

	queue->receives += fast_ring->tail - fast_ring->first + (ring->tail - ring->head);
	catch_up(ring, fast_ring);
	queue->receives -= ring->tail - ring->head;
	for (uint32_t index = ring->tail - outstanding(fast_ring); index != ring->tail; index++)
		recv_at(queue, index)->lkeys[0] = recv_at(queue, index)->fast_path_key;
}

static void adopt_send(struct send_request *request)
{
	request->lkeys[0] = request->fast_path_key;
	request->length = 0;
	for (int i = 0; i < request->wr.num_sge; i++)
		request->length += request->wr.sg_list[i].length;
	request->status = IBV_WC_SUCCESS;
	request->signalled = request->wr.send_flags & IBV_SEND_SIGNALED;
	request->decided = request->may_have_run = request->refused = false;
}

/*
 * The fast path keeps only totals of PSNs and messages. This counts back from them to its first
 * outstanding send, and then numbers each send from there.
 */
static void adopt_sends(struct replay_queue *queue, const struct fast_path *fast_path)
{
	uint64_t count = fast_path->send.tail - fast_path->send.first;
	uint32_t left = outstanding(&fast_path->send), start = fast_path->send.tail - left;
	struct ring *ring = &queue->send;

	if (left == count && fast_path->send.head != ring->head)
		queue->psn_done = send_at(queue, fast_path->send.head - 1)->psn_end;
	catch_up(ring, &fast_path->send);
	queue->psn_next += count + fast_path->counts.later_packets;
	queue->messages += count - fast_path->counts.one_sided;
	for (uint32_t index = start; index != ring->tail; index++) {
		struct send_request *request = send_at(queue, index);

		adopt_send(request);
		queue->psn_next -= request_packets(request, queue->mtu_shift);
		queue->messages -= request_is(request, OPS_MESSAGE);
	}
	if (left < count) {
		queue->psn_done = queue->psn_signalled = queue->psn_next;
		queue->unsignalled = 0;
	}
	for (uint32_t index = start; index != ring->tail; index++) {
		struct send_request *request = send_at(queue, index);

		queue->messages += request_is(request, OPS_MESSAGE);
		request->messages = queue->messages;
		replay_queue_count_send(queue, request);
	}
}

void fast_path_close(struct replay_queue *queue)
{
	struct fast_path *fast_path = &queue->conn->fast_path;

	if (!fast_path_is_open(queue))
		return;
	if (__atomic_fetch_or(&fast_path->lock_word, INT_MIN, __ATOMIC_ACQUIRE) !=
	    fast_path_open_value) {
		int cancel_state;

		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		while (sem_wait(&fast_path->released))
			continue;
		pthread_setcancelstate(cancel_state, NULL);
	}
	list_remove(&queue->fast_path_node);
	adopt_sends(queue, fast_path);
	adopt_recvs(queue, &fast_path->recv);
	if (fast_path->post_error)
		replay_queue_fail(queue, fast_path->post_error);
	group_dispatch(queue->generation->shard, fast_path->undispatched,
		       fast_path->undispatched_count);
	fast_path->post_error = fast_path->undispatched_count = 0;
}

void fast_paths_close(struct list *open_fast_paths)
{
	while (!list_empty(open_fast_paths))
		fast_path_close(list_first(open_fast_paths, struct replay_queue, fast_path_node));
}
