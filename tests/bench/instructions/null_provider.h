/*
 * The data path of a provider that only completes each signalled request, for one QP. Its CQ
 * holds 255 completions.
 */
#pragma once

#include <infiniband/verbs.h>

extern uint32_t null_qp_number;

int null_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int null_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int null_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int null_poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wc);

/* The same through ibv_wr_*(), for WRITEs, and through ibv_start_poll(). */
void null_extend_qp(struct ibv_qp_ex *qp);
void null_extend_cq(struct ibv_cq_ex *cq);
