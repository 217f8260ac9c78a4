/* The verbs calls that set up and probe an RC QP. See qp.h. */
#include "lib/verbs/qp.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/system.h"

int pages_register(struct ibv_pd *pd, size_t size, unsigned int access, struct ibv_mr **mr)
{
	size_t page = sysconf(_SC_PAGESIZE);
	void *pages = aligned_alloc(page, roundup(size, page));
	int error;

	if (!pages)
		return -ENOMEM;
	memset(pages, 0, size);
	*mr = ibv_reg_mr(pd, pages, size, access);
	if (*mr)
		return 0;
	error = verbs_errno();
	free(pages);
	return error;
}

void pages_free(struct ibv_mr *mr)
{
	void *pages = mr->addr;

	ibv_dereg_mr(mr);
	free(pages);
}

int scratch_pd_open_sized(struct scratch_pd *pd, struct ibv_context *context, size_t size)
{
	int error;

	if (pd->scratch)
		return 0;
	if (!pd->pd)
		pd->pd = ibv_alloc_pd(context);
	if (!pd->pd)
		return verbs_errno();
	error = pages_register(pd->pd, size, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE,
			       &pd->scratch);
	return error == -EPERM ? -ENOMEM : error; /* EPERM means a memlock limit of 0 */
}

int scratch_pd_open(struct scratch_pd *pd, struct ibv_context *context)
{
	return scratch_pd_open_sized(pd, context, SCRATCH_SIZE);
}

int scratch_pd_close(struct scratch_pd *pd)
{
	if (pd->scratch)
		pages_free(pd->scratch);
	pd->scratch = NULL;
	if (pd->pd && !pd->borrowed && ibv_dealloc_pd(pd->pd) == EBUSY)
		return -EBUSY;
	pd->pd = NULL;
	return 0;
}

/*
 * Every provider takes ibv_post_send() on an extended QP too. But mlx5 sizes the send queue's
 * entries for the operations named here, so those must include the library's own WRITEs.
 */
struct ibv_qp *qp_create(struct ibv_pd *pd, struct ibv_qp_init_attr *attr, uint64_t send_ops)
{
	struct ibv_qp_init_attr_ex extended = {
		.qp_context = attr->qp_context,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.srq = attr->srq,
		.cap = attr->cap,
		.qp_type = attr->qp_type,
		.sq_sig_all = attr->sq_sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = send_ops | IBV_QP_EX_WITH_RDMA_WRITE,
	};

	if (send_ops) {
		struct ibv_qp *qp = ibv_create_qp_ex(pd->context, &extended);

		if (qp || (errno != EOPNOTSUPP && errno != EINVAL))
			return qp;
	}
	return ibv_create_qp(pd, attr);
}

/* ECE is an optimisation: an adapter that lacks it, or refuses the peer's, works without. */
static void adopt_ece(struct ibv_qp *qp, const struct qp_info *remote)
{
	struct ibv_ece own = { 0 };
	struct ibv_ece theirs = { .vendor_id = remote->ece_vendor, .options = remote->ece_options };

	if (theirs.vendor_id && !ibv_query_ece(qp, &own) && own.vendor_id == theirs.vendor_id)
		ibv_set_ece(qp, &theirs);
}

int qp_initialise(struct ibv_qp *qp, const struct scratch_pd *pd, uint8_t port, bool atomics,
		  const struct qp_info *offered, struct qp_info *info)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = port,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
				   (atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0),
	};
	struct ibv_ece ece = { 0 };
	int error;

	adopt_ece(qp, offered);
	error = ibv_modify_qp(qp, &attr,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	if (error)
		return -error;
	if (ibv_query_ece(qp, &ece))
		ece = (struct ibv_ece){ 0 };
	*info = (struct qp_info){
		.qpn = qp->qp_num,
		.reads = 1,
		.srq = qp->srq,
		.scratch = (uintptr_t)pd->scratch->addr,
		.scratch_rkey = pd->scratch->rkey,
		.ece_vendor = ece.vendor_id,
		.ece_options = ece.options,
	};
	return 0;
}

static struct ibv_ah_attr ah_attr_to_verbs(const struct ah_attr *ah_attr)
{
	struct ibv_ah_attr ah = {
		.grh.flow_label = ah_attr->flow_label,
		.grh.sgid_index = ah_attr->sgid_index,
		.grh.hop_limit = ah_attr->hop_limit,
		.grh.traffic_class = ah_attr->traffic_class,
		.dlid = ah_attr->dlid,
		.sl = ah_attr->sl,
		.src_path_bits = ah_attr->src_path_bits,
		.static_rate = ah_attr->static_rate,
		.is_global = ah_attr->is_global,
		.port_num = ah_attr->port,
	};

	memcpy(ah.grh.dgid.raw, ah_attr->dgid.bytes, sizeof(ah.grh.dgid.raw));
	return ah;
}

int qp_activate(struct ibv_qp *qp, const struct qp_info *local, const struct qp_setup *setup)
{
	uint8_t reads = MIN(local->reads, setup->remote.reads);
	struct ibv_qp_attr rtr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = IBV_MTU_256 + __builtin_ctz(setup->mtu / MTU_MIN),
		.rq_psn = setup->rq_psn,
		.dest_qp_num = setup->remote.qpn,
		.ah_attr = ah_attr_to_verbs(&setup->ah_attr),
		.pkey_index = setup->ah_attr.pkey_index,
		.max_dest_rd_atomic = local->reads, /* a plain peer may issue more than it serves */
		.min_rnr_timer = setup->rnr_timer,
	};
	struct ibv_qp_attr rts = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = setup->sq_psn,
		.max_rd_atomic = reads,
		.timeout = setup->ack_timeout,
		.retry_cnt = setup->retry_count,
		.rnr_retry = setup->rnr_retry,
	};
	int error;

	adopt_ece(qp, &setup->remote);
	error = ibv_modify_qp(qp, &rtr,
			      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				      IBV_QP_RQ_PSN | IBV_QP_PKEY_INDEX |
				      IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	if (error)
		return -error;
	return -ibv_modify_qp(qp, &rts,
			      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				      IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

int qp_post_probe(struct ibv_qp *qp, const struct scratch_pd *pd, const struct qp_info *remote,
		  uint32_t size, uint64_t wr_id)
{
	struct ibv_sge sge = { (uintptr_t)pd->scratch->addr, size, pd->scratch->lkey };
	struct ibv_send_wr wr = {
		.wr_id = wr_id,
		.sg_list = &sge,
		.num_sge = size ? 1 : 0, /* mlx5 reads an SGE of length zero as 2 GiB */
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { remote->scratch, remote->scratch_rkey },
	};
	struct ibv_send_wr *bad;

	return -abs(ibv_post_send(qp, &wr, &bad));
}

int qp_post_recv_marker(struct ibv_qp *qp, uint64_t wr_id)
{
	struct ibv_recv_wr marker = { .wr_id = wr_id }, *bad;
	int error = -abs(ibv_post_recv(qp, &marker, &bad));

	if (!error) /* rxe flushes a receive posted in ERR only on the next move to ERR */
		qp_move_to_error(qp);
	return error;
}

int qp_move_to_error(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	return -ibv_modify_qp(qp, &attr, IBV_QP_STATE);
}

int channel_open(struct ibv_context *context, struct ibv_comp_channel **channel)
{
	*channel = ibv_create_comp_channel(context);
	return *channel ? system_nonblocking((*channel)->fd) : verbs_errno();
}

struct ibv_cq *channel_create_cq(struct ibv_comp_channel *channel, int size, int vector)
{
	return ibv_create_cq(channel->context, size, NULL, channel,
			     vector % MAX(channel->context->num_comp_vectors, 1));
}

/*
 * After a forced removal, destroying a CQ fails with EIO, although the kernel has freed it.
 * libibverbs then still counts the CQ, and would refuse to close the channel's fd.
 */
void channel_close(struct ibv_comp_channel *channel)
{
	if (!channel)
		return;
	channel->refcnt = 0;
	ibv_destroy_comp_channel(channel);
}

bool channel_rearm(struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq;
	void *context;
	bool any = false;

	/* Each of its CQs has one event at most, so the read that would find none is saved. */
	for (int left = channel->refcnt; left && !ibv_get_cq_event(channel, &cq, &context);
	     left--) {
		ibv_req_notify_cq(cq, 0);
		ibv_ack_cq_events(cq, 1);
		any = true;
	}
	return any;
}

struct fault fault_from_completion(enum reason reason, const struct ibv_wc *wc)
{
	return (struct fault){ .reason = reason,
			       .status = wc->status,
			       .vendor_err = wc->vendor_err };
}
