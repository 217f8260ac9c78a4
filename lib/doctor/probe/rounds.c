#include "lib/doctor/probe/rounds.h"

#include "lib/doctor/probe/probe_context.h"
#include "lib/base/system.h"

#define TRANSFER_TIME_MAX (1 * SECOND)
#define TRANSFERS_TIME_MAX (5 * SECOND)
/* For the last facts to be gathered and to cross, on a busy host. */
#define TIME_KEPT_BACK (4 * SECOND)

static bool settle(struct talk *talk, struct rig *rig)
{
	while (rig_is_busy(rig) && system_now() < talk->deadline)
		rig_turn(rig, -1, talk->deadline);
	return !rig_is_busy(rig) || talk_fail(talk, "the probes did not end in time");
}

static bool swap_offers(struct talk *talk, struct rig *rig)
{
	struct note note = { .type = NOTE_OFFERS, .count = rig->track_count };

	for (size_t i = 0; i < rig->track_count; i++)
		note.offers[i] = rig->tracks[i].ours;
	if (!talk_swap(talk, &note))
		return false;
	for (size_t i = 0; i < rig->track_count; i++)
		rig->tracks[i].theirs = note.offers[i];
	return true;
}

static struct note results_of(const struct rig *rig, enum lane_role role)
{
	struct note note = { .type = NOTE_RESULTS, .count = rig->track_count };

	for (size_t i = 0; i < rig->track_count; i++)
		for (int way = 0; way < WAY_COUNT; way++)
			note.results[i][way] = rig->tracks[i].lanes[role][way].result;
	return note;
}

static bool swap_results(struct talk *talk, struct rig *rig, int side, struct trial *trials)
{
	struct note sent = results_of(rig, LANE_OUT), theirs, arrivals;

	/* The other side may still be dialling us. */
	if (!talk_send(talk, &sent))
		return false;
	while (!rig_turn(rig, talk->fd, talk->deadline) && system_now() < talk->deadline)
		continue;
	if (!talk_expect(talk, NOTE_RESULTS, &theirs))
		return false;
	arrivals = results_of(rig, LANE_IN);
	if (!talk_swap(talk, &arrivals))
		return false;
	for (size_t i = 0; i < rig->track_count; i++)
		for (int way = 0; way < WAY_COUNT; way++) {
			struct probe_result *out = &trials[i].ways[side].probes[way];
			struct probe_result *in = &trials[i].ways[!side].probes[way];

			*out = sent.results[i][way];
			out->arrived = arrivals.results[i][way].arrived;
			*in = theirs.results[i][way];
			in->arrived = rig->tracks[i].lanes[LANE_IN][way].result.arrived;
		}
	return true;
}

static bool is_timed(const struct rig *rig, const struct note *plan, const struct trial *trials,
		     size_t turn)
{
	size_t i = turn / 2;

	return plan->plan[i].timed && track_is_usable(&rig->tracks[i]) &&
	       crossing_passes(&trials[i].ways[turn % 2]);
}

/* One at a time, so that each has the ports and their counters to itself. */
static void time_transfers(struct talk *talk, struct rig *rig, const struct note *plan, int side,
			   struct trial *trials)
{
	usec_t end = MIN(system_now() + TRANSFERS_TIME_MAX, talk->deadline - TIME_KEPT_BACK);
	size_t left = 0;

	for (size_t turn = 0; turn < 2 * rig->track_count; turn++)
		left += is_timed(rig, plan, trials, turn);
	for (size_t turn = 0; left && !talk_is_broken(talk); turn++) {
		struct crossing *crossing = &trials[turn / 2].ways[turn % 2];
		bool sending = (int)(turn % 2) == side;
		struct lane *lanes = rig->tracks[turn / 2].lanes[sending ? LANE_OUT : LANE_IN];

		if (is_timed(rig, plan, trials, turn))
			transfer_run(talk, &lanes[crossing_probe(crossing) - crossing->probes],
				     sending,
				     MIN(TRANSFER_TIME_MAX, (end - system_now()) / (usec_t)left--),
				     &crossing->transfer);
	}
}

static bool probe(struct talk *talk, struct rig *rig, int side, struct trial *trials)
{
	if (!settle(talk, rig))
		return false;
	rig_equip(rig);
	if (!swap_offers(talk, rig))
		return false;
	rig_connect_directly(rig);
	if (!swap_offers(talk, rig))
		return false;
	rig_start_ladders(rig);
	return settle(talk, rig) && swap_results(talk, rig, side, trials);
}

bool rounds_run(struct talk *talk, const struct facts *own, const struct note *plan, int side,
		struct trial *trials)
{
	struct rig *rig = rig_new(own, plan, side);

	if (!rig)
		return talk_fail(talk, "out of memory");
	if (probe(talk, rig, side, trials))
		time_transfers(talk, rig, plan, side, trials);
	rig_free(rig);
	return !talk_is_broken(talk);
}
