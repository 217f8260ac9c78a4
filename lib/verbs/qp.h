/* Bringing an RC QP up and probing it: the same for a connection's QP and for a path's. */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>

#include "lib/protocol/types.h"

#define SCRATCH_SIZE ((size_t)PROBE_PACKETS * MTU_MAX)
#define SOFT_ROCE_VENDOR 0xffffff

/* A PD, with the buffer that probes are written from and to. */
struct scratch_pd {
	struct ibv_pd *pd;
	struct ibv_mr *scratch;
};

/* The negative errno of a verb that has just returned NULL. */
static inline int verbs_errno(void)
{
	int error = -errno;

	return error < 0 ? error : -EIO;
}

/* Makes whatever is missing. */
int scratch_pd_open(struct scratch_pd *pd, struct ibv_context *context);
int scratch_pd_open_sized(struct scratch_pd *pd, struct ibv_context *context, size_t size);
/* -EBUSY if something else still uses the PD. */
int scratch_pd_close(struct scratch_pd *pd);

/* Takes a new QP to INIT and describes it. `offered` holds the dialler's ECE, if there is any. */
int qp_initialise(struct ibv_qp *qp, const struct scratch_pd *pd, uint8_t port, bool atomics,
		  const struct qp_info *offered, struct qp_info *info);
/* INIT to RTS. */
int qp_activate(struct ibv_qp *qp, const struct qp_info *local, const struct qp_setup *setup);
/* A signalled WRITE to the other end's scratch buffer. */
int qp_post_probe(struct ibv_qp *qp, const struct scratch_pd *pd, const struct qp_info *remote,
		  uint32_t size, uint64_t wr_id);
void qp_move_to_error(struct ibv_qp *qp);

/* A non-blocking completion channel. Whatever it stores is to be destroyed, even on failure. */
int channel_open(struct ibv_context *context, struct ibv_comp_channel **channel);
/* Takes the waiting events and arms their CQs again. Returns whether there were any. */
bool channel_rearm(struct ibv_comp_channel *channel);

struct fault fault_from_completion(enum reason reason, const struct ibv_wc *wc);
