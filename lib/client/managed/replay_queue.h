/*
 * A managed connection's two queues. Every request stays in its ring until the application has
 * polled its outcome, so whatever a generation leaves undone can be given to the next.
 *
 *	head <= done <= posted <= tail
 *	      |       |         `- waiting for a generation, a key, PSNs or its turn
 *	      |       `- with the device
 *	      `- finished, and not yet polled
 *
 * The group's lock guards all of it, and brings it up to date with the lane. The indexes wrap at
 * 32 bits.
 */
#pragma once

#include "lib/client/group.h"
#include "lib/client/managed/keys.h"
#include "lib/client/managed/request.h"

struct ring {
	uint32_t head, done, posted, tail;
	uint32_t mask, depth, sges;
	struct ibv_qp *qp; /* NULL while nothing may be posted */
	bool shut;	   /* it takes no more */
};

struct replay_queue {
	struct rdmac_conn *conn;
	struct rdmac_group *group;
	struct list ready_node;	    /* in the group's list while there is something to poll */
	struct list fast_path_node; /* in another while its lane is open */

	struct ring send, recv;
	struct send_request *sends;
	struct recv_request *recvs;
	uint8_t *inline_data;
	uint32_t inline_size;
	uint64_t messages, messages_known; /* posted, and known to have been received */
	uint64_t receives;

	/* The generation whose completions count: from its probe until it is sealed. */
	struct rdmac_lease *generation;
	const struct key_pair *local_keys;
	uint32_t qpn;
	unsigned int mtu_shift;
	uint32_t psn_done, psn_next, psn_signalled, unsignalled;
	bool send_failed; /* from here on, a missing completion does not mean success */
	bool blocked, paused;
	bool send_was_full; /* a send was refused for want of room, and none has been taken since */
	bool soft_roce;
	uint32_t fenced_end;
	uint32_t slow_path_end; /* after the last send that the lane could not complete */
	bool checkpointing;
	uint32_t checkpoint, checkpoint_psn;

	struct key_pair *peer_keys; /* by slot */
	uint32_t peer_key_count;
	bool looking_up;
	uint32_t wanted_key;

	struct fault request_error; /* of the application's making */
	bool finished;		    /* every request has its outcome */
	uint32_t ending_errno;
};

/*
 * PSNs have 24 bits and a request uses up to 2^23. With these limits, the peer's rq_psn can name
 * only one place among the uncompleted requests.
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

/* Whether the send before that index is with the device. */
static inline bool is_with_device(const struct ring *ring, uint32_t end)
{
	return end - 1 - ring->done < ring->posted - ring->done;
}

static inline bool fast_path_is_open(const struct replay_queue *queue)
{
	return !list_empty(&queue->fast_path_node);
}

/* engine.c */
int replay_queue_init(struct replay_queue *queue, struct rdmac_conn *conn);
void replay_queue_release(struct replay_queue *queue);

/* post.c. Gives a send its PSNs. */
void replay_queue_count_send(struct replay_queue *queue, struct send_request *request);
/* Both give the device all that it may have. */
void replay_queue_post_sends(struct replay_queue *queue);
void replay_queue_post_recvs(struct replay_queue *queue);
/* Makes sure that a completion will come for the sends that the device has. */
void replay_queue_checkpoint(struct replay_queue *queue);
/* Stops posting, and has the agent end the generation. */
void replay_queue_fail(struct replay_queue *queue, int error);

/* lookup.c */
void lookup_start(struct replay_queue *queue, uint32_t key);
void lookup_finish(struct replay_queue *queue);

/* complete.c */
/* True if it has turned `wc` into the application's completion, which only `may_deliver` allows. */
bool replay_queue_complete(struct replay_queue *queue, struct ibv_wc *wc, bool may_deliver);
/* Every send before `end` has succeeded, unless it was decided otherwise. */
void replay_queue_advance(struct replay_queue *queue, uint32_t end);
/* Joins the group's list if there is something to poll. */
void replay_queue_mark_ready(struct replay_queue *queue);
/* Stores finished requests, and returns how many. */
int replay_queue_report(struct replay_queue *queue, int count, struct ibv_wc *wc);
