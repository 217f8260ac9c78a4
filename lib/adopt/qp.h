/*
 * The program's QPs. The layer knows every QP that is created through verbs, and records the
 * requests of the RC QPs that it can heal, from INIT until RESET.
 *
 * A recorded QP is given back when it turns out that it will not be healed: it has an error before
 * it is matched, the program does something that is not supported, or the peer closes. Its requests
 * then go straight to the provider. The rings stay, to restore the wr_ids of those still under way.
 * That is possible only while the program's own QP is in use. After that, the connection ends with
 * completions that the layer makes, and the layer flushes later requests too.
 */
#pragma once

#include "lib/adopt/cq.h"
#include "lib/adopt/datagram.h"
#include "lib/adopt/key_map.h"
#include "lib/adopt/memory.h"
#include "lib/adopt/srq.h"
#include "lib/client/conn.h"
#include "lib/client/managed/managed.h"

/* The qp_context of every QP that the layer makes in the program's context. */
#define OWN_QP_CONTEXT ((void *)&process)

enum recording {
	RECORDING_OFF,
	RECORDING_ON,
	RECORDING_GIVEN_BACK,
	RECORDING_PEER_GONE, /* it has closed, and receives stay posted as they would on a real QP
			      */
	RECORDING_ENDED,
};

struct adopted_qp {
	struct rdmac_conn *_Atomic posts_to; /* NULL while posts go straight to the provider */
	struct ibv_qp *verbs;
	struct adopted_context *context;
	struct adopted_pd *pd;
	struct adopted_cq *send_cq, *recv_cq; /* NULL if the layer does not know it */
	struct adopted_srq *srq;	      /* NULL unless the layer follows its receives there */
	struct datagram_log *datagrams;
	struct cq_member own;
	struct extended_qp *extended;
	struct ibv_qp_cap cap;
	bool signals_all;
	struct fault unsupported; /* why it can never be recorded */

	/* The client's lock guards these. */
	struct list node, pd_node, srq_node;
	struct list generations; /* a cq_member for each but the program's own QP */
	struct ibv_qp_attr attr; /* all that the program has set */
	bool is_connected;	 /* it is RC, and the program has it in RTR or RTS */
	bool is_dying;		 /* `verbs` is being destroyed, and must not be touched */
	bool was_replaced;	/* the layer has ended the program's own QP, since its last RESET */
	bool is_out_of_contact; /* the daemon cannot reach the peer's */
	struct raised_event last_wqe;
	struct qp_claim claim;
	struct fault obstacle; /* why it is not recorded */
	/* The connection that has the replay queue, and the one that the daemon shows. */
	struct rdmac_conn *recorder, *shown;
	struct key_map rkeys_told; /* to the peer, in this generation */
	usec_t ask_again_at;

	/* The lock of its CQs guards these. */
	enum recording recording;
	bool matched;
	bool may_send; /* the program has moved it to RTS */
	struct key_map peer_rkeys;
	enum ibv_wc_status first_failure; /* what the next send that fails is to show */
	bool has_failed_send;
	struct fault failure; /* see qp_fail_soon() */
	bool hid_last_wqe;
	bool is_abandoned; /* the program is resetting or destroying it, and gets no flushes */

	/* A QP that is not recorded may have two locks, so these are atomic. */
	atomic_bool is_watched; /* its errors are news */
	_Atomic uint64_t error; /* the first, as a status and a vendor error */
	struct list report_node;
};

/* Whether the QP is matched and recorded. The caller holds the client's lock. */
static inline bool qp_can_heal(const struct adopted_qp *qp)
{
	return qp->recorder && qp->recorder == qp->shown && !qp->recorder->unmatched &&
	       qp->recorder->state != RDMAC_CLOSED;
}

/* Whether the program's own QP is still the recorded one. The caller holds the client's lock. */
static inline bool qp_is_borrowed(const struct adopted_qp *qp)
{
	const struct rdmac_lease *current = qp->recorder ? qp->recorder->current : NULL;

	return current && current->borrowed && current->stage < STAGE_OVER;
}

/*
 * Whether failed completions go to the replay queue, and not to the program. Before the match they
 * do only if the provider has refused a post. The caller holds the lock of the QP's CQs.
 */
static inline bool qp_keeps_errors(const struct adopted_qp *qp)
{
	return qp->recording == RECORDING_ON &&
	       (qp->matched || qp->recorder->managed->replay_queue.send_failed);
}

/* Whether the layer makes the QP's completions. The caller holds the lock of its CQs. */
static inline bool qp_is_recorded(const struct adopted_qp *qp)
{
	return qp->recording != RECORDING_OFF && qp->recording != RECORDING_GIVEN_BACK;
}

/* qp.c */
/* With the client's lock. The real QP has been destroyed, or is about to be with its context. */
void qp_free(struct adopted_qp *qp);
struct ibv_qp *adopt_ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);
struct ibv_qp *adopt_create_qp_ex(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *attr);
int adopt_ibv_destroy_qp(struct ibv_qp *verbs);

/* qp_modify.c */
int adopt_ibv_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask);
int adopt_ibv_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask,
		       struct ibv_qp_init_attr *init);

/* qp_post.c */
int adopt_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int adopt_post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
int adopt_bind_mw(struct ibv_qp *verbs, struct ibv_mw *mw, struct ibv_mw_bind *bind);
/* For a generation in the program's context, whose own calls would lead back to the layer. */
void qp_give_provider_calls(const struct adopted_qp *qp, struct rdmac_lease *generation);
int qp_post_send_slowly(struct rdmac_conn *conn, struct ibv_send_wr *wr,
			struct ibv_send_wr **bad_wr);
int qp_post_recv_slowly(struct rdmac_conn *conn, struct ibv_recv_wr *wr,
			struct ibv_recv_wr **bad_wr);

/* qp_complete.c. The caller holds the lock of the QP's CQs. */
/* Takes a completion from the real CQ. Returns whether `wc` has become the program's. */
bool qp_take_completion(struct cq_member *member, const struct adopted_cq *cq, struct ibv_wc *wc);
/* Hands a completion from the client library to the program. */
void qp_deliver(struct adopted_qp *qp, struct ibv_wc *wc);
/* Flushes the receives that RECORDING_PEER_GONE has kept. */
void qp_flush_kept_receives(struct adopted_qp *qp);
bool qp_take_ending(struct rdmac_conn *conn);
/* Has the QP closed for that reason. */
void qp_fail_soon(struct adopted_qp *qp, struct fault failure);
/* With the client's lock only: does what qp_fail_soon() and datagram.c have left for that lock. */
void qp_handle_failure(struct adopted_qp *qp);

/* recording.c. The caller holds the client's lock. */
/* In INIT. Sets `obstacle` if the QP cannot be recorded. */
void recording_start(struct adopted_qp *qp);
/* In RTS. */
void recording_start_sends(struct adopted_qp *qp);
/*
 * Stops using the program's own QP, which goes on working. qp_is_borrowed() must hold. It does
 * nothing, and returns false, if the QP keeps its errors and has one: the layer may have taken
 * flushes from the CQ, and only the replay queue can still complete those requests. It
 * also returns false, and ends the QP, if its SRQ is being retired.
 */
bool recording_detach(struct adopted_qp *qp);
/* The same, and tells the daemon why. */
void recording_give_back(struct adopted_qp *qp, struct fault why);
/* Their first half, which needs only the lock of the QP's CQs. qp_report_soon() leads to the rest.
 */
void recording_bypass(struct adopted_qp *qp);
/* The program is about to move the QP to ERR. */
void recording_stop(struct adopted_qp *qp);
/* It is about to reset or destroy it: nothing runs on any generation after this. */
void recording_abandon(struct adopted_qp *qp);
/* It has done so. */
void recording_free(struct adopted_qp *qp);

/* matching.c. The caller holds the client's lock, unless a comment says otherwise. */
/* The options and the connection of any adopted QP, recorded or not. NULL without memory. */
struct rdmac_options qp_options(const struct adopted_qp *qp);
struct rdmac_conn *qp_conn_new(struct adopted_qp *qp, const struct rdmac_options *options);
/* In RTR: tells the daemon of the QP. */
void qp_claim(struct adopted_qp *qp);
/* Shows the QP as one that will not be healed, for that reason. */
void qp_show_unhealable(struct adopted_qp *qp, struct fault why);
void qp_withdraw(struct adopted_qp *qp);
bool qp_announce(struct rdmac_conn *conn);
bool qp_take_message(struct rdmac_conn *conn, const struct broker_message *message);
/* With any lock: the QP has a new `error`. */
void qp_report_soon(struct adopted_qp *qp);
bool qp_reports_wait(void);
void qp_send_reports(void);

/* generations.c. The caller holds the client's lock. */
int qp_reserve_generation(struct rdmac_lease *generation, struct ibv_qp_init_attr *attr);
int qp_join_generation(struct rdmac_lease *generation);
int qp_activate_generation(struct rdmac_lease *generation, struct qp_setup *setup);
void qp_on_generation_ended(struct rdmac_lease *generation);
void qp_leave_generation(struct rdmac_lease *generation);

static inline bool generation_is_at_home(const struct rdmac_lease *generation)
{
	return generation->pd->verbs.borrowed;
}

/* program_keys.c. The caller holds the client's lock. */
extern const struct key_ops program_keys;
void qp_on_blocked(struct rdmac_conn *conn);
void qp_take_key_query(struct adopted_qp *qp, const struct broker_message *message);
/* The program has registered a region, and has not been given its rkey yet. */
void qps_on_new_rkey(struct adopted_pd *pd, uint32_t rkey);
