/*
 * Measures what packet loss costs. After a loss, RC resends everything from the lost packet on, so
 * large WRITEs suffer most. They are compared with the fastest of a few short WRITEs, which most
 * likely lost nothing.
 */
#include "lib/base/system.h"
#include "lib/doctor/facts/gather.h"
#include "lib/doctor/probe/probe_context.h"

#define SHORT_WRITES 8
#define LARGE_WRITES_MAX 256
/* A stream ends after this time if no counter has risen. Otherwise it gets its full time. */
#define CLEAN_STREAM_TIME (150 * MSEC)
/* On a slow device it goes on until this many have completed: fewer give too rough a rate. */
#define LARGE_WRITES_MIN 16

static struct rises rises_since(const struct fact_port *before)
{
	struct fact_port port = *before;

	port_recount(&port);
	return port_counter_rises(&port);
}

static uint32_t time_short_writes(struct test_qp *test_qp, uint32_t *posted, usec_t enough,
				  usec_t deadline)
{
	usec_t best = 0;

	while (*posted < SHORT_WRITES && system_now() < enough &&
	       !test_qp_post(test_qp, IBV_WR_RDMA_WRITE, TRANSFER_SHORT_SIZE)) {
		usec_t took;

		++*posted;
		while (test_qp->completed < *posted && system_now() < deadline)
			probe_context_poll(test_qp->pair->context, -1, deadline);
		took = MAX(system_now() - test_qp->posted, 1);
		if (test_qp->completed == *posted && (!best || took < best))
			best = took;
	}
	return best;
}

static void stream(struct test_qp *test_qp, uint32_t *posted, uint32_t last, usec_t deadline)
{
	while (test_qp->completed < last && system_now() < deadline) {
		while (*posted < last && *posted - test_qp->completed < TEST_QP_DEPTH &&
		       !test_qp_post(test_qp, IBV_WR_RDMA_WRITE, TRANSFER_LARGE_SIZE))
			++*posted;
		probe_context_poll(test_qp->pair->context, -1, deadline);
	}
}

static void measure(struct test_qp *test_qp, const struct fact_port *before, usec_t time_max,
		    struct transfer *transfer)
{
	usec_t start = system_now(), deadline = start + time_max;
	uint32_t posted = 0, shorts;

	test_qp->state = TEST_QP_TIMING;
	transfer->short_us =
		time_short_writes(test_qp, &posted, start + time_max / 4, start + time_max / 2);
	shorts = posted;
	start = system_now();
	stream(test_qp, &posted, shorts + LARGE_WRITES_MAX,
	       MIN(deadline, start + CLEAN_STREAM_TIME));
	stream(test_qp, &posted, shorts + LARGE_WRITES_MIN, deadline);
	if (rises_since(before).rise_count)
		stream(test_qp, &posted, shorts + LARGE_WRITES_MAX, deadline);
	transfer->us = MAX(system_now() - start, 1);
	transfer->bytes = (MAX(test_qp->completed, shorts) - shorts) * TRANSFER_LARGE_SIZE;
	test_qp->state = TEST_QP_IDLE;
	qp_move_to_error(test_qp->qp);
}

void transfer_run(struct doctor_session *session, struct test_qp *test_qp, bool sending,
		  usec_t time_max, struct transfer *transfer)
{
	struct fact_port before = *test_qp->pair->own->port;
	struct message message = { .type = MESSAGE_READY };
	struct rises ours;

	port_recount(&before);
	if (!doctor_session_exchange(session, &message))
		return;
	message = (struct message){ .type = MESSAGE_TRANSFER };
	if (sending && time_max > 0)
		measure(test_qp, &before, time_max, &message.transfer);
	else if (!sending && !doctor_session_expect(session, MESSAGE_TRANSFER, &message))
		return;
	*transfer = message.transfer;
	ours = message.transfer.sender = rises_since(&before);
	if (!doctor_session_send(session, &message) ||
	    (sending && !doctor_session_expect(session, MESSAGE_TRANSFER, &message)))
		return;
	if (sending)
		transfer->sender = ours;
	transfer->receiver = message.transfer.sender;
}
