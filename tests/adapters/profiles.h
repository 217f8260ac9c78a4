/*
 * How adapters differ from Soft-RoCE, by the source of their Linux drivers and rdma-core providers.
 * The simulation's verbs (tests/sim/rc.c and verbs.c) and the lab's preloaded layer
 * (tests/lab/programs/adapter.c) both imitate this table. No adapter has confirmed it.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

struct adapter {
	const char *name;
	uint32_t vendor_id;
	/*
	 * An error goes to the oldest send that has had no completion, even a finished one, and the
	 * rest are flushed: bnxt_re_poll_err_scqe(), irdma_uk_cq_poll_cmpl().
	 */
	bool blames_oldest;
	/* Running out of retries raises an event: bnxt_re_handle_qp_async_event(), irdma's AEQ. */
	bool timeout_raises;
	enum ibv_event_type timeout_event;
	/* A query returns the rq_psn that was set, not the present one: irdma_query_qp(). */
	bool initial_rq_psn;
	/*
	 * A post to an empty queue in ERR is flushed only if the process has itself moved the QP to
	 * ERR. Otherwise that queue never flushes again: irdma_upost_send(), irdma_upost_recv().
	 */
	bool loses_flushes;
	/* The SRQ's receive that a failing QP was filling gets no completion:
	 * bnxt_re_poll_err_rcqe(). */
	bool drops_shared_receive;
	/* A message up to this size is copied to its receive with no key check: copy_to_scat(). */
	uint32_t scatter_max;
	/* Others refuse IBV_ACCESS_ON_DEMAND: ib_check_mr_access(). */
	bool on_demand;
	/*
	 * Removal does not wait for processes. They get DEVICE_FATAL, no flushes, and EIO from
	 * every verb, those that destroy included: verbs_is_destroy_err().
	 */
	bool forced_removal;
	/* The least ACK timeout in effect. This is from public reports for mlx5, not from source.
	 */
	uint8_t ack_timeout_min;
};

enum {
	ADAPTER_MLX5,
	ADAPTER_BNXT_RE,
	ADAPTER_IRDMA,
	ADAPTER_COUNT,
};

extern const struct adapter adapters[ADAPTER_COUNT];
