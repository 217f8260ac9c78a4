/*
 * Lets the checkers share an SRQ. A checker expects its messages in its own receives, so each of
 * those stands for one buffer of the SRQ, and a message is copied from the buffer that it arrived
 * in.
 */
#pragma once

#include "verbs_endpoint.h"

#define SRQ_QPS_MAX 4
#define SRQ_BUFFER_SIZE ((size_t)CHECKER_LARGEST + 256) /* with the checker's header */
#define SRQ_BUFFERS (SRQ_QPS_MAX * CHECKER_DEPTH)

/* The region has SRQ_BUFFERS buffers of SRQ_BUFFER_SIZE bytes. */
void srq_start(struct ibv_srq *srq, const struct ibv_mr *memory);
int srq_post(uint32_t qp_num, const struct ibv_recv_wr *wr);
/* Turns a successful completion of the SRQ into that of the checker's next receive. */
void srq_complete(struct ibv_wc *wc);
