/*
 * The interface between the two libraries of rdmactl run.
 *
 * librdmad-preload.so (this folder) is loaded into every process of a job, and needs only libc. It
 * defines the calls below. At the first ibv_open_device() it loads librdmad-adopt.so (lib/adopt),
 * which by then finds the libibverbs that the program has chosen. If that fails, or if the layer
 * declines, every call goes straight to the real one.
 */
#pragma once

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

/* verbs.h has macros of these names, which choose between the real functions. */
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

/* Each row has a call's result, name, parameters and arguments. */
/* clang-format off */
#define VERBS_CALLS(CALL) \
	CALL(struct ibv_context *, ibv_open_device, (struct ibv_device *device), (device)) \
	CALL(int, ibv_close_device, (struct ibv_context *context), (context)) \
	CALL(int, ibv_get_async_event, (struct ibv_context *context, struct ibv_async_event *event), \
	     (context, event)) \
	CALL(int, ibv_dealloc_pd, (struct ibv_pd *pd), (pd)) \
	CALL(struct ibv_mr *, ibv_reg_mr, (struct ibv_pd *pd, void *addr, size_t length, int access), \
	     (pd, addr, length, access)) \
	CALL(struct ibv_mr *, ibv_reg_mr_iova, \
	     (struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access), \
	     (pd, addr, length, iova, access)) \
	CALL(struct ibv_mr *, ibv_reg_mr_iova2, \
	     (struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned int access), \
	     (pd, addr, length, iova, access)) \
	CALL(struct ibv_mr *, ibv_reg_dmabuf_mr, \
	     (struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access), \
	     (pd, offset, length, iova, fd, access)) \
	CALL(int, ibv_rereg_mr, \
	     (struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length, int access), \
	     (mr, flags, pd, addr, length, access)) \
	CALL(int, ibv_dereg_mr, (struct ibv_mr *mr), (mr)) \
	CALL(struct ibv_cq *, ibv_create_cq, \
	     (struct ibv_context *context, int cqe, void *cq_context, \
	      struct ibv_comp_channel *channel, int comp_vector), \
	     (context, cqe, cq_context, channel, comp_vector)) \
	CALL(int, ibv_resize_cq, (struct ibv_cq *cq, int cqe), (cq, cqe)) \
	CALL(int, ibv_destroy_cq, (struct ibv_cq *cq), (cq)) \
	CALL(struct ibv_srq *, ibv_create_srq, (struct ibv_pd *pd, struct ibv_srq_init_attr *attr), \
	     (pd, attr)) \
	CALL(int, ibv_modify_srq, (struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask), \
	     (srq, attr, mask)) \
	CALL(int, ibv_destroy_srq, (struct ibv_srq *srq), (srq)) \
	CALL(struct ibv_qp *, ibv_create_qp, (struct ibv_pd *pd, struct ibv_qp_init_attr *attr), \
	     (pd, attr)) \
	CALL(int, ibv_modify_qp, (struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask), \
	     (qp, attr, mask)) \
	CALL(int, ibv_query_qp, \
	     (struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init), \
	     (qp, attr, mask, init)) \
	CALL(int, ibv_destroy_qp, (struct ibv_qp *qp), (qp))

#define CM_CALLS(CALL) \
	CALL(int, rdma_connect, (struct rdma_cm_id *id, struct rdma_conn_param *param), (id, param)) \
	CALL(int, rdma_accept, (struct rdma_cm_id *id, struct rdma_conn_param *param), (id, param)) \
	CALL(int, rdma_disconnect, (struct rdma_cm_id *id), (id)) \
	CALL(int, rdma_destroy_id, (struct rdma_cm_id *id), (id)) \
	CALL(int, rdma_get_cm_event, \
	     (struct rdma_event_channel *channel, struct rdma_cm_event **event), (channel, event)) \
	CALL(int, rdma_ack_cm_event, (struct rdma_cm_event *event), (event)) \
	CALL(int, rdma_migrate_id, (struct rdma_cm_id *id, struct rdma_event_channel *channel), \
	     (id, channel))

#define CM_VOID_CALLS(CALL) \
	CALL(void, rdma_destroy_ep, (struct rdma_cm_id *id), (id)) \
	CALL(void, rdma_destroy_event_channel, (struct rdma_event_channel *channel), (channel))

#define MLX5_CALLS(CALL) \
	CALL(int, mlx5dv_init_obj, (struct mlx5dv_obj *objects, uint64_t kinds), (objects, kinds))

#define ALL_CALLS(CALL) VERBS_CALLS(CALL) CM_CALLS(CALL) CM_VOID_CALLS(CALL) MLX5_CALLS(CALL)

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define CALL_MEMBER(result, name, parameters, arguments) result (*name) parameters;
/* clang-format on */

struct calls {
	ALL_CALLS(CALL_MEMBER)
};

struct preload {
	/*
	 * The real calls. Whatever libibverbs or a provider calls from inside one of VERBS_CALLS
	 * goes straight to the real call too. What librdmacm calls does come to the layer.
	 */
	struct calls real;
	/* Another function of the program's librdmacm. NULL if there is none. */
	void *(*find_cm_call)(const char *name);
};

/*
 * The layer's only export. It returns its own version of every call, or NULL to stay out of this
 * process. `preload` lasts as long as the process.
 */
const struct calls *rdmad_adopt_start(const struct preload *preload);

/* The settings that rdmactl run passes on. */
#define ENVIRONMENT_GIVE_UP "RDMAD_GIVE_UP_MS"
#define GIVE_UP_DEFAULT_MS 120000
