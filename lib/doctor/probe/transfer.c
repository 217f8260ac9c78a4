/*
 * After a loss RC sends everything again from there, so large WRITEs suffer most. The quickest of a
 * few short ones, which most likely lost nothing, gives the pace to compare them with.
 */
#include "lib/doctor/probe/probe_context.h"
#include "lib/doctor/facts/gather.h"
#include "lib/base/system.h"

#define SHORT_WRITES 8
#define LARGE_WRITES_MAX 256
/* A stream that is clean for this long ends there. One that loses packets gets its whole time. */
#define FIRST_LOOK (150 * MSEC)

static struct rises rises_since(const struct fact_port *before)
{
	struct fact_port port = *before;

	port_recount(&port);
	return rises_of(&port);
}

static uint32_t time_short_writes(struct lane *lane, uint32_t *posted, usec_t enough,
				  usec_t deadline)
{
	usec_t best = 0;

	while (*posted < SHORT_WRITES && system_now() < enough &&
	       !lane_post(lane, IBV_WR_RDMA_WRITE, TRANSFER_SHORT_SIZE)) {
		usec_t took;

		++*posted;
		while (lane->completed < *posted && system_now() < deadline)
			rig_turn(lane->track->rig, -1, deadline);
		took = MAX(system_now() - lane->posted, 1);
		if (lane->completed == *posted && (!best || took < best))
			best = took;
	}
	return best;
}

static void stream(struct lane *lane, uint32_t *posted, uint32_t last, usec_t deadline)
{
	while (lane->completed < last && system_now() < deadline) {
		while (*posted < last && *posted - lane->completed < LANE_DEPTH &&
		       !lane_post(lane, IBV_WR_RDMA_WRITE, TRANSFER_LARGE_SIZE))
			++*posted;
		rig_turn(lane->track->rig, -1, deadline);
	}
}

static void measure(struct lane *lane, const struct fact_port *before, usec_t time_max,
		    struct transfer *transfer)
{
	usec_t start = system_now(), deadline = start + time_max;
	uint32_t posted = 0, shorts;

	lane->state = LANE_TIMING;
	transfer->short_us =
		time_short_writes(lane, &posted, start + time_max / 4, start + time_max / 2);
	shorts = posted;
	start = system_now();
	stream(lane, &posted, shorts + LARGE_WRITES_MAX, MIN(deadline, start + FIRST_LOOK));
	if (lane->completed <= shorts || rises_since(before).rise_count)
		stream(lane, &posted, shorts + LARGE_WRITES_MAX, deadline);
	transfer->us = MAX(system_now() - start, 1);
	transfer->bytes = (MAX(lane->completed, shorts) - shorts) * TRANSFER_LARGE_SIZE;
	lane->state = LANE_IDLE;
	qp_move_to_error(lane->qp);
}

void transfer_run(struct talk *talk, struct lane *lane, bool sending, usec_t time_max,
		  struct transfer *transfer)
{
	struct fact_port before = *lane->track->own->port;
	struct note note = { .type = NOTE_READY };
	struct rises ours;

	port_recount(&before);
	if (!talk_swap(talk, &note))
		return;
	note = (struct note){ .type = NOTE_TRANSFER };
	if (sending && time_max > 0)
		measure(lane, &before, time_max, &note.transfer);
	else if (!sending && !talk_expect(talk, NOTE_TRANSFER, &note))
		return;
	*transfer = note.transfer;
	ours = note.transfer.sender = rises_since(&before);
	if (!talk_send(talk, &note) || (sending && !talk_expect(talk, NOTE_TRANSFER, &note)))
		return;
	if (sending)
		transfer->sender = ours;
	transfer->receiver = note.transfer.sender;
}
