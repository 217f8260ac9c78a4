/*
 * Decides which sends of a failed QP ran at the peer. This is a pure function of the sends and the
 * peer's rx_state: it does no I/O and takes no lock.
 *
 * RC executes requests in order, so there is one point before which all of them ran. The peer's
 * count of receives narrows that point down to the gap between two messages. Its rq_psn, if it can
 * be trusted, gives the exact packet. A WRITE or an atomic that remains in the gap is in doubt.
 */
#pragma once

#include "lib/client/managed/request.h"
#include "lib/protocol/types.h"

/* The sends that were posted to the failed QP and did not complete: `first` up to `end`. */
struct open_sends {
	struct send_request *ring;
	uint32_t mask, first, end;
	uint64_t messages_known; /* the peer is known to have received this many */
	uint32_t psn_done, psn_next;
	unsigned int mtu_shift;
};

/* RDMAC_OPT_REPEAT_WRITES and RDMAC_OPT_LOSE_RESULTS. */
struct replay_policy {
	bool repeated_writes, lost_results;
};

/*
 * Sets `decided` on the sends that ran and need no repeat, and `may_have_run` on those in doubt.
 * `peer` is NULL if its rx_state for that QP is not available. Returns why the remaining sends must
 * not be posted again, or REASON_NONE.
 */
enum reason reconcile(const struct open_sends *work, const struct rx_state *peer,
		      struct replay_policy policy);
