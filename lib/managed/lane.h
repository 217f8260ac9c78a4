/*
 * The short way through a managed connection with a group of its own: while nothing unusual is
 * going on, plain requests are posted and polled without the engine, and without the group's lock.
 *
 * The lane writes only what the device needs and what could not be worked out later. Taking the
 * group's lock closes it, and the engine then adopts its requests as if it had posted them itself.
 * So nothing else need know of the lane. The next post or poll through the engine opens it again.
 */
#pragma once

#include <semaphore.h>

#include "lib/managed/keys.h"
#include "lib/managed/request.h"

struct engine;

/* `head` is the ring's own. `tail` starts as the ring's, and does not wrap. */
struct lane_ring {
	uint64_t first, tail;
	uint32_t head, depth;
	const struct key_pair *recent_key;
};

struct lane_counts {
	uint64_t silent;	/* sends that use no receive at the peer */
	uint64_t later_packets; /* of all sends, not counting the first of each */
};

struct lane {
	/* lane_open_value while it is free, one less while it is in use, and negative once closing.
	 */
	int gate;
	sem_t vacated;

	struct ibv_qp *qp;
	struct ibv_cq *cq;
	const struct key_pair *local_keys, *peer_keys;
	uint32_t peer_key_count, length_max, mtu, mtu_shift;
	unsigned int flags;	/* that it takes */
	struct key_pair target; /* the peer key that was used last */
	int asked;
	struct ibv_send_wr *refused_send;
	struct ibv_recv_wr *refused_recv;

	struct lane_ring send, recv;
	struct send_request *sends, *next_send;
	struct recv_request *recvs, *next_recv;
	struct lane_counts counts;
	const struct send_request *run_next;
	uint32_t run, run_max; /* the latest unsignalled sends in a row */

	/* What its last user could not deal with. */
	int post_error;
	struct ibv_wc *unsorted;
	int unsorted_count;
};

/* No gate that a forked child has inherited holds this value. */
extern __attribute__((visibility("hidden"))) int lane_open_value;

/* lane_gate.c. Opening and closing need the group's lock. */
void lane_init(struct lane *lane);
/* Does nothing unless all is well. */
void lane_open(struct engine *engine);
void lane_close(struct engine *engine);
