/*
 * For LD_PRELOAD. rping and ibv_rc_pingpong ask for 7 retries, which Soft-RoCE takes as "for ever".
 * With 6 they fail as they do on an adapter, and their messages are their own. The CM's ACK timeout
 * is cut too: on Linux 6.1 it makes the failure take 15 s.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>

#define ACK_TIMEOUT_MAX 16 /* 1.9 s with 6 retries */

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	int (*real)(struct ibv_qp *, struct ibv_qp_attr *, int) =
		dlvsym(RTLD_NEXT, "ibv_modify_qp", "IBVERBS_1.1");

	if (attr_mask & IBV_QP_RETRY_CNT && attr->retry_cnt == 7)
		attr->retry_cnt = 6;
	if (attr_mask & IBV_QP_TIMEOUT && attr->timeout > ACK_TIMEOUT_MAX)
		attr->timeout = ACK_TIMEOUT_MAX;
	return real(qp, attr, attr_mask);
}
