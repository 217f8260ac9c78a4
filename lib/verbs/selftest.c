/* The loopback tests of rq_psn. See selftest.h. */
#include "lib/verbs/selftest.h"

#include <stdlib.h>

#define DAEMON_PATIENCE (100 * MSEC)
#define LARGE (PROBE_PACKETS * MTU_MIN)
/* A refusal has no completion, so the SEND is given this long to arrive. */
#define REFUSAL_PAUSES 2

/* The stream is this many WRITEs of this many packets, all to the same place. */
#define STREAM_WRITES 1024
#define STREAM_PACKETS 16
#define PACKET_WORDS (MTU_MIN / sizeof(uint64_t))
#define SOURCE_WORDS (STREAM_PACKETS * PACKET_WORDS + STREAM_WRITES)

static const struct step {
	unsigned int kind;
	enum ibv_wr_opcode opcode;
	uint32_t length, psns;
} steps[] = {
	{ SELFTEST_WRITES, IBV_WR_RDMA_WRITE, PROBE_SMALL_SIZE, 1 },
	{ SELFTEST_WRITES, IBV_WR_RDMA_WRITE, LARGE, PROBE_PACKETS },
	{ SELFTEST_READ, IBV_WR_RDMA_READ, LARGE, PROBE_PACKETS },
	{ SELFTEST_ATOMIC, IBV_WR_ATOMIC_FETCH_AND_ADD, sizeof(uint64_t), 1 },
	{ SELFTEST_REFUSED_SEND, IBV_WR_SEND, PROBE_SMALL_SIZE, 0 },
};

/* Returns how many PSNs the responder has used up, or -1 if a request failed. */
static int run_steps(struct loopback *pair, unsigned int kinds)
{
	int psns = 0;

	for (size_t id = 0; id < ARRAY_SIZE(steps); id++) {
		const struct step *step = &steps[id];

		if (!(step->kind & kinds) || (step->kind == SELFTEST_ATOMIC && !pair->atomics))
			continue;
		if (loopback_post(pair, step->opcode, step->length, id, IBV_SEND_SIGNALED) ||
		    (step->psns && loopback_await(pair, id) != IBV_WC_SUCCESS))
			return -1;
		for (int i = 0; !step->psns && i < REFUSAL_PAUSES; i++)
			loopback_pause(pair);
		psns += step->psns;
	}
	return psns;
}

static enum verdict check_rq_psn(const struct loopback *pair, uint32_t psns)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (ibv_query_qp(pair->responder, &attr, IBV_QP_STATE | IBV_QP_RQ_PSN, &init))
		return VERDICT_INEXACT;
	return (attr.rq_psn - LOOPBACK_FIRST_PSN - psns) & PSN_MASK ? VERDICT_INEXACT
								    : VERDICT_EXACT;
}

enum verdict selftest_rq_psn_after(const struct loopback_port *port, unsigned int kinds)
{
	enum verdict verdict = VERDICT_NONE;
	struct loopback pair;
	int psns = loopback_open(&pair, port, 2 * (size_t)LARGE, ARRAY_SIZE(steps))
			   ? -1
			   : run_steps(&pair, kinds);

	if (psns >= 0) {
		loopback_stop_responder(&pair);
		verdict = check_rq_psn(&pair, psns);
	}
	loopback_close(&pair);
	return verdict;
}

enum verdict selftest_rq_psn(const struct scratch_pd *pd, const struct ah_attr *self,
			     void (*pause)(usec_t duration))
{
	struct loopback_port port = { pd, *self, pause, DAEMON_PATIENCE };

	return selftest_rq_psn_after(&port, SELFTEST_ALL);
}

/*
 * The source counts up from 1, and each WRITE starts one word further into it. So each word of the
 * target shows how many times it has been written.
 */
static int post_stream(const struct loopback *pair)
{
	struct {
		struct ibv_send_wr wr;
		struct ibv_sge sge;
	} *writes = calloc(STREAM_WRITES, sizeof(*writes));
	uint64_t *source = pair->mr->addr;
	struct ibv_send_wr *bad;
	int error;

	if (!writes)
		return -ENOMEM;
	for (size_t word = 0; word < SOURCE_WORDS; word++)
		source[word] = word + 1;
	for (size_t i = 0; i < STREAM_WRITES; i++) {
		loopback_request(pair, IBV_WR_RDMA_WRITE, STREAM_PACKETS * MTU_MIN, 0,
				 &writes[i].wr, &writes[i].sge);
		writes[i].sge.addr += i * sizeof(uint64_t);
		writes[i].wr.next = i + 1 < STREAM_WRITES ? &writes[i + 1].wr : NULL;
	}
	error = -abs(ibv_post_send(pair->requester, &writes->wr, &bad));
	free(writes);
	return error;
}

static uint64_t times_written(const struct loopback *pair, size_t word)
{
	uint64_t value = ((const volatile uint64_t *)pair->mr->addr)[SOURCE_WORDS + word];

	return value ? value - word : 0;
}

static struct loaded_cut judge_stream(const struct loopback *pair)
{
	uint64_t first = times_written(pair, 0), previous = first, packets = 0;
	struct loaded_cut cut = { .in_order = true };

	/* A packet counts as placed if its last word is. */
	for (size_t packet = 1; packet <= STREAM_PACKETS; packet++) {
		uint64_t times = times_written(pair, packet * PACKET_WORDS - 1);

		cut.in_order &= times <= previous && times + 1 >= first;
		previous = times;
		packets += times;
	}
	cut.mid_stream = packets && packets < (uint64_t)STREAM_WRITES * STREAM_PACKETS;
	cut.verdict = packets ? check_rq_psn(pair, packets) : VERDICT_NONE;
	return cut;
}

struct loaded_cut selftest_cut_under_load(const struct loopback_port *port)
{
	struct loaded_cut cut = { .verdict = VERDICT_NONE };
	struct loopback pair;

	if (!loopback_open(&pair, port, 2 * SOURCE_WORDS * sizeof(uint64_t), STREAM_WRITES) &&
	    !post_stream(&pair)) {
		while (!times_written(&pair, 0) && loopback_pause(&pair))
			continue;
		loopback_stop_responder(&pair);
		cut = judge_stream(&pair);
	}
	loopback_close(&pair);
	return cut;
}
