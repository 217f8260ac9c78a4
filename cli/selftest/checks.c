/* Implements checks.h. */
#include "cli/selftest/checks.h"

#include "lib/base/system.h"

#define BUFFER_SIZE 64
#define SMALL PROBE_SMALL_SIZE
#define DEPTH 4
/* For a completion that some devices never give, and for an event that follows one. */
#define SHORT_PATIENCE (200 * MSEC)
#define TIMEOUT_PATIENCE (10 * SECOND)

/* The wr_ids of one check's requests. */
enum {
	FIRST,
	SECOND_SEND,
	THIRD,
};

static enum answer answer_of(bool yes)
{
	return yes ? ANSWER_YES : ANSWER_NO;
}

static enum answer answer_of_verdict(enum verdict verdict)
{
	return verdict ? answer_of(verdict == VERDICT_EXACT) : ANSWER_UNKNOWN;
}

static int write_signalled(struct loopback *pair, uint32_t length, uint64_t id)
{
	return loopback_post(pair, IBV_WR_RDMA_WRITE, length, id, IBV_SEND_SIGNALED)
		       ? LOOPBACK_PENDING
		       : loopback_await(pair, id);
}

static int write_unsignalled(const struct loopback *pair, uint64_t id)
{
	return loopback_post(pair, IBV_WR_RDMA_WRITE, SMALL, id, 0);
}

static void wait_a_while(struct loopback *pair)
{
	for (usec_t until = system_now() + SHORT_PATIENCE / 10;
	     system_now() < until && loopback_pause(pair);)
		continue;
}

static void check_empty_write(struct loopback *pair, struct check_results *results)
{
	results->answers[CHECK_EMPTY_WRITE] =
		answer_of(write_signalled(pair, 0, FIRST) == IBV_WC_SUCCESS);
}

static void check_drain(struct loopback *pair, struct check_results *results)
{
	bool sends_drained;

	loopback_stop_responder(pair);
	if (write_unsignalled(pair, FIRST))
		return;
	qp_move_to_error(pair->requester);
	sends_drained = write_signalled(pair, SMALL, SECOND_SEND) != LOOPBACK_PENDING;
	results->answers[CHECK_MARKERS] =
		answer_of(sends_drained && pair->statuses[LOOPBACK_MARKER] != LOOPBACK_PENDING);
	if (sends_drained)
		results->answers[CHECK_UNFINISHED_FLUSHED] =
			answer_of(pair->statuses[FIRST] != LOOPBACK_PENDING);
}

static void check_finished_send(struct loopback *pair, struct check_results *results)
{
	const volatile uint8_t *target = (uint8_t *)pair->mr->addr + BUFFER_SIZE / 2;

	*(uint8_t *)pair->mr->addr = 1;
	if (write_unsignalled(pair, FIRST))
		return;
	while (!*target && loopback_pause(pair))
		continue;
	wait_a_while(pair); /* for its ACK */
	qp_move_to_error(pair->requester);
	if (*target && write_signalled(pair, SMALL, SECOND_SEND) != LOOPBACK_PENDING)
		results->answers[CHECK_FINISHED_KEPT] =
			answer_of(pair->statuses[FIRST] == LOOPBACK_PENDING);
}

static void check_refusal(struct loopback *pair, struct check_results *results)
{
	struct ibv_send_wr wr, *bad;
	struct ibv_sge sge;

	loopback_request(pair, IBV_WR_RDMA_WRITE, SMALL, SECOND_SEND, &wr, &sge);
	wr.wr.rdma.remote_addr += BUFFER_SIZE;
	if (write_unsignalled(pair, FIRST) || ibv_post_send(pair->requester, &wr, &bad) ||
	    loopback_await(pair, SECOND_SEND) <= IBV_WC_SUCCESS)
		return;
	results->answers[CHECK_ERROR_NAMED] =
		answer_of(pair->statuses[FIRST] == LOOPBACK_PENDING &&
			  pair->statuses[SECOND_SEND] != IBV_WC_WR_FLUSH_ERR);
	pair->patience_left = SHORT_PATIENCE;
	results->answers[CHECK_LATE_POST_FLUSHED] =
		answer_of(write_signalled(pair, SMALL, THIRD) != LOOPBACK_PENDING);
}

static const char *take_qp_event(struct ibv_qp *qp)
{
	struct ibv_async_event event;
	const char *name = NULL;

	while (!ibv_get_async_event(qp->context, &event)) {
		if (event.element.qp == qp)
			name = ibv_event_type_str(event.event_type);
		ibv_ack_async_event(&event);
	}
	return name;
}

static void check_timeout(struct loopback *pair, struct check_results *results)
{
	usec_t began;
	int status;

	loopback_stop_responder(pair);
	pair->patience_left = TIMEOUT_PATIENCE;
	began = system_now();
	status = write_signalled(pair, SMALL, FIRST);
	results->answers[CHECK_TIMEOUT_REPORTED] = answer_of(status == IBV_WC_RETRY_EXC_ERR);
	results->timeout = status == LOOPBACK_PENDING ? 0 : system_now() - began;
	wait_a_while(pair);
	results->timeout_event = take_qp_event(pair->requester);
}

/* The receive has the key of other memory. */
static void check_receive_key(struct loopback *pair, struct check_results *results)
{
	uint8_t *source = pair->mr->addr, *target = source + BUFFER_SIZE / 2;
	struct ibv_sge sge = { (uintptr_t)target, SMALL, pair->port->pd->scratch->lkey };
	struct ibv_recv_wr wr = { .wr_id = FIRST, .sg_list = &sge, .num_sge = 1 }, *bad;

	*source = 1;
	if (!ibv_post_recv(pair->responder, &wr, &bad) &&
	    !loopback_post(pair, IBV_WR_SEND, SMALL, SECOND_SEND, IBV_SEND_SIGNALED) &&
	    loopback_await(pair, FIRST) != LOOPBACK_PENDING)
		results->answers[CHECK_RECEIVE_KEY] = answer_of(!*target);
}

/* One cut that goes wrong says no. It takes a cut in the middle of the stream to say yes. */
static void check_under_load(const struct loopback_port *port, struct check_results *results)
{
	bool inexact = false, disordered = false;

	for (int i = 0; i < LOADED_CUTS; i++) {
		struct loaded_cut cut = selftest_cut_under_load(port);

		inexact |= cut.verdict == VERDICT_INEXACT;
		disordered |= cut.verdict && !cut.in_order;
		results->cuts_mid_stream += cut.mid_stream;
	}
	if (inexact || results->cuts_mid_stream)
		results->answers[CHECK_PSN_UNDER_LOAD] = answer_of(!inexact);
	if (disordered || results->cuts_mid_stream)
		results->answers[CHECK_IN_ORDER] = answer_of(!disordered);
}

static void check_rq_psn(const struct loopback_port *port, bool atomics,
			 struct check_results *results)
{
	enum answer *answers = results->answers;

	results->verdict = selftest_rq_psn_after(port, SELFTEST_ALL);
	answers[CHECK_PSN_WRITES] = answer_of_verdict(selftest_rq_psn_after(port, SELFTEST_WRITES));
	answers[CHECK_PSN_READ] = answer_of_verdict(selftest_rq_psn_after(port, SELFTEST_READ));
	if (atomics)
		answers[CHECK_PSN_ATOMIC] =
			answer_of_verdict(selftest_rq_psn_after(port, SELFTEST_ATOMIC));
	answers[CHECK_PSN_REFUSED_SEND] = answer_of_verdict(
		selftest_rq_psn_after(port, SELFTEST_WRITES | SELFTEST_REFUSED_SEND));
	check_under_load(port, results);
}

int checks_run(const struct loopback_port *port, struct check_results *results)
{
	static void (*const checks[])(struct loopback *, struct check_results *) = {
		check_empty_write, check_drain,	  check_finished_send,
		check_refusal,	   check_timeout, check_receive_key,
	};
	struct loopback pair;
	int error = loopback_open(&pair, port, BUFFER_SIZE, DEPTH);

	if (!error && write_signalled(&pair, SMALL, FIRST) != IBV_WC_SUCCESS)
		error = -ETIMEDOUT;
	loopback_close(&pair);
	if (error)
		return error;
	*results = (struct check_results){ .ece = pair.ece };
	check_rq_psn(port, pair.atomics, results);
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		if (!loopback_open(&pair, port, BUFFER_SIZE, DEPTH))
			checks[i](&pair, results);
		loopback_close(&pair);
	}
	return 0;
}
