/* Finds the bounds of what ran, first by messages and then by PSN, and marks the sends. */
#include "lib/client/managed/reconcile.h"

#include <rdmaclient.h>

#include "lib/base/util.h"

/* Counted from `first`: all before `ran` ran whole, and none from `not_run` on did. */
struct bounds {
	uint32_t ran, not_run;
	bool cut_short; /* the one at `not_run` may have run in part */
};

static struct send_request *nth(const struct open_sends *work, uint32_t n)
{
	return &work->ring[(work->first + n) & work->mask];
}

static uint32_t count(const struct open_sends *work)
{
	return work->end - work->first;
}

static bool count_is_possible(const struct open_sends *work, const struct rx_state *peer)
{
	uint64_t sent = count(work) ? nth(work, count(work) - 1)->messages : 0;

	return peer->receives >= work->messages_known &&
	       peer->receives <= MAX(sent, work->messages_known);
}

/* The QP failed between the last message that was received and the next one. */
static struct bounds bound_by_messages(const struct open_sends *work, const struct rx_state *peer)
{
	struct bounds bounds = { 0, count(work), true };

	for (uint32_t n = 0; n < bounds.not_run; n++) {
		const struct send_request *request = nth(work, n);

		if (request->decided || !request_is(request, OPS_MESSAGE))
			continue;
		if (request->messages <= peer->receives)
			bounds.ran = n + 1;
		else if (peer->drained)
			bounds.not_run = n;
	}
	return bounds;
}

/* A PSN outside the span, or one that the messages contradict, is stale and narrows nothing. */
static struct bounds narrow_by_psn(const struct open_sends *work, uint32_t rq_psn,
				   struct bounds bounds)
{
	uint32_t arrived = (rq_psn - work->psn_done) & PSN_MASK, cut = 0;
	const struct send_request *request = NULL;

	if (arrived > work->psn_next - work->psn_done)
		return bounds;
	for (; cut < count(work); cut++) {
		request = nth(work, cut);
		if (!request->decided && request->psn_end - work->psn_done > arrived)
			break;
	}
	if (cut < bounds.ran || cut > bounds.not_run)
		return bounds;
	return (struct bounds){ cut, cut,
				cut < count(work) &&
					request->psn_end - work->psn_done - arrived <
						request_packets(request, work->mtu_shift) };
}

/* Returns whether an atomic's result was lost. */
static bool mark_executed(const struct open_sends *work, uint32_t ran)
{
	bool fenced = false, lost = false;

	while (ran--) {
		struct send_request *request = nth(work, ran);

		if (request->decided)
			continue;
		/*
		 * A READ is repeated for its data, unless a fenced request behind it ran. Then its
		 * data had arrived, and the peer may since have reused the source.
		 */
		request->decided = fenced || !request_is(request, OP(RDMA_READ));
		if (request_is(request, OPS_ATOMIC)) {
			request->status = RDMAC_WC_RESULT_LOST;
			lost = true;
		}
		fenced |= request->wr.send_flags & IBV_SEND_FENCE;
	}
	return lost;
}

static bool changes_memory(const struct send_request *request)
{
	return request_is(request, OPS_WRITE | OPS_ATOMIC) && request->length;
}

/* Returns whether one of them cannot be sent again. */
static bool mark_in_doubt(const struct open_sends *work, struct bounds bounds,
			  bool messages_counted, struct replay_policy policy)
{
	bool doubt = false;

	for (uint32_t n = bounds.ran; n < bounds.not_run; n++) {
		struct send_request *request = nth(work, n);
		bool message = request_is(request, OPS_MESSAGE);

		if (request->decided ||
		    !(changes_memory(request) || (message && !messages_counted)))
			continue;
		request->may_have_run = true;
		/* A WRITE whose immediate never reached the application counts as cut short. */
		doubt |= message ? !messages_counted
				 : !policy.repeated_writes || request_is(request, OPS_ATOMIC);
	}
	if (bounds.cut_short && bounds.not_run < count(work))
		nth(work, bounds.not_run)->may_have_run |=
			changes_memory(nth(work, bounds.not_run));
	return doubt;
}

enum reason reconcile(const struct open_sends *work, const struct rx_state *peer,
		      struct replay_policy policy)
{
	bool counted = peer && count_is_possible(work, peer);
	struct bounds bounds = { 0, count(work), false };
	bool lost, doubt;

	if (counted)
		bounds = bound_by_messages(work, peer);
	if (counted && peer->drained && peer->psn_trusted)
		bounds = narrow_by_psn(work, peer->rq_psn, bounds);
	lost = mark_executed(work, bounds.ran);
	doubt = mark_in_doubt(work, bounds, counted, policy);

	if (peer && !counted)
		return REASON_DATA_LOST;
	if (doubt)
		return REASON_IN_DOUBT;
	return lost && !policy.lost_results ? REASON_RESULT_LOST : REASON_NONE;
}
