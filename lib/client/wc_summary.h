/*
 * A summary of one QP's completions: which of the library's own work requests have completed, the
 * first real error, and the number of flushes.
 */
#pragma once

#include <infiniband/verbs.h>

#include "lib/protocol/fault.h"

enum own_request {
	OWN_PROBE_SMALL,
	OWN_PROBE_LARGE,
	OWN_CLOSE_MARKER, /* a graceful close: it completes after every earlier send */
	OWN_SEND_MARKER,  /* a drain: each is the last flush from its queue */
	OWN_RECV_MARKER,
	OWN_COUNT,
};

struct wc_summary {
	bool returned[OWN_COUNT], succeeded[OWN_COUNT];
	struct fault error; /* the first that was not a flush */
	uint32_t flushes;   /* of the application's requests */
};

uint64_t own_wr_id(enum own_request request);
bool wr_id_is_own(uint64_t wr_id);
void wc_summary_add(struct wc_summary *wc_summary, const struct ibv_wc *wc);
