/*
 * Takes an RC QP from RESET to RTS, and probes it. The library uses this for the QPs of
 * connections, and the daemon for its probe QPs.
 *
 * A probe is an RDMA WRITE to a scratch buffer at the other end. It needs no receive and makes no
 * completion there, so the remote application never sees it.
 */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>

#include "lib/protocol/types.h"
#include "lib/verbs/vendor.h"

#define SCRATCH_SIZE ((size_t)PROBE_PACKETS * MTU_MAX)

/* A PD, with the buffer that probes are written from and to. */
struct scratch_pd {
	struct ibv_pd *pd;
	struct ibv_mr *scratch;
	bool borrowed; /* the PD is somebody else's to free */
};

/* The negative errno of a verb that has just returned NULL. */
static inline int verbs_errno(void)
{
	int error = -errno;

	return error < 0 ? error : -EIO;
}

/*
 * Allocates and registers zeroed memory, in whole pages: registration can hide a page from forked
 * children, so it must hold nothing else.
 */
int pages_register(struct ibv_pd *pd, size_t size, unsigned int access, struct ibv_mr **mr);
void pages_free(struct ibv_mr *mr);

/* Allocates the PD and registers the buffer, unless they exist already. */
int scratch_pd_open(struct scratch_pd *pd, struct ibv_context *context);
int scratch_pd_open_sized(struct scratch_pd *pd, struct ibv_context *context, size_t size);
/* Returns -EBUSY if something else still uses the PD. */
int scratch_pd_close(struct scratch_pd *pd);

/*
 * Like ibv_create_qp(). The QP also offers ibv_wr_*() for `send_ops`, which are IBV_QP_EX_WITH_*
 * flags, unless the device lacks one of them.
 */
struct ibv_qp *qp_create(struct ibv_pd *pd, struct ibv_qp_init_attr *attr, uint64_t send_ops);
/* Takes a new QP to INIT and describes it. `offered` holds the dialler's ECE, if there is any. */
int qp_initialise(struct ibv_qp *qp, const struct scratch_pd *pd, uint8_t port, bool atomics,
		  const struct qp_info *offered, struct qp_info *info);
/* Takes the QP from INIT through RTR to RTS. */
int qp_activate(struct ibv_qp *qp, const struct qp_info *local, const struct qp_setup *setup);
/* Posts a signalled WRITE of `size` bytes to the other end's scratch buffer. */
int qp_post_probe(struct ibv_qp *qp, const struct scratch_pd *pd, const struct qp_info *remote,
		  uint32_t size, uint64_t wr_id);
/* Posts an empty receive to a QP that is in ERR, and has it flushed. */
int qp_post_recv_marker(struct ibv_qp *qp, uint64_t wr_id);
/* This fails only when the device is gone. The QP has then stopped, and flushes nothing. */
int qp_move_to_error(struct ibv_qp *qp);

/* Creates a non-blocking completion channel. If it sets *channel, destroy that even on failure. */
int channel_open(struct ibv_context *context, struct ibv_comp_channel **channel);
/* Like ibv_create_cq(). The vector is taken modulo the device's count. */
struct ibv_cq *channel_create_cq(struct ibv_comp_channel *channel, int size, int vector);
/* Call it after ibv_destroy_cq() on each of its CQs, even if that failed. Accepts NULL. */
void channel_close(struct ibv_comp_channel *channel);
/* Takes the waiting events and arms their CQs again. Returns whether there were any. */
bool channel_rearm(struct ibv_comp_channel *channel);

struct fault fault_from_completion(enum reason reason, const struct ibv_wc *wc);
