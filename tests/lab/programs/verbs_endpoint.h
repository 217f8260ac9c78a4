/* The verbs of lab-verbs-checker: one device, with its CQs and RC QPs. A failure exits. */
#pragma once

#include "tests/checker/checker.h"

#define QPS_MAX 16
#define LAST_REQUEST_ID ((uint64_t)1 << 62)

struct endpoint_options {
	const char *device;
	bool separate_cqs, shared_cqs, events, extended, iova, srq;
};

/* What one end tells the other about a QP. */
struct qp_address {
	union ibv_gid gid;
	uint32_t qp_num, psn;
	struct checker_greeting greeting;
};

/* It is the `conn` of endpoint_checker_ops. */
struct endpoint_qp {
	struct ibv_qp *qp;
	struct ibv_qp_ex *extended;
	struct qp_address ours, theirs;
};

extern const struct checker_ops endpoint_checker_ops;

void endpoint_open(const struct endpoint_options *options);
/* Call it after the QPs and the checkers' memory are gone. */
void endpoint_close(void);

/* Leaves the QP in INIT, and fills `ours` but for the greeting. */
void endpoint_create_qp(struct endpoint_qp *qp, uint32_t psn);
void endpoint_connect_qp(struct endpoint_qp *qp);
void endpoint_destroy_qp(struct endpoint_qp *qp);
/* Posts an empty, signalled WRITE, whose completion shows that every earlier request is done. */
void endpoint_post_last(struct endpoint_qp *qp);

/* The completion channel's fd, or -1. */
int endpoint_fd(void);
/* Takes a batch from each CQ that may have one. Returns whether to call again without waiting. */
bool endpoint_poll(void (*take)(const struct ibv_wc *wc));
