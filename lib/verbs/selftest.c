/* The loopback test of rq_psn. See selftest.h. */
#include "lib/verbs/selftest.h"

#define PAUSE (MSEC / 2)
#define PAUSES_MAX 200
/* Chosen so that the PSN wraps in the middle of the large WRITE. */
#define FIRST_PSN (PSN_MASK - 1)

struct pair {
	struct ibv_cq *cq;
	struct ibv_qp *qps[2];
	struct qp_info infos[2];
};

static int connect_pair(struct pair *pair, const struct scratch_pd *pd, const struct ah_attr *self)
{
	struct qp_setup setup = { .ah_attr = *self,
				  .sq_psn = FIRST_PSN,
				  .rq_psn = FIRST_PSN,
				  .mtu = MTU_MIN,
				  .ack_timeout = 12,
				  .retry_count = 3,
				  .rnr_timer = 1 };
	int error = 0;

	pair->cq = ibv_create_cq(pd->pd->context, 4, NULL, NULL, 0);
	for (int i = 0; i < 2 && !error; i++) {
		struct ibv_qp_init_attr attr = { .send_cq = pair->cq,
						 .recv_cq = pair->cq,
						 .cap = { 2, 1, 1, 1, 0 },
						 .qp_type = IBV_QPT_RC };

		pair->qps[i] = pair->cq ? ibv_create_qp(pd->pd, &attr) : NULL;
		error = pair->qps[i] ? qp_initialise(pair->qps[i], pd, self->port, false,
						     &setup.remote, &pair->infos[i])
				     : verbs_errno();
	}
	for (int i = 0; i < 2 && !error; i++) {
		setup.remote = pair->infos[!i];
		error = qp_activate(pair->qps[i], &pair->infos[i], &setup);
	}
	return error;
}

static bool write_twice(struct pair *pair, const struct scratch_pd *pd, void (*pause)(usec_t))
{
	int completed = 0;

	if (qp_post_probe(pair->qps[0], pd, &pair->infos[1], 0, 0) ||
	    qp_post_probe(pair->qps[0], pd, &pair->infos[1], PROBE_PACKETS * MTU_MIN, 0))
		return false;
	for (int i = 0; i < PAUSES_MAX && completed < 2; i++) {
		struct ibv_wc wc;

		pause(PAUSE);
		while (ibv_poll_cq(pair->cq, 1, &wc) > 0) {
			if (wc.status)
				return false;
			completed++;
		}
	}
	return completed == 2;
}

static enum verdict check_rq_psn(struct ibv_qp *responder)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	qp_move_to_error(responder);
	if (ibv_query_qp(responder, &attr, IBV_QP_STATE | IBV_QP_RQ_PSN, &init))
		return VERDICT_INEXACT;
	return (attr.rq_psn & PSN_MASK) == ((FIRST_PSN + 1 + PROBE_PACKETS) & PSN_MASK)
		       ? VERDICT_EXACT
		       : VERDICT_INEXACT;
}

enum verdict selftest_rq_psn(const struct scratch_pd *pd, const struct ah_attr *self,
			     void (*pause)(usec_t duration))
{
	enum verdict verdict = VERDICT_NONE;
	struct pair pair = { 0 };

	if (!connect_pair(&pair, pd, self) && write_twice(&pair, pd, pause))
		verdict = check_rq_psn(pair.qps[1]);
	for (int i = 0; i < 2; i++)
		if (pair.qps[i])
			ibv_destroy_qp(pair.qps[i]);
	if (pair.cq)
		ibv_destroy_cq(pair.cq);
	return verdict;
}
