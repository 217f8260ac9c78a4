/*
 * Sends WRITEs of growing size on each test QP, and runs the event loop. Each WRITE carries its
 * size as immediate data, so the receiver knows what arrived even if no ACK gets back. All QPs are
 * probed at once, so more rails take no more time.
 *
 * Some virtual networks drop empty packets, so an empty WRITE comes last. Its loss ends the QP, so
 * it goes on RoCE's CM QP, which the timed transfer does not need.
 */
#include "lib/base/system.h"
#include "lib/doctor/probe/probe_context.h"

/* This is a little longer than the QP's retries, for adapters that have a minimum ACK timeout. */
#define SIZE_STEP_TIME (1200 * MSEC)

/* Each MTU as a single packet, and then a message of several packets. */
static const uint32_t size_steps[] = { PROBE_SIZE_FIRST, 256, 512, 1024, 2048, 4096, 16384 };
_Static_assert(ARRAY_SIZE(size_steps) <= TEST_QP_DEPTH, "each size needs a receive");

void test_qp_finish(struct test_qp *test_qp, enum outcome outcome, uint32_t code)
{
	test_qp->result.outcome = outcome;
	test_qp->result.code = code;
	if (test_qp->state == TEST_QP_PROBING && outcome != OUTCOME_PASSED) {
		test_qp->result.failed = test_qp->size;
		qp_move_to_error(test_qp->qp);
	}
	test_qp->state = TEST_QP_IDLE;
}

static void send_empty_write(struct test_qp *test_qp)
{
	if (test_qp_post(test_qp, IBV_WR_RDMA_WRITE, 0))
		return;
	test_qp->state = TEST_QP_SENDING_EMPTY;
	test_qp->due = system_now() + SIZE_STEP_TIME;
}

static void finish_empty_write(struct test_qp *test_qp, enum outcome outcome)
{
	test_qp->result.empty_write = outcome;
	test_qp->state = TEST_QP_IDLE;
	if (outcome != OUTCOME_PASSED)
		qp_move_to_error(test_qp->qp);
}

void test_qp_send_next_size(struct test_qp *test_qp)
{
	size_t next = 0;
	int error;

	while (next < ARRAY_SIZE(size_steps) && size_steps[next] <= test_qp->result.passed)
		next++;
	if (next == ARRAY_SIZE(size_steps)) {
		test_qp_finish(test_qp, OUTCOME_PASSED, 0);
		if (test_qp == &test_qp->pair->test_qps[TEST_QP_OUT][VIA_CM] &&
		    address_pair_is_roce(test_qp->pair))
			send_empty_write(test_qp);
		return;
	}
	test_qp->state = TEST_QP_PROBING;
	test_qp->size = size_steps[next];
	test_qp->due = system_now() + SIZE_STEP_TIME;
	error = test_qp_post(test_qp, IBV_WR_RDMA_WRITE_WITH_IMM, test_qp->size);
	if (error)
		test_qp_finish(test_qp, OUTCOME_NO_QP, -error);
}

void probe_context_start_size_steps(struct probe_context *context)
{
	for (struct address_pair *pair = context->pairs;
	     pair < context->pairs + context->pair_count; pair++) {
		struct test_qp *test_qps = pair->test_qps[TEST_QP_OUT];
		const struct offer *failed = pair->ours.failure ? &pair->ours : &pair->theirs;

		for (int via = 0; via < VIA_COUNT; via++) {
			if (failed->failure) {
				test_qp_finish(&test_qps[via], failed->failure, failed->code);
				test_qps[via].result.at_receiver = failed == &pair->theirs;
			} else if (via == VIA_CM) {
				test_qp_dial(&test_qps[via]);
			} else if (test_qps[via].qp) {
				test_qp_send_next_size(&test_qps[via]);
			}
		}
	}
}

static enum outcome outcome_of(enum ibv_wc_status status)
{
	if (status == IBV_WC_SUCCESS)
		return OUTCOME_PASSED;
	return status == IBV_WC_RETRY_EXC_ERR ? OUTCOME_LOST : OUTCOME_FAILED;
}

static void on_completion(const struct ibv_wc *wc)
{
	struct test_qp *test_qp = (struct test_qp *)(uintptr_t)wc->wr_id;
	struct probe_result *result = &test_qp->result;
	uint32_t took = MAX(system_now() - test_qp->posted, 1);

	if (!wc->status && (wc->opcode & IBV_WC_RECV)) {
		result->arrived = MAX(result->arrived, ntohl(wc->imm_data));
	} else if (test_qp->state == TEST_QP_TIMING) {
		test_qp->completed += !wc->status;
	} else if (test_qp->state == TEST_QP_SENDING_EMPTY) {
		finish_empty_write(test_qp, outcome_of(wc->status));
	} else if (test_qp->state == TEST_QP_PROBING && wc->status) {
		test_qp_finish(test_qp, outcome_of(wc->status), wc->status);
	} else if (test_qp->state == TEST_QP_PROBING) {
		result->round_trip_us = result->passed ? MIN(result->round_trip_us, took) : took;
		result->passed = test_qp->size;
		test_qp_send_next_size(test_qp);
	}
}

static void take_completions(struct probe_device *device)
{
	struct ibv_wc wc;

	channel_rearm(device->channel);
	while (ibv_poll_cq(device->cq, 1, &wc) > 0)
		on_completion(&wc);
}

static bool is_waiting(const struct test_qp *test_qp)
{
	return test_qp->state != TEST_QP_IDLE && test_qp->state != TEST_QP_TIMING;
}

static usec_t next_due(const struct probe_context *context)
{
	usec_t due = NEVER;

	for (size_t i = 0; i < context->pair_count * VIA_COUNT; i++) {
		const struct test_qp *test_qp =
			&context->pairs[i / VIA_COUNT].test_qps[TEST_QP_OUT][i % VIA_COUNT];

		if (is_waiting(test_qp))
			due = MIN(due, test_qp->due);
	}
	return due;
}

bool probe_context_is_busy(const struct probe_context *context)
{
	return next_due(context) != NEVER;
}

bool probe_context_poll(struct probe_context *context, int fd, usec_t deadline)
{
	struct pollfd fds[2 + PAIRS_MAX] = {
		{ fd, POLLIN, 0 }, { context->channel ? context->channel->fd : -1, POLLIN, 0 }
	};
	usec_t now;

	for (size_t i = 0; i < context->device_count; i++)
		fds[2 + i] = (struct pollfd){ context->devices[i].channel->fd, POLLIN, 0 };
	poll_until(fds, 2 + context->device_count, MIN(deadline, next_due(context)));
	/*
	 * Read the clock first, so that a delay in this process is not taken for the peer's
	 * silence.
	 */
	now = system_now();
	if (context->channel)
		probe_context_take_cm_events(context);
	for (size_t i = 0; i < context->device_count; i++)
		take_completions(&context->devices[i]);
	for (size_t i = 0; i < context->pair_count * VIA_COUNT; i++) {
		struct test_qp *test_qp =
			&context->pairs[i / VIA_COUNT].test_qps[TEST_QP_OUT][i % VIA_COUNT];

		if (!is_waiting(test_qp) || now < test_qp->due)
			continue;
		if (test_qp->state == TEST_QP_PROBING)
			test_qp_finish(test_qp, OUTCOME_LOST, 0);
		else if (test_qp->state == TEST_QP_SENDING_EMPTY)
			finish_empty_write(test_qp, OUTCOME_LOST);
		else
			test_qp_on_cm_silence(test_qp);
	}
	return fds[0].revents;
}
