/*
 * The short way through a managed connection: while nothing unusual is going on, requests are
 * posted and completed without the engine. Posting needs no lock of the group's, nor does polling a
 * group of its own. A shared group is polled under its lock, while others may be posting in its
 * lanes: only the rings' heads and tails pass between the two.
 *
 * The lane writes only what the device needs and what could not be worked out later. group_lock()
 * closes it, and the engine then adopts its requests as if it had posted them itself. So nothing
 * else need know of the lane. The next post through the engine opens it again, as does a poll of a
 * group of its own.
 */
#pragma once

#include <semaphore.h>
#include <string.h>

#include "lib/client/managed/keys.h"
#include "lib/client/managed/request.h"

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define INLINED static inline __attribute__((always_inline))

struct replay_queue;

/* `head` is the ring's own. `tail` starts as the ring's, and does not wrap. */
struct fast_path_ring {
	uint64_t first, tail;
	uint32_t head, depth, sges;
	const struct key_pair *recent_key;
};

struct fast_path_counts {
	uint64_t one_sided;	/* sends that use no receive at the peer */
	uint64_t later_packets; /* of all sends, not counting the first of each */
};

struct fast_path {
	/* fast_path_open_value while it is free, one less while it is in use, and negative once
	 * closing.
	 */
	int lock_word;
	sem_t released;

	struct ibv_qp *qp;
	struct ibv_cq *cq;
	const struct key_pair *local_keys, *peer_keys;
	uint32_t peer_key_count, length_max, inline_max, mtu, mtu_shift;
	unsigned int flags, opcodes; /* that it takes */
	unsigned int poll_limit;     /* a poll must ask for fewer: 0 in a shared group */
	struct key_pair target;	     /* the peer key that was used last */
	int poll_count;
	struct ibv_send_wr *refused_send;
	struct ibv_recv_wr *refused_recv;

	struct fast_path_ring send, recv;
	struct send_request *sends, *next_send;
	struct recv_request *recvs, *next_recv;
	struct fast_path_counts counts, counts_before; /* the post that is under way */
	const struct send_request *run_next;
	int run_left, run_max; /* of unsignalled sends in a row */

	/* What its last user could not deal with. */
	int post_error;
	struct ibv_wc *undispatched;
	int undispatched_count;
};

/* No gate that a forked child has inherited holds this value. */
extern __attribute__((visibility("hidden"))) int fast_path_open_value;

/* The kind in its wr_id lies next to its status, so one comparison does for both. */
static inline bool is_success_of(const struct ibv_wc *wc, enum work_kind kind)
{
	_Static_assert(offsetof(struct ibv_wc, status) == sizeof(wc->wr_id),
		       "status follows wr_id");
	const uint32_t wanted[] = { kind, IBV_WC_SUCCESS };

	return !memcmp((const char *)wc + offsetof(union work_id, kind), wanted, sizeof(wanted));
}

static inline const void *request_of(const void *ring, const struct ibv_wc *wc)
{
	uint32_t offset;

	memcpy(&offset, (const char *)wc + offsetof(union work_id, offset), sizeof(offset));
	return (const char *)ring + offset;
}

/* For a poller that is not in the lane: the requests of what it has polled can be read after this.
 */
static inline void fast_path_see_posts(const struct fast_path *fast_path)
{
	(void)__atomic_load_n(&fast_path->send.tail, __ATOMIC_ACQUIRE);
	(void)__atomic_load_n(&fast_path->recv.tail, __ATOMIC_ACQUIRE);
}

/* Turns a success into the application's completion. Anything else is left for the engine. */
static inline bool fast_path_complete(struct fast_path *fast_path, struct ibv_wc *wc)
{
	if (likely(is_success_of(wc, WORK_SEND))) {
		const struct send_request *request = request_of(fast_path->sends, wc);

		wc->wr_id = request->wr_id;
		__atomic_store_n(&fast_path->send.head, request->end, __ATOMIC_RELEASE);
	} else if (likely(is_success_of(wc, WORK_RECV))) {
		const struct recv_request *request = request_of(fast_path->recvs, wc);

		wc->wr_id = request->wr_id;
		__atomic_store_n(&fast_path->recv.head, request->end, __ATOMIC_RELEASE);
	} else {
		return false;
	}
	return true;
}

/* lane_gate.c. Opening and closing need the group's lock. */
void fast_path_init(struct fast_path *fast_path);
/* Does nothing unless all is well. */
void fast_path_open(struct replay_queue *queue);
/* Does nothing unless it is open. */
void fast_path_close(struct replay_queue *queue);
void fast_paths_close(struct list *open_fast_paths);
