/*
 * The fast path posts and completes managed requests with as few instructions as possible, while
 * nothing unusual is going on. It shares the replay queue's rings, but writes only what the device
 * needs and what could not be worked out later.
 *
 * Posting takes only the fast path's lock word, and so does polling a private group. A shared group
 * is polled under the group's lock while other threads may be posting, and only the rings' heads
 * and tails pass between them.
 *
 * group_lock() closes the fast path. The replay queue then adopts the outstanding requests as if it
 * had posted them itself, so no other code needs to know about the fast path. It opens again at the
 * next post through the slow path, or the next poll of a private group.
 */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>

#include "lib/client/managed/keys.h"
#include "lib/client/managed/peer_keys.h"
#include "lib/client/managed/request.h"

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
/* Starts a rarer branch, so that the common one keeps nothing in a register for it. */
#define FORGET_LOADS() atomic_signal_fence(memory_order_seq_cst)

struct replay_queue;

/*
 * `head` counts as in struct ring. `first` is the ring's tail when the fast path opened, and `tail`
 * counts on from there in 64 bits, so that it does not wrap.
 */
struct fast_path_ring {
	uint64_t first, tail;
	uint32_t head, depth, sges;
	const struct key_pair *recent_key;
	uint64_t bytes; /* since it opened: of sends as they are posted, of receives as they
			   complete */
};

struct fast_path_counts {
	uint64_t one_sided;	/* sends that use no receive at the peer */
	uint64_t later_packets; /* of all sends, not counting the first of each */
};

struct fast_path {
	/*
	 * Equals fast_path_open_value while the fast path is open and free, is one less while a
	 * thread is in it, and is negative once it is being closed.
	 */
	int lock_word;
	/* The thread that closes the fast path waits here for the thread that is in it. */
	sem_t released;

	struct ibv_qp *qp;
	post_send_call *post_send;
	post_recv_call *post_recv;
	struct ibv_cq *cq;
	const struct key_index *local_keys; /* NULL if each lkey is real */
	const struct peer_keys *peer_keys;
	bool rkeys_are_real;
	uint32_t length_max, mtu, mtu_shift;
	const struct key_index *iova_keys; /* the domain's */
	/* The second is 0 with `iova_keys`: up to that length, an inline SGE's key is ignored. */
	size_t inline_max, inline_max_unchecked;
	unsigned int refused_flags,
		opcodes;	 /* send flags that it does not handle, and opcodes that it does */
	unsigned int poll_limit; /* a poll's count must be lower; 0 in a shared group */
	struct key_pair target;	 /* the rkey that was used last */
	int poll_count;
	struct ibv_send_wr *refused_send;
	struct ibv_recv_wr *refused_recv;

	struct fast_path_ring send, recv;
	struct send_request *sends, *next_send;
	struct recv_request *recvs, *next_recv;
	/* The second is from before the post in progress. */
	struct fast_path_counts counts, counts_before;
	/* These limit a run of unsignalled sends. A run goes on if the next one is in this slot. */
	const struct send_request *run_next;
	int run_left, run_max;

	/* What the last thread in the fast path left for fast_path_close() to handle. */
	int post_error;
	struct ibv_wc *undispatched;
	int undispatched_count;
};

/* It changes in a forked child, so no inherited fast path can be entered there. */
extern __attribute__((visibility("hidden"))) int fast_path_open_value;

/* The kind in the wr_id lies next to the status, so one comparison checks both. */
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

/* A thread that polls without the lock word calls this before it reads the polled requests. */
static inline void fast_path_see_posts(const struct fast_path *fast_path)
{
	(void)__atomic_load_n(&fast_path->send.tail, __ATOMIC_ACQUIRE);
	(void)__atomic_load_n(&fast_path->recv.tail, __ATOMIC_ACQUIRE);
}

/* Turns a successful completion into the application's. Returns false for any other. */
static inline bool fast_path_complete(struct fast_path *fast_path, struct ibv_wc *wc)
{
	if (likely(is_success_of(wc, WORK_SEND))) {
		const struct send_request *request = request_of(fast_path->sends, wc);

		wc->wr_id = request->wr_id;
		__atomic_store_n(&fast_path->send.head, request->end, __ATOMIC_RELEASE);
		return true;
	}
	FORGET_LOADS();
	if (likely(is_success_of(wc, WORK_RECV))) {
		const struct recv_request *request = request_of(fast_path->recvs, wc);

		wc->wr_id = request->wr_id;
		fast_path->recv.bytes += wc->byte_len;
		__atomic_store_n(&fast_path->recv.head, request->end, __ATOMIC_RELEASE);
		return true;
	}
	return false;
}

/* fast_path_switch.c. Opening and closing need the group's lock. */
void fast_path_init(struct fast_path *fast_path);
/* Does nothing unless the replay queue is in its ordinary, steady state. */
void fast_path_open(struct replay_queue *queue);
/* Waits for any thread that is in the fast path. Does nothing unless it is open. */
void fast_path_close(struct replay_queue *queue);
void fast_paths_close(struct list *open_fast_paths);
