/*
 * Each rung is a WRITE whose immediate holds its size, so the receiver knows what arrived even when
 * no acknowledgement gets back. All lanes climb at once: the time does not grow with the rails.
 */
#include "lib/base/system.h"
#include "lib/doctor/probe/probe_context.h"

/* A little over the QP's own retries, for adapters that put a floor under their ACK timeout. */
#define SIZE_STEP_TIME (1200 * MSEC)

/* Every MTU as one packet, then several packets of the largest. */
static const uint32_t size_steps[] = { PROBE_SIZE_FIRST, 256, 512, 1024, 2048, 4096, 16384 };
_Static_assert(ARRAY_SIZE(size_steps) <= TEST_QP_DEPTH, "each rung takes a receive");

void test_qp_finish(struct test_qp *test_qp, enum outcome outcome, uint32_t code)
{
	test_qp->result.outcome = outcome;
	test_qp->result.code = code;
	if (test_qp->state == TEST_QP_CLIMBING && outcome != OUTCOME_PASSED) {
		test_qp->result.failed = test_qp->size;
		qp_move_to_error(test_qp->qp);
	}
	test_qp->state = TEST_QP_IDLE;
}

void test_qp_climb(struct test_qp *test_qp)
{
	size_t next = 0;
	int error;

	while (next < ARRAY_SIZE(size_steps) && size_steps[next] <= test_qp->result.passed)
		next++;
	if (next == ARRAY_SIZE(size_steps)) {
		test_qp_finish(test_qp, OUTCOME_PASSED, 0);
		return;
	}
	test_qp->state = TEST_QP_CLIMBING;
	test_qp->size = size_steps[next];
	test_qp->due = system_now() + SIZE_STEP_TIME;
	error = test_qp_post(test_qp, IBV_WR_RDMA_WRITE_WITH_IMM, test_qp->size);
	if (error)
		test_qp_finish(test_qp, OUTCOME_NO_QP, -error);
}

void probe_context_start_size_steps(struct probe_context *probing)
{
	for (struct address_pair *address_pair = probing->address_pairs;
	     address_pair < probing->address_pairs + probing->address_pair_count; address_pair++) {
		struct test_qp *test_qps = address_pair->test_qps[TEST_QP_OUT];
		const struct offer *failed =
			address_pair->ours.failure ? &address_pair->ours : &address_pair->theirs;

		for (int way = 0; way < WAY_COUNT; way++) {
			if (failed->failure) {
				test_qp_finish(&test_qps[way], failed->failure, failed->code);
				test_qps[way].result.at_receiver = failed == &address_pair->theirs;
			} else if (way == WAY_CM) {
				test_qp_dial(&test_qps[way]);
			} else if (test_qps[way].qp) {
				test_qp_climb(&test_qps[way]);
			}
		}
	}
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
	} else if (test_qp->state == TEST_QP_CLIMBING && wc->status) {
		bool lost = wc->status == IBV_WC_RETRY_EXC_ERR;

		test_qp_finish(test_qp, lost ? OUTCOME_LOST : OUTCOME_FAILED, wc->status);
	} else if (test_qp->state == TEST_QP_CLIMBING) {
		result->round_trip_us = result->passed ? MIN(result->round_trip_us, took) : took;
		result->passed = test_qp->size;
		test_qp_climb(test_qp);
	}
}

static void take_completions(struct probe_context_device *device)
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

static usec_t next_due(const struct probe_context *probing)
{
	usec_t due = NEVER;

	for (size_t i = 0; i < probing->address_pair_count * WAY_COUNT; i++) {
		const struct test_qp *test_qp =
			&probing->address_pairs[i / WAY_COUNT].test_qps[TEST_QP_OUT][i % WAY_COUNT];

		if (is_waiting(test_qp))
			due = MIN(due, test_qp->due);
	}
	return due;
}

bool probe_context_is_busy(const struct probe_context *probing)
{
	return next_due(probing) != NEVER;
}

bool probe_context_turn(struct probe_context *probing, int fd, usec_t deadline)
{
	struct pollfd fds[2 + TRIALS_MAX] = {
		{ fd, POLLIN, 0 }, { probing->channel ? probing->channel->fd : -1, POLLIN, 0 }
	};
	usec_t now;

	for (size_t i = 0; i < probing->device_count; i++)
		fds[2 + i] = (struct pollfd){ probing->devices[i].channel->fd, POLLIN, 0 };
	poll_until(fds, 2 + probing->device_count, MIN(deadline, next_due(probing)));
	/* Read before the events are, so that a pause of ours is not taken for silence. */
	now = system_now();
	if (probing->channel)
		probe_context_take_cm_events(probing);
	for (size_t i = 0; i < probing->device_count; i++)
		take_completions(&probing->devices[i]);
	for (size_t i = 0; i < probing->address_pair_count * WAY_COUNT; i++) {
		struct test_qp *test_qp =
			&probing->address_pairs[i / WAY_COUNT].test_qps[TEST_QP_OUT][i % WAY_COUNT];

		if (!is_waiting(test_qp) || now < test_qp->due)
			continue;
		if (test_qp->state == TEST_QP_CLIMBING)
			test_qp_finish(test_qp, OUTCOME_LOST, 0);
		else
			test_qp_on_cm_silence(test_qp);
	}
	return fds[0].revents;
}
