#include "lib/doctor/probe/rounds.h"

#include "lib/base/system.h"
#include "lib/doctor/probe/probe_context.h"

#define TRANSFER_TIME_MAX (1 * SECOND)
#define TRANSFERS_TIME_MAX (5 * SECOND)
/* For the last facts to be gathered and to cross, on a busy host. */
#define TIME_KEPT_BACK (4 * SECOND)

static bool settle(struct doctor_session *session, struct probe_context *probing)
{
	while (probe_context_is_busy(probing) && system_now() < session->deadline)
		probe_context_turn(probing, -1, session->deadline);
	return !probe_context_is_busy(probing) ||
	       doctor_session_fail(session, "the probes did not end in time");
}

static bool swap_offers(struct doctor_session *session, struct probe_context *probing)
{
	struct message message = { .type = MESSAGE_OFFERS, .count = probing->address_pair_count };

	for (size_t i = 0; i < probing->address_pair_count; i++)
		message.offers[i] = probing->address_pairs[i].ours;
	if (!doctor_session_swap(session, &message))
		return false;
	for (size_t i = 0; i < probing->address_pair_count; i++)
		probing->address_pairs[i].theirs = message.offers[i];
	return true;
}

static struct message results_of(const struct probe_context *probing, enum test_qp_role role)
{
	struct message message = { .type = MESSAGE_RESULTS, .count = probing->address_pair_count };

	for (size_t i = 0; i < probing->address_pair_count; i++)
		for (int way = 0; way < WAY_COUNT; way++)
			message.results[i][way] =
				probing->address_pairs[i].test_qps[role][way].result;
	return message;
}

static bool swap_results(struct doctor_session *session, struct probe_context *probing, int side,
			 struct trial *trials)
{
	struct message sent = results_of(probing, TEST_QP_OUT), theirs, arrivals;

	/* The other side may still be dialling us. */
	if (!doctor_session_send(session, &sent))
		return false;
	while (!probe_context_turn(probing, session->fd, session->deadline) &&
	       system_now() < session->deadline)
		continue;
	if (!doctor_session_expect(session, MESSAGE_RESULTS, &theirs))
		return false;
	arrivals = results_of(probing, TEST_QP_IN);
	if (!doctor_session_swap(session, &arrivals))
		return false;
	for (size_t i = 0; i < probing->address_pair_count; i++)
		for (int way = 0; way < WAY_COUNT; way++) {
			struct probe_result *out = &trials[i].ways[side].probes[way];
			struct probe_result *in = &trials[i].ways[!side].probes[way];

			*out = sent.results[i][way];
			out->arrived = arrivals.results[i][way].arrived;
			*in = theirs.results[i][way];
			in->arrived =
				probing->address_pairs[i].test_qps[TEST_QP_IN][way].result.arrived;
		}
	return true;
}

static bool is_timed(const struct probe_context *probing, const struct message *plan,
		     const struct trial *trials, size_t turn)
{
	size_t i = turn / 2;

	return plan->plan[i].timed && address_pair_is_usable(&probing->address_pairs[i]) &&
	       crossing_passes(&trials[i].ways[turn % 2]);
}

/* One at a time, so that each has the ports and their counters to itself. */
static void time_transfers(struct doctor_session *session, struct probe_context *probing,
			   const struct message *plan, int side, struct trial *trials)
{
	usec_t end = MIN(system_now() + TRANSFERS_TIME_MAX, session->deadline - TIME_KEPT_BACK);
	size_t left = 0;

	for (size_t turn = 0; turn < 2 * probing->address_pair_count; turn++)
		left += is_timed(probing, plan, trials, turn);
	for (size_t turn = 0; left && !doctor_session_is_broken(session); turn++) {
		struct crossing *crossing = &trials[turn / 2].ways[turn % 2];
		bool sending = (int)(turn % 2) == side;
		struct test_qp *test_qps = probing->address_pairs[turn / 2]
						   .test_qps[sending ? TEST_QP_OUT : TEST_QP_IN];

		if (is_timed(probing, plan, trials, turn))
			transfer_run(session,
				     &test_qps[crossing_probe(crossing) - crossing->probes],
				     sending,
				     MIN(TRANSFER_TIME_MAX, (end - system_now()) / (usec_t)left--),
				     &crossing->transfer);
	}
}

static bool probe(struct doctor_session *session, struct probe_context *probing, int side,
		  struct trial *trials)
{
	if (!settle(session, probing))
		return false;
	probe_context_equip(probing);
	if (!swap_offers(session, probing))
		return false;
	probe_context_connect_directly(probing);
	if (!swap_offers(session, probing))
		return false;
	probe_context_start_size_steps(probing);
	return settle(session, probing) && swap_results(session, probing, side, trials);
}

bool rounds_run(struct doctor_session *session, const struct facts *own, const struct message *plan,
		int side, struct trial *trials)
{
	struct probe_context *probing = probe_context_new(own, plan, side);

	if (!probing)
		return doctor_session_fail(session, "out of memory");
	if (probe(session, probing, side, trials))
		time_transfers(session, probing, plan, side, trials);
	probe_context_free(probing);
	return !doctor_session_is_broken(session);
}
