/* What a QP's completions have said: which of the library's own requests came back, and errors. */
#pragma once

#include <infiniband/verbs.h>

#include "lib/protocol/fault.h"

enum own_request {
	OWN_PROBE_SMALL,
	OWN_PROBE_LARGE,
	OWN_CLOSE_MARKER, /* completes after every send before it: a graceful close */
	OWN_SEND_MARKER,  /* flushed after everything before it */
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
