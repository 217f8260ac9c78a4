/*
 * Each rung is a WRITE whose immediate holds its size, so the receiver knows what arrived even when
 * no acknowledgement gets back. All lanes climb at once: the time does not grow with the rails.
 */
#include "lib/doctor/probe/probe_context.h"
#include "lib/base/system.h"

/* A little over the QP's own retries, for adapters that put a floor under their ACK timeout. */
#define RUNG_TIME (1200 * MSEC)

/* Every MTU as one packet, then several packets of the largest. */
static const uint32_t rungs[] = { PROBE_SIZE_FIRST, 256, 512, 1024, 2048, 4096, 16384 };
_Static_assert(ARRAY_SIZE(rungs) <= LANE_DEPTH, "each rung takes a receive");

void lane_finish(struct lane *lane, enum outcome outcome, uint32_t code)
{
	lane->result.outcome = outcome;
	lane->result.code = code;
	if (lane->state == LANE_CLIMBING && outcome != OUTCOME_PASSED) {
		lane->result.failed = lane->size;
		qp_move_to_error(lane->qp);
	}
	lane->state = LANE_IDLE;
}

void lane_climb(struct lane *lane)
{
	size_t next = 0;
	int error;

	while (next < ARRAY_SIZE(rungs) && rungs[next] <= lane->result.passed)
		next++;
	if (next == ARRAY_SIZE(rungs)) {
		lane_finish(lane, OUTCOME_PASSED, 0);
		return;
	}
	lane->state = LANE_CLIMBING;
	lane->size = rungs[next];
	lane->due = system_now() + RUNG_TIME;
	error = lane_post(lane, IBV_WR_RDMA_WRITE_WITH_IMM, lane->size);
	if (error)
		lane_finish(lane, OUTCOME_NO_QP, -error);
}

void rig_start_ladders(struct rig *rig)
{
	for (struct track *track = rig->tracks; track < rig->tracks + rig->track_count; track++) {
		struct lane *lanes = track->lanes[LANE_OUT];
		const struct offer *failed = track->ours.failure ? &track->ours : &track->theirs;

		for (int way = 0; way < WAY_COUNT; way++) {
			if (failed->failure) {
				lane_finish(&lanes[way], failed->failure, failed->code);
				lanes[way].result.at_receiver = failed == &track->theirs;
			} else if (way == WAY_CM) {
				lane_dial(&lanes[way]);
			} else if (lanes[way].qp) {
				lane_climb(&lanes[way]);
			}
		}
	}
}

static void on_completion(const struct ibv_wc *wc)
{
	struct lane *lane = (struct lane *)(uintptr_t)wc->wr_id;
	struct probe_result *result = &lane->result;
	uint32_t took = MAX(system_now() - lane->posted, 1);

	if (!wc->status && (wc->opcode & IBV_WC_RECV)) {
		result->arrived = MAX(result->arrived, ntohl(wc->imm_data));
	} else if (lane->state == LANE_TIMING) {
		lane->completed += !wc->status;
	} else if (lane->state == LANE_CLIMBING && wc->status) {
		bool lost = wc->status == IBV_WC_RETRY_EXC_ERR;

		lane_finish(lane, lost ? OUTCOME_LOST : OUTCOME_FAILED, wc->status);
	} else if (lane->state == LANE_CLIMBING) {
		result->round_trip_us = result->passed ? MIN(result->round_trip_us, took) : took;
		result->passed = lane->size;
		lane_climb(lane);
	}
}

static void take_completions(struct rig_device *device)
{
	struct ibv_wc wc;

	channel_rearm(device->channel);
	while (ibv_poll_cq(device->cq, 1, &wc) > 0)
		on_completion(&wc);
}

static bool is_waiting(const struct lane *lane)
{
	return lane->state != LANE_IDLE && lane->state != LANE_TIMING;
}

static usec_t next_due(const struct rig *rig)
{
	usec_t due = NEVER;

	for (size_t i = 0; i < rig->track_count * WAY_COUNT; i++) {
		const struct lane *lane =
			&rig->tracks[i / WAY_COUNT].lanes[LANE_OUT][i % WAY_COUNT];

		if (is_waiting(lane))
			due = MIN(due, lane->due);
	}
	return due;
}

bool rig_is_busy(const struct rig *rig)
{
	return next_due(rig) != NEVER;
}

bool rig_turn(struct rig *rig, int fd, usec_t deadline)
{
	struct pollfd fds[2 + TRIALS_MAX] = { { fd, POLLIN, 0 },
					      { rig->channel ? rig->channel->fd : -1, POLLIN, 0 } };
	usec_t now;

	for (size_t i = 0; i < rig->device_count; i++)
		fds[2 + i] = (struct pollfd){ rig->devices[i].channel->fd, POLLIN, 0 };
	poll_until(fds, 2 + rig->device_count, MIN(deadline, next_due(rig)));
	/* Read before the events are, so that a pause of ours is not taken for silence. */
	now = system_now();
	if (rig->channel)
		rig_take_cm_events(rig);
	for (size_t i = 0; i < rig->device_count; i++)
		take_completions(&rig->devices[i]);
	for (size_t i = 0; i < rig->track_count * WAY_COUNT; i++) {
		struct lane *lane = &rig->tracks[i / WAY_COUNT].lanes[LANE_OUT][i % WAY_COUNT];

		if (!is_waiting(lane) || now < lane->due)
			continue;
		if (lane->state == LANE_CLIMBING)
			lane_finish(lane, OUTCOME_LOST, 0);
		else
			lane_on_cm_silence(lane);
	}
	return fds[0].revents;
}
