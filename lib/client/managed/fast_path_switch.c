/* Opening the lane, and closing it: the engine catches up with what has been done there. */
#include <limits.h>

#include "lib/client/managed/managed.h"

int lane_open_value = 1;

static void outdate_gates(void)
{
	lane_open_value += 2;
}

static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, outdate_gates);
}

void lane_init(struct lane *lane)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_forks);
	sem_init(&lane->vacated, 0, 0);
}

static bool ring_is_flowing(const struct ring *ring)
{
	return ring->qp && !ring->shut && ring->head == ring->done && ring->posted == ring->tail;
}

static bool all_is_well(const struct engine *engine)
{
	const struct ring *send = &engine->send;

	return ring_is_flowing(send) && ring_is_flowing(&engine->recv) && !engine->paused &&
	       !engine->checkpointing && !engine->looking_up &&
	       !is_with_device(send, engine->irregular_end) &&
	       engine->psn_next - engine->psn_done < SPAN_SIGNAL &&
	       !(engine->group->sole && engine->group->backlog_notifier.set);
}

static struct lane_ring lane_ring_of(const struct engine *engine, const struct ring *ring)
{
	return (struct lane_ring){ ring->tail,	ring->tail, ring->head,
				   ring->depth, ring->sges, engine->local_keys };
}

void lane_open(struct engine *engine)
{
	struct lane *lane = &engine->conn->lane;

	if (!all_is_well(engine))
		return;
	lane->qp = engine->send.qp;
	lane->cq = engine->carrier->shard->cq;
	lane->local_keys = engine->local_keys;
	lane->peer_keys = engine->peer_keys;
	lane->peer_key_count = engine->peer_key_count;
	lane->mtu_shift = engine->mtu_shift;
	lane->flags = IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE |
		      (engine->soft_roce ? 0 : IBV_SEND_FENCE);
	lane->opcodes = engine->soft_roce ? OPS_ALL & ~OPS_ATOMIC : OPS_ALL;
	lane->poll_limit = engine->group->sole ? INT_MAX : 0;
	lane->mtu = engine->carrier->mtu;
	lane->inline_max = MIN(engine->inline_size, lane->mtu);
	/* No key is 0, and the peer's device refuses its scratch key for the application's memory.
	 */
	lane->target = (struct key_pair){ 0, engine->carrier->remote.scratch_rkey };
	/* A ring full of these adds no more than SPAN_SIGNAL, so the span stays below SPAN_HOLD. */
	lane->length_max =
		MIN((uint64_t)(SPAN_SIGNAL / engine->send.depth) << engine->mtu_shift, LENGTH_MAX);
	if (engine->soft_roce) /* a READ of several packets may have to wait: see post.c */
		lane->length_max = lane->mtu;
	lane->send = lane_ring_of(engine, &engine->send);
	lane->recv = lane_ring_of(engine, &engine->recv);
	lane->sends = engine->sends;
	lane->recvs = engine->recvs;
	lane->next_send = send_at(engine, engine->send.tail);
	lane->next_recv = recv_at(engine, engine->recv.tail);
	lane->counts = (struct lane_counts){ 0 };
	lane->run_next = lane->next_send;
	lane->run_max = engine->send.depth / 2;
	lane->run_left = lane->run_max - (int)engine->unsignalled;
	list_append(&engine->group->open_lanes, &engine->lane_node);
	__atomic_store_n(&lane->gate, lane_open_value, __ATOMIC_RELEASE);
}

/* How many of the lane's own requests have not completed. They are the last in the ring. */
static uint32_t outstanding(const struct lane_ring *ring)
{
	return MIN(ring->tail - ring->first, (uint32_t)ring->tail - ring->head);
}

static void catch_up(struct ring *ring, const struct lane_ring *lane)
{
	ring->head = ring->done = lane->head;
	ring->posted = ring->tail = lane->tail;
}

static void adopt_recvs(struct engine *engine, const struct lane_ring *lane)
{
	struct ring *ring = &engine->recv;

	engine->receives += lane->tail - lane->first + (ring->tail - ring->head);
	catch_up(ring, lane);
	engine->receives -= ring->tail - ring->head;
	for (uint32_t index = ring->tail - outstanding(lane); index != ring->tail; index++)
		recv_at(engine, index)->lkeys[0] = recv_at(engine, index)->lane_key;
}

static void adopt_send(struct send_request *request)
{
	request->lkeys[0] = request->lane_key;
	request->length = 0;
	for (int i = 0; i < request->wr.num_sge; i++)
		request->length += request->wr.sg_list[i].length;
	request->status = IBV_WC_SUCCESS;
	request->signalled = request->wr.send_flags & IBV_SEND_SIGNALED;
	request->decided = request->touched = request->refused = false;
}

/* The lane keeps only totals. They are wound back to its first outstanding send, and counted on. */
static void adopt_sends(struct engine *engine, const struct lane *lane)
{
	uint64_t count = lane->send.tail - lane->send.first;
	uint32_t left = outstanding(&lane->send), start = lane->send.tail - left;
	struct ring *ring = &engine->send;

	if (left == count && lane->send.head != ring->head)
		engine->psn_done = send_at(engine, lane->send.head - 1)->psn_end;
	catch_up(ring, &lane->send);
	engine->psn_next += count + lane->counts.later_packets;
	engine->messages += count - lane->counts.silent;
	for (uint32_t index = start; index != ring->tail; index++) {
		struct send_request *request = send_at(engine, index);

		adopt_send(request);
		engine->psn_next -= request_packets(request, engine->mtu_shift);
		engine->messages -= request_is(request, OPS_MESSAGE);
	}
	if (left < count) {
		engine->psn_done = engine->psn_signalled = engine->psn_next;
		engine->unsignalled = 0;
	}
	for (uint32_t index = start; index != ring->tail; index++) {
		struct send_request *request = send_at(engine, index);

		engine->messages += request_is(request, OPS_MESSAGE);
		request->messages = engine->messages;
		engine_number(engine, request);
	}
}

void lane_close(struct engine *engine)
{
	struct lane *lane = &engine->conn->lane;

	if (!lane_is_open(engine))
		return;
	if (__atomic_fetch_or(&lane->gate, INT_MIN, __ATOMIC_ACQUIRE) != lane_open_value) {
		int cancel_state;

		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		while (sem_wait(&lane->vacated))
			continue;
		pthread_setcancelstate(cancel_state, NULL);
	}
	list_remove(&engine->lane_node);
	adopt_sends(engine, lane);
	adopt_recvs(engine, &lane->recv);
	if (lane->post_error)
		engine_fail(engine, lane->post_error);
	group_sort(engine->carrier->shard, lane->unsorted, lane->unsorted_count);
	lane->post_error = lane->unsorted_count = 0;
}

void lanes_close(struct list *open_lanes)
{
	while (!list_empty(open_lanes))
		lane_close(list_first(open_lanes, struct engine, lane_node));
}
