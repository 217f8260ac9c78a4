/*
 * The verbs that bench-adopted and the layer call to connect a QP, for one RoCE device with one PD,
 * one CQ, one SRQ and one QP. This library is linked before libibverbs, so these take the place of
 * its own.
 */
#include "lib/base/util.h"

#include "tests/bench/instructions/null_provider.h"

#define QP_NUMBER 17
#define CQ_SIZE_MAX 4096

static struct ibv_device device = { .transport_type = IBV_TRANSPORT_IB, .name = "null0" };
static struct verbs_context context;
static struct ibv_pd the_pd = { .context = &context.context };
static struct ibv_cq_ex the_cq = { .context = &context.context };
static struct ibv_qp_ex the_qp;

struct ibv_device **ibv_get_device_list(int *count)
{
	static struct ibv_device *list[] = { &device, NULL };

	if (count)
		*count = 1;
	return list;
}

void ibv_free_device_list(struct ibv_device **list UNUSED)
{
}

int ibv_get_device_index(struct ibv_device *listed UNUSED)
{
	return 0;
}

int ibv_query_device(struct ibv_context *verbs UNUSED, struct ibv_device_attr *attr)
{
	*attr = (struct ibv_device_attr){ .max_cqe = CQ_SIZE_MAX,
					  .atomic_cap = IBV_ATOMIC_HCA,
					  .phys_port_cnt = 1 };
	return 0;
}

static int query_port(struct ibv_context *verbs UNUSED, uint8_t port UNUSED,
		      struct ibv_port_attr *attr, size_t size UNUSED)
{
	*attr = (struct ibv_port_attr){ .state = IBV_PORT_ACTIVE,
					.link_layer = IBV_LINK_LAYER_ETHERNET };
	return 0;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
int _ibv_query_gid_ex(struct ibv_context *verbs UNUSED, uint32_t port UNUSED, uint32_t index UNUSED,
		      struct ibv_gid_entry *entry, uint32_t flags UNUSED, size_t size UNUSED)
{
	*entry = (struct ibv_gid_entry){ .gid_type = IBV_GID_TYPE_ROCE_V2 };
	return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *verbs UNUSED)
{
	return &the_pd;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *verbs UNUSED, int size UNUSED,
			     void *cq_context UNUSED, struct ibv_comp_channel *channel UNUSED,
			     int vector UNUSED)
{
	the_cq.cqe = CQ_SIZE_MAX;
	return ibv_cq_ex_to_cq(&the_cq);
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *verbs UNUSED,
				      struct ibv_cq_init_attr_ex *attr UNUSED)
{
	the_cq.cqe = CQ_SIZE_MAX;
	null_extend_cq(&the_cq);
	return &the_cq;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr UNUSED)
{
	static struct ibv_srq srq;

	srq = (struct ibv_srq){ .context = &context.context, .pd = pd };
	return &srq;
}

static struct ibv_qp *make_qp(struct ibv_srq *srq)
{
	null_qp_number = QP_NUMBER;
	the_qp.qp_base = (struct ibv_qp){ .context = &context.context,
					  .pd = &the_pd,
					  .send_cq = ibv_cq_ex_to_cq(&the_cq),
					  .recv_cq = ibv_cq_ex_to_cq(&the_cq),
					  .srq = srq,
					  .qp_num = QP_NUMBER,
					  .qp_type = IBV_QPT_RC };
	return &the_qp.qp_base;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd UNUSED, struct ibv_qp_init_attr *attr)
{
	return make_qp(attr->srq);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *verbs UNUSED,
				   struct ibv_qp_init_attr_ex *attr)
{
	null_extend_qp(&the_qp);
	return make_qp(attr->srq);
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp UNUSED)
{
	return &the_qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask UNUSED)
{
	qp->state = attr->qp_state;
	return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask UNUSED,
		 struct ibv_qp_init_attr *init UNUSED)
{
	*attr = (struct ibv_qp_attr){ .qp_state = qp->state };
	return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *listed)
{
	context = (struct verbs_context){
		.query_port = query_port,
		.create_cq_ex = create_cq_ex,
		.create_qp_ex = create_qp_ex,
		.sz = sizeof(context),
		.context = { .device = listed,
			     .ops = { .post_send = null_post_send,
				      .post_recv = null_post_recv,
				      .post_srq_recv = null_post_srq_recv,
				      .poll_cq = null_poll_cq },
			     .async_fd = -1,
			     .abi_compat = __VERBS_ABI_IS_EXTENDED },
	};
	return &context.context;
}
