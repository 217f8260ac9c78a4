/*
 * A generation is one QP of a connection, with either private CQs or a share of a group's CQ. Its
 * type is struct rdmac_lease, because a raw-mode application holds it as a lease.
 *
 * It passes through the stages below in order, and can go to STAGE_OVER from any earlier one. It is
 * destroyed when neither its connection nor a lease holds it. In a group it is drained first,
 * because some drivers purge the completions of a destroyed QP from the CQ.
 */
#pragma once

#include <stdatomic.h>

#include "lib/client/domain.h"
#include "lib/client/managed/keys.h"
#include "lib/client/managed/request.h"
#include "lib/client/wc_summary.h"

enum stage {
	STAGE_PREPARED,	  /* the QP is in INIT */
	STAGE_ACTIVATED,  /* it is in RTS; with a plain peer, STAGE_READY comes next */
	STAGE_PROBING,	  /* the probe has been posted */
	STAGE_PROBED,	  /* the probe has completed */
	STAGE_READY,	  /* it carries the application's requests */
	STAGE_CLOSING,	  /* raw: a graceful close is waiting for the sends */
	STAGE_OVER,	  /* the QP is in ERR; the two stages below return here */
	STAGE_FINALIZING, /* managed: it is being drained, to compute the rx_state */
	STAGE_DRAINING,	  /* in a group: it is being drained, to be destroyed */
};

struct rdmac_lease {
	struct rdmac *client;
	struct rdmac_conn *conn;
	struct list node, pd_node, watch_node, service_node, confirm_node;
	struct id id; /* the connection's id at the time; a redial changes that */
	/* `number` is the generation number, and is 0 until the QP has been handed over. */
	uint32_t attempt, number;
	enum stage stage;
	bool managed, activated, drained;
	bool borrowed; /* its QP is a program's own, and is not ours to destroy: see adopter.h */
	bool awaits_error; /* it is failing, and the agent is waiting for its first real error */
	bool held;	   /* it is the connection's `current` or `candidate` */
	unsigned int leases;
	usec_t deadline; /* for the present stage, or for awaits_error */

	void *context; /* the adopter's */
	struct domain_pd *pd;
	struct ibv_qp *qp;
	/* The provider's calls. For a borrowed QP, those in its context lead back to us. */
	post_send_call *post_send;
	post_recv_call *post_recv;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_comp_channel *channel;
	struct qp_info info, remote;
	uint32_t sq_psn, rq_psn; /* the first of each */
	uint16_t mtu;
	struct rkey_buffer rkey_buffer;

	/* For watch_traffic(): the send ring's tail at the last check, and what has followed. */
	uint32_t sends_seen;
	unsigned int checks_without_send;
	bool said_idle;

	struct fault fault; /* what ended it */
	struct fault event; /* an asynchronous error of its QP, which a completion may explain */
	bool device_failed; /* no more completions will come */
	uint32_t flushes_reported;
	/* Which of the library's own requests have been posted. */
	bool posted[OWN_COUNT], last_wqe_reached;
	atomic_bool failing; /* a completion has failed, or the generation is over */
	/* For rdmac_lease_wait(), which reads it without the lock. */
	atomic_bool over;
	atomic_int over_fd; /* over_notifier's fd; -1 until a thread waits */
	int epoll;	    /* for rdmac_lease_fd(); -1 until that is called */
	struct notifier over_notifier;

	/* With a group, these are guarded by the group's lock. */
	struct wc_summary wc_summary;
	struct rdmac_group *group;
	struct shard *shard;
	/* The CQ entries that it has reserved in the shard. */
	unsigned int slots;
	struct table_entry entry;
	struct replay_queue *replay_queue; /* set while it is attached to one */
	struct list attention_node;
	struct pool_srq *pool_srq; /* set if it is managed, and its group has an SRQ */
	struct list receiver_node;
};

/*
 * The agent releases the client's lock between these two, for commands that an adapter may take
 * milliseconds over. The connection can close meanwhile, but whoever frees it waits for the second.
 */
void generation_begin_command(struct rdmac_lease *generation);
void generation_end_command(struct rdmac_lease *generation);

/* Creates the QP that a PREPARE message asks for, in INIT. Fails if the connection closes. */
int generation_new(struct rdmac_conn *conn, const struct broker_message *prepare,
		   struct rdmac_lease **generation);
/* Makes a program's QP the first generation. The caller sets its calls. NULL without memory. */
struct rdmac_lease *generation_borrow(struct rdmac_conn *conn, struct ibv_qp *qp);
/*
 * Moves the QP to RTS. The client's lock is released meanwhile, so the connection may have closed
 * by the time this returns.
 */
int generation_activate(struct rdmac_lease *generation, const struct qp_setup *setup);
/* An adopted peer may take no probe. The generation is then in STAGE_PROBED at once. */
int generation_probe(struct rdmac_lease *generation, bool small_too);
void generation_hand_over(struct rdmac_lease *generation, uint32_t number);
/* Moves the QP to ERR, and starts to finalize a managed generation. Repeating it does nothing. */
void generation_end(struct rdmac_lease *generation, struct fault fault);
/* Ends the generation, and drops the connection's hold on it. Accepts NULL. */
void generation_drop(struct rdmac_lease *generation);
/*
 * If nothing holds the generation any more, destroys it, or starts the drain that must come first.
 */
void generation_collect(struct rdmac_lease *generation);
/* The drain is over. `complete` is false if it timed out. */
void generation_on_drained(struct rdmac_lease *generation, bool complete);
void generation_destroy(struct rdmac_lease *generation);

/*
 * Posts a signalled WRITE of one packet, whose completion shows that all earlier sends are over.
 */
int generation_post_marker(const struct rdmac_lease *generation, uint64_t wr_id);
/* Posts the request, unless that has been done. Returns false if the queue is full. */
bool generation_post_own(struct rdmac_lease *generation, enum own_request request);
/*
 * Polls the CQs that the library may poll, and returns the summary. Once private CQs have been
 * handed over they are the application's, until a graceful close.
 */
struct wc_summary generation_peek(struct rdmac_lease *generation);
