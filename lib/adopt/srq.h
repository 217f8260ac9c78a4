/*
 * The program's SRQs. While its QPs are on the program's own device, they all take the program's
 * receives from one real SRQ, and the layer only logs those.
 *
 * A QP on another device cannot reach that SRQ, and the receives cannot be divided between two,
 * because nobody knows where the next message will arrive. So the layer then keeps the program's
 * receives itself. Each device gets a real SRQ of staging buffers, and a message is copied from its
 * staging buffer to the oldest receive. When every QP is back, the receives go to the device again.
 *
 * Verbs cannot take receives back from an SRQ. To get them, the layer retires the real SRQ: it has
 * every QP on it replaced by one on a new real SRQ. A QP that cannot be replaced prevents that, and
 * so keeps the others on the program's device.
 *
 * An SRQ belongs to the set of its QPs' receive CQs, and uses that set's lock.
 */
#pragma once

#include "lib/adopt/async_events.h"
#include "lib/adopt/cq.h"
#include "lib/adopt/request_log.h"

struct staging {
	struct ibv_mr *mr;
	uint32_t size, count;
	uint32_t *unused, unused_count; /* indexes of buffers; the others are posted */
};

struct real_srq {
	struct list node;
	struct adopted_srq *srq;
	struct ibv_srq *verbs;
	struct domain_pd *away; /* NULL on the program's device */
	struct staging staging;
	unsigned int users; /* QPs */
	bool is_retired;
	/* Some devices drop the receive that a QP is filling when it fails, and others when it is
	 * destroyed. */
	unsigned int maybe_lost;
	bool had_fault;	      /* one of those QPs did not end by plan */
	bool could_not_leave; /* one of its QPs failed to move to another device */
};

struct adopted_srq {
	struct ibv_srq *verbs;
	struct adopted_context *context;
	struct lock *lock, own_lock;

	/* That lock guards these. Changing a pointer or `real_srqs` takes the client's lock too. */
	struct cq_set *set;
	struct request_log log;
	bool is_logged; /* no completion can go unseen */
	struct list real_srqs;
	struct real_srq *home;	   /* for new QPs on the program's device */
	struct real_srq *direct;   /* it gets the program's receives; NULL while all are staged */
	struct real_srq *retiring; /* its QPs are being replaced */
	struct list held;	   /* staged messages for which the program has no receive yet */
	uint32_t limit;		   /* from ibv_modify_srq(), until it is reached */

	/* The client's lock guards the rest. */
	struct list node, qps;
	unsigned int qps_in_creation;
	struct raised_event limit_event;
	struct timer timer;
	usec_t retiring_since;
	usec_t retire_after; /* until then, a QP that has not been drained may still complete a
				receive */
	bool has_asked;	     /* the daemon, to replace the QPs of `retiring` */
};

/* Whether the program's own SRQ still has its receives. */
static inline bool srq_is_original(const struct adopted_srq *srq)
{
	return srq->direct && srq->direct->verbs == srq->verbs;
}

static inline uint32_t staging_posted(const struct staging *staging)
{
	return staging->count - staging->unused_count;
}

/* srq.c */
struct ibv_srq *adopt_ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr);
int adopt_ibv_modify_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attr, int mask);
int adopt_ibv_destroy_srq(struct ibv_srq *verbs);
/*
 * With no lock, before a QP of the program's is created. It may change `*verbs` to the SRQ that has
 * replaced it. `*real` is NULL if the layer cannot follow that QP's receives. Returns false,
 * and sets errno, if the QP must not be created.
 */
bool srq_admit(struct ibv_srq **verbs, struct ibv_cq *send_cq, struct ibv_cq *recv_cq,
	       struct real_srq **real);
/* The caller of these holds the client's lock. `qp` is NULL if it could not be made or recorded. */
void srq_add_qp(struct real_srq *real, struct adopted_qp *qp);
void srq_remove_qp(struct adopted_qp *qp);
/* The layer may miss completions from now on. Returns false if it is too late to allow that. */
bool srq_stop_logging(struct adopted_srq *srq);
void srq_set_limit(struct adopted_srq *srq, uint32_t limit);
void srq_free(struct adopted_srq *srq);

/* real_srq.c. The caller holds the client's lock. These return NULL and set errno, or -errno. */
struct real_srq *real_srq_borrow(struct adopted_srq *srq);
/* With a NULL `away`, it is on the program's device. */
struct real_srq *real_srq_new(struct adopted_srq *srq, struct domain_pd *away, bool with_staging);
int real_srq_add_staging(struct real_srq *real);
void real_srq_drop_staging(struct real_srq *real);
/* Frees it if no QP uses it, and none will. */
void real_srq_free_if_unused(struct real_srq *real);
void real_srq_free(struct real_srq *real);

/* srq_receives.c. The caller holds the SRQ's lock, unless a comment says otherwise. */
/* With no lock. */
int adopt_post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
/* Gives held messages their receives, and posts what each real SRQ may have. */
void srq_refill(struct adopted_srq *srq);
/* Whether a staged message could be copied to each receive. It cannot be to GPU memory. */
bool srq_can_stage(struct adopted_srq *srq);
/* The common case: a success in a receive of the program's. Returns false for any other. */
bool srq_complete_in_place(const struct cq_member *member, struct ibv_wc *wc);
/* These return whether `wc` has become the program's. The first is for a generation's receive. */
bool srq_take_receive(struct rdmac_lease *generation, struct ibv_wc *wc);
bool srq_take_other(const struct cq_member *member, const struct adopted_cq *cq, struct ibv_wc *wc);
void srq_drop_held(struct adopted_srq *srq, const struct adopted_qp *qp);

/* srq_moves.c. The caller holds the client's lock. */
/* Sets the SRQ of a new generation. It may begin to retire the one on the program's device. */
int srq_reserve(struct adopted_srq *srq, struct rdmac_lease *generation,
		struct ibv_qp_init_attr *attr);
/* A generation has its QP, which is on that SRQ. */
struct real_srq *srq_join(struct adopted_srq *srq, const struct ibv_srq *verbs);
/* One of its QPs could not be given a generation on another device. */
void srq_note_refusal(struct adopted_srq *srq);
/* Whether ending the generation may drop a receive that its SRQ would not get back. */
bool srq_risks_receive(const struct rdmac_lease *generation);
/* A generation that may have been receiving has ended. */
void srq_note_ending(struct real_srq *real, const struct rdmac_lease *generation);
/* The program is about to reset or destroy the QP, and nothing waits for its last completions. */
void srq_note_abandoned(struct adopted_qp *qp);
/* A generation has gone. `real` is NULL if it never had a QP. */
void srq_leave(struct adopted_srq *srq, struct real_srq *real);
void srq_on_timer(void *srq);
