/*
 * Keeps a UD QP alive through a link-down on Soft-RoCE. An adapter drops a datagram that it cannot
 * send, and reports success. Soft-RoCE moves the QP to ERR instead, which would end a program such
 * as UCX although its RC QPs have been healed.
 *
 * So the layer logs such a QP's receives and signalled sends. If the QP fails through no fault of
 * the program's, and an RC QP beside it has been matched, the layer hides the errors. It resets
 * the QP, and brings it up again under the same number. The sends succeed, as lost datagrams do,
 * and the receives are posted again.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

struct adopted_context;
struct adopted_qp;
struct datagram_log;

/* The caller of these holds the client's lock. */
/* Sets qp->datagrams if the QP can be revived. */
void datagrams_start(struct adopted_qp *qp);
/* An RC QP of the context has been matched. Until then, no CQ is enlarged for a UD QP. */
void datagrams_allow_revival(struct adopted_context *context);
/* The program is about to end the QP itself. */
void datagrams_stop(struct adopted_qp *qp);
void datagrams_free(struct adopted_qp *qp);
void datagrams_revive(struct adopted_qp *qp);

/* With no lock. */
/* Takes any UD QP from RESET to RTS. */
int datagram_qp_bring_up(struct ibv_qp *qp, struct ibv_qp_attr attr);
int datagrams_post_send(const struct adopted_qp *qp, struct ibv_send_wr *wr,
			struct ibv_send_wr **bad_wr);
int datagrams_post_recv(const struct adopted_qp *qp, struct ibv_recv_wr *wr,
			struct ibv_recv_wr **bad_wr);
/* With the lock of the QP's CQs. Returns whether the program gets the completion. */
bool datagrams_take_completion(struct adopted_qp *qp, const struct ibv_wc *wc);
