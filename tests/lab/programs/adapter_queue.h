/*
 * The send queue of the adapter that adapter.c imitates. It keeps a copy of each send, and has
 * Soft-RoCE signal all of them, so it knows which unsignalled ones have finished.
 *
 * With another vendor id the library no longer avoids Soft-RoCE's faults, so this queue hides them:
 * - A READ or an atomic is passed on only when a poll has shown that all before it have finished.
 * - A refused READ is reported as a timeout, because Soft-RoCE refuses good ones at a link-down.
 * - On Linux 6.1, a poll times out a send that has outlived its retries, because a QP there can
 *   hang at a link-down. A long wait for a receive ends in the same way.
 *
 * The caller holds adapter.c's lock.
 */
#pragma once

#include "lib/base/list.h"
#include "lib/base/system.h"
#include "tests/adapters/profiles.h"

#define EXPORTED __attribute__((visibility("default")))

struct shadow_qp {
	struct list node;
	struct ibv_qp *verbs;
	struct shadow_send *sends;
	/* Counts of sends: reported to the application <= finished <= passed on <= posted. */
	uint64_t reported, finished, passed_on, posted;
	uint32_t depth, first_rq_psn;
	usec_t retry_duration; /* 0 if they never end */
	usec_t oldest_since;   /* when the oldest unfinished send became that */
	bool failed, moved_to_error;
	bool owes_timeout; /* the first send that fails is reported as RETRY_EXC */
	bool stuck;	   /* nothing more is passed on: see loses_flushes */
	enum {
		EVENT_NONE,
		EVENT_RAISED,
		EVENT_TAKEN
	} event;
};

struct shadow_counts {
	unsigned long finished_flushed;
	/* Posts that the library makes only when it does not take the device for Soft-RoCE. */
	unsigned long atomics_behind, fetches_behind_fence;
};

extern const struct adapter *adapter;
extern struct ibv_context_ops soft_roce;
extern struct list shadow_qps;
extern struct shadow_counts counts;
extern bool kernel_hangs_qps;

/* These two end the process on failure. */
void require(bool condition, const char *message);
void *allocate(size_t size);

void shadow_add(struct ibv_qp *verbs, uint32_t depth);
void shadow_remove(struct shadow_qp *qp);
struct shadow_qp *shadow_of(const struct ibv_qp *verbs);
void shadow_move_to_error(struct shadow_qp *qp);
int shadow_post(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int shadow_poll(struct ibv_cq *cq, int count, struct ibv_wc *wc);

/* In adapter.c. */
void raise_timeout_event(struct shadow_qp *qp);
void fail_real_qp(struct ibv_qp *qp);
