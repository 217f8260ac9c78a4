/* Runs the steps of probing. Each exchange of messages keeps the two sides in step. */
#include "lib/doctor/probe/sequence.h"

#include "lib/base/system.h"
#include "lib/doctor/probe/probe_context.h"

#define TRANSFER_TIME_MAX (1 * SECOND)
#define TRANSFERS_TIME_MAX (5 * SECOND)
/* Time for the server to gather and send its facts again, on a busy host. */
#define TIME_RESERVED (4 * SECOND)

static bool wait_for_probes(struct doctor_session *session, struct probe_context *context)
{
	while (probe_context_is_busy(context) && system_now() < session->deadline)
		probe_context_poll(context, -1, session->deadline);
	return !probe_context_is_busy(context) ||
	       doctor_session_fail(session, "the probes did not end in time");
}

static bool exchange_offers(struct doctor_session *session, struct probe_context *context)
{
	struct message message = { .type = MESSAGE_OFFERS, .count = context->pair_count };

	for (size_t i = 0; i < context->pair_count; i++)
		message.offers[i] = context->pairs[i].ours;
	if (!doctor_session_exchange(session, &message))
		return false;
	for (size_t i = 0; i < context->pair_count; i++)
		context->pairs[i].theirs = message.offers[i];
	return true;
}

static struct message results_of(const struct probe_context *context, enum test_qp_role role)
{
	struct message message = { .type = MESSAGE_RESULTS,
				   .count = context->pair_count,
				   .extended = true };

	for (size_t i = 0; i < context->pair_count; i++)
		for (int via = 0; via < VIA_COUNT; via++)
			message.results[i][via] = context->pairs[i].test_qps[role][via].result;
	return message;
}

static bool exchange_results(struct doctor_session *session, struct probe_context *context,
			     int side, struct pair_result *pairs)
{
	struct message sent = results_of(context, TEST_QP_OUT), theirs, arrivals;

	/* The other side may still be connecting through the CM, so keep handling events. */
	if (!doctor_session_send(session, &sent))
		return false;
	while (!probe_context_poll(context, session->fd, session->deadline) &&
	       system_now() < session->deadline)
		continue;
	if (!doctor_session_expect(session, MESSAGE_RESULTS, &theirs))
		return false;
	arrivals = results_of(context, TEST_QP_IN);
	if (!doctor_session_exchange(session, &arrivals))
		return false;
	for (size_t i = 0; i < context->pair_count; i++)
		for (int via = 0; via < VIA_COUNT; via++) {
			struct probe_result *out = &pairs[i].directions[side].probes[via];
			struct probe_result *in = &pairs[i].directions[!side].probes[via];

			*out = sent.results[i][via];
			out->arrived = arrivals.results[i][via].arrived;
			*in = theirs.results[i][via];
			in->arrived = context->pairs[i].test_qps[TEST_QP_IN][via].result.arrived;
		}
	return true;
}

/* Slot 2n is pair n from the client to the server, and slot 2n + 1 is the way back. */
static bool is_timed(const struct probe_context *context, const struct message *plan,
		     const struct pair_result *pairs, size_t slot)
{
	size_t i = slot / 2;

	return plan->plan[i].timed && address_pair_is_usable(&context->pairs[i]) &&
	       direction_passes(&pairs[i].directions[slot % 2]);
}

/* Transfers run one at a time, so that each has the ports and their counters to itself. */
static void time_transfers(struct doctor_session *session, struct probe_context *context,
			   const struct message *plan, int side, struct pair_result *pairs)
{
	usec_t end = MIN(system_now() + TRANSFERS_TIME_MAX, session->deadline - TIME_RESERVED);
	size_t left = 0;

	for (size_t slot = 0; slot < 2 * context->pair_count; slot++)
		left += is_timed(context, plan, pairs, slot);
	for (size_t slot = 0; left && !doctor_session_is_broken(session); slot++) {
		struct direction_result *direction = &pairs[slot / 2].directions[slot % 2];
		bool sending = (int)(slot % 2) == side;
		struct test_qp *test_qps =
			context->pairs[slot / 2].test_qps[sending ? TEST_QP_OUT : TEST_QP_IN];

		if (is_timed(context, plan, pairs, slot))
			transfer_run(session,
				     &test_qps[direction_probe(direction) - direction->probes],
				     sending,
				     MIN(TRANSFER_TIME_MAX, (end - system_now()) / (usec_t)left--),
				     &direction->transfer);
	}
}

static bool probe(struct doctor_session *session, struct probe_context *context, int side,
		  struct pair_result *pairs)
{
	if (!wait_for_probes(session, context))
		return false;
	probe_context_create_qps(context);
	if (!exchange_offers(session, context))
		return false;
	probe_context_connect_directly(context);
	if (!exchange_offers(session, context))
		return false;
	probe_context_start_size_steps(context);
	return wait_for_probes(session, context) && exchange_results(session, context, side, pairs);
}

bool probe_sequence_run(struct doctor_session *session, const struct facts *own,
			const struct message *plan, int side, struct pair_result *pairs)
{
	struct probe_context *context = probe_context_new(own, plan, side);

	if (!context)
		return doctor_session_fail(session, "out of memory");
	if (probe(session, context, side, pairs))
		time_transfers(session, context, plan, side, pairs);
	probe_context_free(context);
	return !doctor_session_is_broken(session);
}
