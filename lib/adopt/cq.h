/*
 * The program's CQs. Completions of its own QPs, and of later generations on the same device,
 * arrive on the real CQ. Generations on other devices complete on CQs of the client library's.
 *
 * A replay queue needs one lock for its sends and its receives, which may complete on different
 * CQs. So CQs that recorded QPs link together form a set, which has one group of the client
 * library, and uses that group's lock. A CQ that is in no set has a lock of its own.
 *
 * A poll usually rewrites the provider's completions in place. Whatever needs more work goes
 * through the CQ's backlog, which keeps completions in order until the program polls them.
 */
#pragma once

#include "lib/adopt/context.h"
#include "lib/adopt/extended.h"
#include "lib/client/group.h"

#define RECENT_MEMBERS 64

struct adopted_qp;
struct real_srq;

/* One QP whose completions arrive on the program's CQs. The CQs' locks guard it. */
struct cq_member {
	struct list node; /* in its adopted_qp */
	struct adopted_qp *qp;
	uint32_t qpn;
	struct rdmac_lease *generation; /* NULL if the client library does not use this QP */
	struct real_srq *srq;
	struct table_entry send_entry, recv_entry;
};

struct cq_set {
	struct rdmac_group *group;
	struct list node, cqs;	       /* `node` is for process.sets_with_outcomes */
	unsigned int srqs;	       /* that use its lock */
	unsigned int generations_away; /* whose CQs are the group's */
	bool is_watched;	       /* the agent takes the events of those CQs */
	bool needs_doorbells;
};

struct backlog {
	struct ibv_wc *entries;
	size_t first, count, size; /* `size` is 0 or a power of 2 */
};

struct adopted_cq {
	struct ibv_cq *verbs;
	int (*poll)(struct ibv_cq *cq, int count, struct ibv_wc *wc);
	struct lock *lock, own_lock;
	struct cq_set *set;
	struct backlog backlog;
	bool overrun; /* a completion found no room in the backlog */
	struct table members;
	struct cq_member *recent[RECENT_MEMBERS]; /* a cache of `members`, by the QPN's low bits */

	/* See cq_events.c. */
	struct ibv_qp *doorbell;
	bool armed, needs_doorbell;
	bool is_rung; /* since the program last polled */

	/* The client's lock guards the rest. */
	struct list node, set_node;
	struct adopted_context *context;
	struct extended_cq *extended;
	unsigned int asked, reserved; /* entries: by the program, and for flushes of recorded QPs */
	bool is_direct;		      /* see direct_access.c */
	unsigned int users;	      /* queues of the program's QPs */
};

/* The lock of a CQ or an SRQ changes once, when it joins a set. */
static inline void lock_current(struct lock *const *current)
{
	for (;;) {
		struct lock *lock = __atomic_load_n(current, __ATOMIC_ACQUIRE);

		lock_take(lock);
		if (likely(lock == __atomic_load_n(current, __ATOMIC_RELAXED)))
			return;
		lock_release(lock);
	}
}

static inline void cq_lock(struct adopted_cq *cq)
{
	lock_current(&cq->lock);
}

static inline void cq_unlock(struct adopted_cq *cq)
{
	lock_release(cq->lock);
}

/* cq.c. The caller holds the client's lock. */
/* Returns the CQ's set. One that has none joins `wanted`, or a new set. NULL without memory. */
struct cq_set *cq_join_set(struct adopted_cq *cq, struct cq_set *wanted);
/* Makes `*lock` the set's lock, and `*place` the set. */
void cq_set_take_lock(struct cq_set *set, struct lock **lock, struct cq_set **place);
void cq_set_free_if_unused(struct cq_set *set);
/* Puts both CQs in one set. Returns why that is not possible. */
struct fault cqs_join(struct adopted_cq *send_cq, struct adopted_cq *recv_cq);
/* The same, and makes room in each. */
struct fault cqs_reserve(struct adopted_cq *send_cq, struct adopted_cq *recv_cq,
			 const struct ibv_qp_cap *cap);
void cqs_unreserve(struct adopted_cq *send_cq, struct adopted_cq *recv_cq,
		   const struct ibv_qp_cap *cap);
/* These take the CQs' locks. A CQ that the layer does not know is left out. */
int cq_member_add(struct cq_member *member);
void cq_member_remove(struct cq_member *member);
void cq_free(struct adopted_cq *cq);

struct ibv_cq *adopt_ibv_create_cq(struct ibv_context *verbs, int size, void *cq_context,
				   struct ibv_comp_channel *channel, int vector);
struct ibv_cq_ex *adopt_create_cq_ex(struct ibv_context *verbs, struct ibv_cq_init_attr_ex *attr);
int adopt_ibv_resize_cq(struct ibv_cq *verbs, int size);
int adopt_ibv_destroy_cq(struct ibv_cq *verbs);

/* cq_poll.c. The caller holds the CQ's lock, which is the group's if there is one. */
/* Moves what the real CQ has to the backlog, or to the replay queues. */
void cq_drain(struct adopted_cq *cq);
/* Moves what the replay queues and the group's CQs have to the backlogs. */
void cq_set_deliver(struct cq_set *set);
/* Both, for all CQs of the set. */
void cq_set_collect(struct rdmac_group *group);
/* Adds a completion that the real CQ has not announced. */
void cq_deliver(struct adopted_cq *cq, const struct ibv_wc *wc);
void cq_purge(struct adopted_cq *cq, uint32_t qpn);

int adopt_poll_cq(struct ibv_cq *verbs, int count, struct ibv_wc *wc);

/* cq_events.c. With the client's lock. */
/* Call it before any completion can reach the CQ by another way than through the real one. */
int cq_prepare_events(struct adopted_cq *cq);
/* Call it before the set has a CQ on another device. It takes two fds. */
int cq_watch_other_devices(struct adopted_cq *cq);
void cq_sets_take_events(void);
void cq_sets_deliver_outcomes(void);
/* With the set's lock: has the agent call that, in case the program is asleep. */
void cq_set_on_outcomes(struct rdmac_group *group);
/* With the set's lock: raises the events that cq_deliver() has made due. */
void cq_set_ring_doorbells(struct cq_set *set);
/* With the CQ's lock: raises an event if the CQ is armed and has a backlog. */
void cq_announce_backlog(struct adopted_cq *cq);

int adopt_req_notify_cq(struct ibv_cq *verbs, int solicited_only);
