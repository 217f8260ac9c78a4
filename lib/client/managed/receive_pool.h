/*
 * The receives that an application has posted with rdmac_group_post_recv(), for all managed members
 * of a group. The members may be on several devices, so the pool divides its receives among an SRQ
 * on each. A message lands in the application's own buffer, and the replay queue only counts it.
 *
 * A receive is either waiting in the pool or posted to one SRQ. The emptiest SRQ gets the next one.
 * A share of them keeps waiting, so that a member which comes to another device finds some at once.
 *
 * Verbs cannot take a receive back from an SRQ. The pool gets its receives back only when every QP
 * on that SRQ has ended and drained. That happens by itself when a device fails, or its last member
 * leaves. The pool also brings it about, by retiring an SRQ: new QPs go to a new SRQ, and the
 * daemon is asked to replace the old ones. Until it has, they go on getting receives. The pool does
 * this only for members that have been short of receives for a while, which has two causes:
 *
 * - Their SRQ is empty, and the receives are on another one whose members do not use them.
 * - Some devices give no completion for the receive that a QP was filling when it ended. Their SRQ
 *   may then have fewer receives than the pool has posted.
 *
 * lib/adopt/srq.h solves the same problem for a program's own SRQ. It must copy messages, because
 * there the program has put every receive on one device.
 */
#pragma once

#include "lib/client/group.h"

struct pool_receive {
	struct list node;
	uint64_t wr_id;
	uint64_t drops_before; /* its SRQ's `drops` when it was posted there */
	uint32_t index;
	int num_sge;
	struct ibv_sge sges[]; /* with the library's keys */
};

struct pool_srq {
	/* The group's lock guards these. Changing `node` or `receivers` takes the client's too. */
	struct list node;
	struct ibv_srq *verbs;
	struct domain_pd *pd;
	struct list receivers; /* the generations that are attached, and have not ended */
	struct list posted;    /* the oldest is first */
	uint32_t posted_count;
	uint64_t last_turn; /* the pool's `turns` when it was made, or last got a receive */
	uint64_t drops;	    /* how many receives its QPs may have dropped as they ended */
	int post_error;
	bool has_advanced; /* its oldest receive has completed since the last review */
	bool is_recalled;  /* its receives have gone back to the pool */

	/* The client's lock guards the rest. */
	unsigned int qps, undrained_qps;
	bool is_retired, was_asked;
	bool has_unplanned_drop; /* some of `drops` are not from planned moves */
	usec_t supplied_at;	 /* when it was last known not to be short of receives */
};

struct receive_pool {
	struct rdmac_group *group;

	/* The group's lock guards these. */
	struct list srqs;
	struct list waiting, unused;
	struct list refused; /* they have an unknown key, and the application has yet to be told */
	uint32_t waiting_count, slots_used;
	uint64_t turns;
	bool has_received; /* since the last review */
	char *slots;
	struct ibv_sge *device_sges; /* for the post in progress */

	/* The client's lock guards the rest. */
	struct timer review;
	usec_t shortage_limit;	    /* how long members may be short of receives */
	usec_t move_shortage_limit; /* the same, if only planned moves can have dropped any */
};

/* receive_pool.c. The caller holds the group's lock. */
/* Creates the group's pool, unless it has one. */
int receive_pool_open(struct rdmac_group *group);
/* Posts as many of the waiting receives as the SRQs should have. */
void receive_pool_post_waiting(struct receive_pool *pool);
/* Takes the completion of a pool's receive. Returns whether `wc` has become the application's. */
bool receive_pool_complete(struct rdmac_lease *generation, struct ibv_wc *wc);
/* No QP can use the SRQ any more, so its receives wait again. */
void receive_pool_recall(struct receive_pool *pool, struct pool_srq *srq);
void receive_pool_report_refused(struct receive_pool *pool);
/* With the client's lock instead. Every generation has gone. Accepts NULL. */
void receive_pool_free(struct receive_pool *pool);

/*
 * pool_srq.c, in the order of a generation's life. The caller holds the client's lock. All but the
 * first do nothing for a generation that is on no SRQ of a pool.
 */
/* Sets the SRQ for the generation's QP, and creates it if necessary. */
int pool_srq_join(struct rdmac_lease *generation, struct ibv_qp_init_attr *attr);
/* For these two, the caller holds the group's lock too. */
void pool_srq_start_receiving(struct rdmac_lease *generation);
void pool_srq_stop_receiving(struct rdmac_lease *generation);
/* `complete` is false if the drain timed out. */
void pool_srq_on_drained(struct rdmac_lease *generation, bool complete);
/* The generation's QP has been given to the destroyer. */
void pool_srq_leave(struct rdmac_lease *generation);

/* pool_review.c. Starts the agent's periodic review, unless it is running. */
void pool_review_start(struct receive_pool *pool);
void pool_review(void *pool);
