/*
 * The replay queue is a managed connection's own send and receive queue. Each request stays in its
 * ring until the application has polled its outcome, so whatever one QP leaves undone can be posted
 * on the next. Four indexes, which wrap at 32 bits, divide each ring:
 *
 *	head   .. done     finished, and not yet polled
 *	done   .. posted   posted to the device
 *	posted .. tail     waiting for a QP, for an rkey, or for earlier sends
 *
 * The library also works out which PSNs each send uses, so that the peer's rq_psn can later tell
 * which sends ran.
 *
 * The group's lock guards all of this. The indexes are up to date only while the fast path is
 * closed, which group_lock() sees to.
 */
#pragma once

#include "lib/client/group.h"
#include "lib/client/managed/key_ops.h"
#include "lib/client/managed/keys.h"
#include "lib/client/managed/peer_keys.h"
#include "lib/client/managed/request.h"

struct ring {
	uint32_t head, done, posted, tail;
	uint32_t mask, depth, sges; /* the depth is 0 if the receives are in a pool */
	struct ibv_qp *qp;	    /* NULL while nothing may be posted */
	bool shut;		    /* it accepts no more requests */
	uint64_t bytes; /* of all sends that were taken, or of all receives that succeeded */
};

struct replay_queue {
	struct rdmac_conn *conn;
	struct rdmac_group *group;
	const struct key_ops *keys;
	struct list ready_node;	    /* in the group's list while there is something to poll */
	struct list fast_path_node; /* in the group's list while the fast path is open */

	struct ring send, recv;
	struct send_request *sends;
	struct recv_request *recvs;
	uint8_t *inline_data;
	uint32_t inline_size;
	bool signals_all; /* as sq_sig_all does */
	/* A message is a send that consumes a receive at the peer. */
	uint64_t messages, messages_known; /* posted, and known to have been received */
	/* Completed successfully, over all generations. */
	uint64_t receives;

	/* The attached generation: from its probe until it is finalized. */
	struct rdmac_lease *generation;
	/* The fast path needs one of these two. A real key is one that needs no translation. */
	const struct key_index *local_keys;
	bool lkeys_are_real, rkeys_are_real;
	uint32_t qpn;
	unsigned int mtu_shift;
	/*
	 * The PSN after the last completed send, after the last posted one, and after the last
	 * signalled one; and how many unsignalled sends have been posted since that one.
	 */
	uint32_t psn_done, psn_next, psn_signalled, unsignalled;
	uint32_t unsignalled_max; /* after so many, the library signals a send for itself */
	bool send_failed;	  /* from here on, a missing completion does not mean success */
	bool recv_failed;	  /* no later receive can succeed */
	/* `blocked`: the next send cannot be posted yet. `paused`: the daemon has sent PAUSE. */
	bool blocked, paused;
	bool send_was_full; /* the latest post found the send queue full */
	bool soft_roce;
	bool holds_back;	   /* it works round Soft-RoCE's faults, as post.c describes */
	bool holds_atomics;	   /* see atomics.c */
	bool peer_refuses_atomics; /* see enum adopted_keys */
	/* On Soft-RoCE, the index after the last fenced send. */
	uint32_t fenced_end;
	uint32_t slow_path_end; /* the index after the last send that needs the slow path */
	uint32_t bad_recv_end;	/* the index after the last receive that has an unregistered key */
	/* A checkpoint is a small, signalled WRITE that confirms earlier unsignalled sends. */
	bool checkpointing;
	uint32_t checkpoint, checkpoint_psn;

	struct peer_keys peer_keys;
	bool looking_up;
	uint32_t wanted_key;

	struct fault request_error; /* the first error that a request itself caused */
	bool error_unplaced;	    /* the device did not say which send that was */
	bool finished;		    /* every request has its outcome */
	uint32_t ending_errno;
};

/*
 * A PSN has 24 bits, and one request can use 2^23 of them. The peer's rq_psn must identify a single
 * point among the uncompleted sends. So a send is signalled at least every SPAN_SIGNAL PSNs, and
 * sends are held back while SPAN_HOLD PSNs are uncompleted.
 */
#define SPAN_SIGNAL (1U << 21)
#define SPAN_HOLD (1U << 22)
#define LENGTH_MAX (1U << 31)

static inline struct send_request *send_at(const struct replay_queue *queue, uint32_t index)
{
	return &queue->sends[index & queue->send.mask];
}

static inline struct recv_request *recv_at(const struct replay_queue *queue, uint32_t index)
{
	return &queue->recvs[index & queue->recv.mask];
}

/* Whether the send just before index `end` has been posted and has not completed. */
static inline bool is_with_device(const struct ring *ring, uint32_t end)
{
	return end - 1 - ring->done < ring->posted - ring->done;
}

static inline bool wr_id_is_ours(uint64_t wr_id)
{
	return wr_id_is_managed(wr_id) || wr_id_is_own(wr_id);
}

/* An adopted SRQ can also have the program's own wr_ids. */
static inline bool wr_id_may_be_shared_receive(uint64_t wr_id)
{
	return work_of(wr_id).kind == WORK_SHARED_RECV || !wr_id_is_ours(wr_id);
}

static inline void replay_queue_count_message(struct replay_queue *queue, const struct ibv_wc *wc)
{
	queue->receives++;
	queue->recv.bytes += wc->byte_len;
}

/* A number that changes whenever a request completes. */
static inline uint32_t replay_queue_progress(const struct replay_queue *queue)
{
	return queue->send.done + queue->receives;
}

static inline bool fast_path_is_open(const struct replay_queue *queue)
{
	return !list_empty(&queue->fast_path_node);
}

/* replay_queue.c */
int replay_queue_init(struct replay_queue *queue, struct rdmac_conn *conn);
void replay_queue_release(struct replay_queue *queue);
/* The attached generation's sends will begin with this PSN. */
void replay_queue_set_psn(struct replay_queue *queue, uint32_t psn);
/*
 * Takes the group's lock, and brings this queue up to date. Unlike group_lock(), it leaves the fast
 * paths of the group's other members open. Unlocking opens this one again, if it can.
 */
void replay_queue_lock(struct replay_queue *queue);
void replay_queue_unlock(struct replay_queue *queue);
/* Unsignalled sends at the end do not count, because they never complete by themselves. */
uint32_t replay_queue_outstanding_sends(const struct replay_queue *queue);

/* post.c. Assigns PSNs to a send that the fast path has posted. */
void replay_queue_count_send(struct replay_queue *queue, struct send_request *request);
/*
 * These copy a chain into the ring, and post what they can. On an error, `wr` is left at the first
 * request that was not taken.
 */
int replay_queue_take_sends(struct replay_queue *queue, struct ibv_send_wr **wr);
int replay_queue_take_recvs(struct replay_queue *queue, struct ibv_recv_wr **wr);
/* These post as many of the waiting requests as can be posted now. */
void replay_queue_post_sends(struct replay_queue *queue);
void replay_queue_post_recvs(struct replay_queue *queue);
/* Whether a message of that length reached an SGE whose key was not registered. */
bool recv_reached_bad_key(const struct recv_request *request, uint32_t length);
/* Posts a checkpoint if the last send that was posted is unsignalled. */
void replay_queue_checkpoint(struct replay_queue *queue);
/* Posts one in any case, to learn whether the peer answers. */
void replay_queue_force_checkpoint(struct replay_queue *queue);
/* Stops posting, and has the agent end the generation. */
void replay_queue_fail(struct replay_queue *queue, int error);

/* library_keys.c */
void lookup_finish(struct replay_queue *queue);

/* complete.c */
/*
 * Records a completion from the device. Returns true if it has turned `wc` into the application's
 * completion, which it does only with `may_deliver`.
 */
bool replay_queue_complete(struct replay_queue *queue, struct ibv_wc *wc, bool may_deliver);
/* Counts a receive's completion. Returns false if only the QP's failure has ended it. */
bool replay_queue_count_receive(struct replay_queue *queue, const struct ibv_wc *wc);
/* Marks the sends before `end` as done, and any decided ones that directly follow them. */
void replay_queue_advance(struct replay_queue *queue, uint32_t end);
/* Gives every outstanding receive the outcome RDMAC_WC_NOT_RUN. */
void replay_queue_cancel_recvs(struct replay_queue *queue);
/* Puts the queue on the group's `ready` list, if there is something to poll. */
void replay_queue_mark_ready(struct replay_queue *queue);
/* Stores the completions of finished requests in `wc`, and returns how many. */
int replay_queue_report(struct replay_queue *queue, int count, struct ibv_wc *wc);
