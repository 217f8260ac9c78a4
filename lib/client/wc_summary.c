/* The wr_ids of the library's own work requests, and adding a completion to a summary. */
#include "lib/client/wc_summary.h"

#include "lib/verbs/qp.h"

/* The wr_ids come from these addresses, so that no pointer of the application's can equal one. */
static const char own_ids[OWN_COUNT];

uint64_t own_wr_id(enum own_request request)
{
	/* The high bits keep them apart from counters, in a program loaded at a low address. */
	return (uintptr_t)&own_ids[request] ^ 0xd3ac000000000000ULL;
}

static uint64_t own_index(uint64_t wr_id)
{
	return wr_id - own_wr_id(0);
}

bool wr_id_is_own(uint64_t wr_id)
{
	return own_index(wr_id) < OWN_COUNT;
}

void wc_summary_add(struct wc_summary *wc_summary, const struct ibv_wc *wc)
{
	if (wr_id_is_own(wc->wr_id)) {
		wc_summary->returned[own_index(wc->wr_id)] = true;
		wc_summary->succeeded[own_index(wc->wr_id)] = wc->status == IBV_WC_SUCCESS;
	} else if (wc->status == IBV_WC_WR_FLUSH_ERR) {
		wc_summary->flushes++;
	}
	if (wc->status != IBV_WC_SUCCESS && wc->status != IBV_WC_WR_FLUSH_ERR &&
	    !wc_summary->error.reason)
		wc_summary->error = fault_from_completion(REASON_COMPLETION, wc);
}
