/*
 * ibv_wr_*(), on top of ibv_post_send(). The calls from wr_start() on build a chain of requests,
 * which wr_complete() posts. As with a provider, a call that fails is reported by wr_complete(),
 * and none of the batch is posted.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "lib/adopt/extended.h"
#include "lib/adopt/objects.h"
#include "lib/base/util.h"

#define PLAIN_OPERATIONS                                                                           \
	(IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_SEND |    \
	 IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ |                                 \
	 IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD |                 \
	 IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_SEND_WITH_INV)

struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sge[]; /* inline data follows the first */
};

struct extended_qp {
	pthread_spinlock_t lock; /* held from wr_start() to wr_complete() or wr_abort() */
	int error;
	/*
	 * The requests are `stride` bytes apart. The first is never posted: its `next` starts the
	 * chain, and it is `current` while the batch is empty.
	 */
	struct request *first, *current, *last;
	size_t stride;
	uint32_t max_sge, max_inline;
	const void *key;
	struct ibv_send_wr *bad;
	struct ibv_qp_ex *qp, provider; /* the second has the functions that were replaced */
};

/* The QP's own address is the key of the layer's object for it. */
static const void *key_of(const struct ibv_qp_ex *qp)
{
	return &qp->wr_id;
}

static struct extended_qp *extended_of(const struct ibv_qp_ex *qp)
{
	return object_find(key_of(qp));
}

static struct request *request_after(struct request *request, size_t bytes)
{
	return (void *)((char *)request + bytes);
}

static void wr_start(struct ibv_qp_ex *qp)
{
	struct extended_qp *extended = extended_of(qp);

	pthread_spin_lock(&extended->lock);
	extended->error = 0;
	extended->current = extended->first;
}

static int wr_complete(struct ibv_qp_ex *qp)
{
	struct extended_qp *extended = extended_of(qp);
	int error = extended->error;

	if (!error && extended->current != extended->first) {
		extended->current->wr.next = NULL;
		error = ibv_post_send(&qp->qp_base, extended->first->wr.next, &extended->bad);
	}
	pthread_spin_unlock(&extended->lock);
	return error;
}

static void wr_abort(struct ibv_qp_ex *qp)
{
	pthread_spin_unlock(&extended_of(qp)->lock);
}

static void fail(struct extended_qp *extended, int error)
{
	if (!extended->error)
		extended->error = error;
}

/* A batch that is too long overwrites its last request, and will not be posted. */
static inline struct ibv_send_wr *begin(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode,
					__be32 imm_data)
{
	struct extended_qp *extended = extended_of(qp);
	struct request *request = extended->current;

	if (request == extended->last) {
		fail(extended, ENOMEM);
	} else {
		request = request_after(request, extended->stride);
		extended->current->wr.next = &request->wr;
		extended->current = request;
	}
	request->wr.wr_id = qp->wr_id;
	request->wr.sg_list = request->sge;
	request->wr.num_sge = 0;
	request->wr.opcode = opcode;
	/* Here it is the call that sets the data which decides whether it is inline. */
	request->wr.send_flags = qp->wr_flags & ~IBV_SEND_INLINE;
	request->wr.imm_data = imm_data;
	return &request->wr;
}

static void wr_send(struct ibv_qp_ex *qp)
{
	begin(qp, IBV_WR_SEND, 0);
}

static void wr_send_imm(struct ibv_qp_ex *qp, __be32 imm_data)
{
	begin(qp, IBV_WR_SEND_WITH_IMM, imm_data);
}

static void wr_send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	begin(qp, IBV_WR_SEND_WITH_INV, 0)->invalidate_rkey = rkey;
}

static void wr_local_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	begin(qp, IBV_WR_LOCAL_INV, 0)->invalidate_rkey = rkey;
}

static void wr_bind_mw(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *bind_info)
{
	struct ibv_send_wr *wr = begin(qp, IBV_WR_BIND_MW, 0);

	wr->bind_mw.mw = mw;
	wr->bind_mw.rkey = rkey;
	wr->bind_mw.bind_info = *bind_info;
}

static void set_remote(struct ibv_send_wr *wr, uint32_t rkey, uint64_t remote_addr)
{
	wr->wr.rdma.remote_addr = remote_addr;
	wr->wr.rdma.rkey = rkey;
}

static void wr_rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr)
{
	set_remote(begin(qp, IBV_WR_RDMA_READ, 0), rkey, remote_addr);
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr)
{
	set_remote(begin(qp, IBV_WR_RDMA_WRITE, 0), rkey, remote_addr);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
			      __be32 imm_data)
{
	set_remote(begin(qp, IBV_WR_RDMA_WRITE_WITH_IMM, imm_data), rkey, remote_addr);
}

static void set_atomic(struct ibv_send_wr *wr, uint32_t rkey, uint64_t remote_addr,
		       uint64_t compare_add, uint64_t swap)
{
	wr->wr.atomic.remote_addr = remote_addr;
	wr->wr.atomic.compare_add = compare_add;
	wr->wr.atomic.swap = swap;
	wr->wr.atomic.rkey = rkey;
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
			      uint64_t compare, uint64_t swap)
{
	set_atomic(begin(qp, IBV_WR_ATOMIC_CMP_AND_SWP, 0), rkey, remote_addr, compare, swap);
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
				uint64_t add)
{
	set_atomic(begin(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, 0), rkey, remote_addr, add, 0);
}

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t remote_qpn,
			   uint32_t remote_qkey)
{
	struct ibv_send_wr *wr = &extended_of(qp)->current->wr;

	wr->wr.ud.ah = ah;
	wr->wr.ud.remote_qpn = remote_qpn;
	wr->wr.ud.remote_qkey = remote_qkey;
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr, uint32_t length)
{
	struct request *request = extended_of(qp)->current;

	request->sge[0] = (struct ibv_sge){ .addr = addr, .length = length, .lkey = lkey };
	request->wr.num_sge = length != 0;
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t num_sge, const struct ibv_sge *sg_list)
{
	struct extended_qp *extended = extended_of(qp);

	if (num_sge > extended->max_sge) {
		fail(extended, ENOMEM);
		return;
	}
	for (size_t i = 0; i < num_sge; i++)
		extended->current->sge[i] = sg_list[i];
	extended->current->wr.num_sge = (int)num_sge;
}

static void wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t num_buf,
				    const struct ibv_data_buf *buf_list)
{
	struct extended_qp *extended = extended_of(qp);
	struct request *request = extended->current;
	char *data = (char *)&request->sge[1];
	size_t length = 0;

	for (size_t i = 0; i < num_buf; i++) {
		if (buf_list[i].length > extended->max_inline - length) {
			fail(extended, ENOMEM);
			return;
		}
		if (buf_list[i].length)
			memcpy(data + length, buf_list[i].addr, buf_list[i].length);
		length += buf_list[i].length;
	}
	request->sge[0] = (struct ibv_sge){ .addr = (uintptr_t)data, .length = (uint32_t)length };
	request->wr.num_sge = length != 0;
	request->wr.send_flags |= IBV_SEND_INLINE;
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *addr, size_t length)
{
	wr_set_inline_data_list(qp, 1, &(struct ibv_data_buf){ .addr = addr, .length = length });
}

bool extended_qp_is_batch(const struct extended_qp *extended, struct ibv_send_wr *const *bad_wr)
{
	return extended && bad_wr == &extended->bad;
}

static void begin_at_provider(const struct ibv_qp_ex *provider, struct ibv_qp_ex *qp,
			      const struct ibv_send_wr *wr)
{
	qp->wr_id = wr->wr_id;
	qp->wr_flags = wr->send_flags;
	switch (wr->opcode) {
	case IBV_WR_SEND_WITH_IMM:
		provider->wr_send_imm(qp, wr->imm_data);
		break;
	case IBV_WR_SEND_WITH_INV:
		provider->wr_send_inv(qp, wr->invalidate_rkey);
		break;
	case IBV_WR_LOCAL_INV:
		provider->wr_local_inv(qp, wr->invalidate_rkey);
		break;
	case IBV_WR_BIND_MW:
		provider->wr_bind_mw(qp, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
		break;
	case IBV_WR_RDMA_READ:
		provider->wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_RDMA_WRITE:
		provider->wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		provider->wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr,
					    wr->imm_data);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		provider->wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					    wr->wr.atomic.compare_add, wr->wr.atomic.swap);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		provider->wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					      wr->wr.atomic.compare_add);
		break;
	default:
		provider->wr_send(qp);
	}
}

static void set_data_at_provider(const struct ibv_qp_ex *provider, struct ibv_qp_ex *qp,
				 const struct ibv_send_wr *wr)
{
	if (wr->opcode == IBV_WR_LOCAL_INV || wr->opcode == IBV_WR_BIND_MW)
		return;
	if (wr->send_flags & IBV_SEND_INLINE)
		provider->wr_set_inline_data(qp, (void *)(uintptr_t)wr->sg_list->addr,
					     wr->sg_list->length);
	else if (wr->num_sge == 1)
		provider->wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
	else
		provider->wr_set_sge_list(qp, wr->num_sge, wr->sg_list);
}

int extended_qp_post_to_provider(const struct extended_qp *extended, const struct ibv_send_wr *wr)
{
	const struct ibv_qp_ex *provider = &extended->provider;
	struct ibv_qp_ex *qp = extended->qp;
	unsigned int flags = qp->wr_flags;

	provider->wr_start(qp);
	for (; wr; wr = wr->next) {
		begin_at_provider(provider, qp, wr);
		set_data_at_provider(provider, qp, wr);
	}
	qp->wr_flags = flags; /* a program may set them once for all its requests */
	return provider->wr_complete(qp);
}

bool extended_qp_is_supported(const struct ibv_qp_init_attr_ex *attr)
{
	if (attr->qp_type != IBV_QPT_RC && attr->qp_type != IBV_QPT_UC &&
	    attr->qp_type != IBV_QPT_UD)
		return false;
	return !(attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) ||
	       !(attr->send_ops_flags & ~(uint64_t)PLAIN_OPERATIONS);
}

static void replace_functions(struct ibv_qp_ex *qp)
{
	REPLACE_IF_SET(qp, wr_start);
	REPLACE_IF_SET(qp, wr_complete);
	REPLACE_IF_SET(qp, wr_abort);
	REPLACE_IF_SET(qp, wr_send);
	REPLACE_IF_SET(qp, wr_send_imm);
	REPLACE_IF_SET(qp, wr_send_inv);
	REPLACE_IF_SET(qp, wr_local_inv);
	REPLACE_IF_SET(qp, wr_bind_mw);
	REPLACE_IF_SET(qp, wr_rdma_read);
	REPLACE_IF_SET(qp, wr_rdma_write);
	REPLACE_IF_SET(qp, wr_rdma_write_imm);
	REPLACE_IF_SET(qp, wr_atomic_cmp_swp);
	REPLACE_IF_SET(qp, wr_atomic_fetch_add);
	REPLACE_IF_SET(qp, wr_set_ud_addr);
	REPLACE_IF_SET(qp, wr_set_sge);
	REPLACE_IF_SET(qp, wr_set_sge_list);
	REPLACE_IF_SET(qp, wr_set_inline_data);
	REPLACE_IF_SET(qp, wr_set_inline_data_list);
}

struct extended_qp *extended_qp_attach(struct ibv_qp_ex *qp, const struct ibv_qp_cap *cap)
{
	size_t inline_sges = 1 + howmany((size_t)cap->max_inline_data, sizeof(struct ibv_sge));
	size_t stride = sizeof(struct request) +
			MAX(inline_sges, cap->max_send_sge) * sizeof(struct ibv_sge);
	/* Not cleared, so that only the pages that the longest batch reaches are touched. */
	struct request *first = reallocarray(NULL, (size_t)cap->max_send_wr + 1, stride);
	struct extended_qp *extended = malloc(sizeof(*extended));

	if (!first || !extended || object_add_inherited(key_of(qp), extended)) {
		free(first);
		free(extended);
		return NULL;
	}
	*extended = (struct extended_qp){
		.first = first,
		.current = first,
		.last = request_after(first, cap->max_send_wr * stride),
		.stride = stride,
		.max_sge = cap->max_send_sge,
		.max_inline = cap->max_inline_data,
		.key = key_of(qp),
		.qp = qp,
		.provider = *qp,
	};
	pthread_spin_init(&extended->lock, PTHREAD_PROCESS_PRIVATE);
	replace_functions(qp);
	return extended;
}

void extended_qp_free(struct extended_qp *extended)
{
	if (!extended)
		return;
	object_remove_if(extended->key, extended);
	pthread_spin_destroy(&extended->lock);
	free(extended->first);
	free(extended);
}
