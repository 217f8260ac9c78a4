/*
 * A simulated program's SRQ. A buffer that has completed rests for a while before it is posted
 * again, and the test fails if anything writes to it meanwhile.
 */
#include <string.h>

#include "tests/sim/program.h"

#define RESTING 0xee
#define FIRST_SGE 5

static size_t message_length(uint64_t number)
{
	return sizeof(number) + number * 389 % (SRQ_MESSAGE_MAX - sizeof(number));
}

void program_srq_message(struct program_qp *qp, uint64_t number, struct ibv_sge *padding)
{
	for (size_t i = 0; i < sizeof(qp->memory.padding); i++)
		qp->memory.padding[i] = i;
	*padding = (struct ibv_sge){ (uintptr_t)qp->memory.padding,
				     message_length(number) - sizeof(number), qp->mr->lkey };
}

static void post(struct program_srq *srq, unsigned int index)
{
	uint8_t *buffer = srq->buffers[index];
	struct ibv_sge sges[] = {
		{ (uintptr_t)buffer, FIRST_SGE, srq->mr->lkey },
		{ (uintptr_t)buffer + FIRST_SGE, SRQ_MESSAGE_MAX - FIRST_SGE, srq->mr->lkey },
	};
	struct ibv_recv_wr *bad, wr = { RECEIVE_ID | index, NULL, sges, ARRAY_SIZE(sges) };

	for (size_t i = 0; i < SRQ_MESSAGE_MAX; i++)
		REQUIRE(buffer[i] == RESTING, "a buffer that was not posted has been written to");
	REQUIRE(!ibv_post_srq_recv(srq->verbs, &wr, &bad), "cannot post to the SRQ");
	srq->is_posted[index] = true;
	srq->posted++;
}

void program_srq_refill(struct program *program)
{
	struct program_srq *srq = &program->srq;

	program_enter(program);
	for (; srq->posted < srq->wanted; srq->next = (srq->next + 1) % ARRAY_SIZE(srq->buffers))
		if (!srq->is_posted[srq->next])
			post(srq, srq->next);
}

void program_srq_open(struct program *program)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = DEPTH, .max_sge = 2 } };
	struct program_srq *srq = &program->srq;

	memset(srq->buffers, RESTING, sizeof(srq->buffers));
	srq->mr = adopt_ibv_reg_mr(program->pd, srq->buffers, sizeof(srq->buffers),
				   IBV_ACCESS_LOCAL_WRITE);
	srq->verbs = adopt_ibv_create_srq(program->pd, &attr);
	REQUIRE(srq->mr && srq->verbs, "no SRQ");
	srq->wanted = program->shape.posts_late ? 0 : program->shape.srq_receives;
	program_srq_refill(program);
}

void program_srq_close(struct program *program)
{
	REQUIRE(!adopt_ibv_destroy_srq(program->srq.verbs) && !adopt_ibv_dereg_mr(program->srq.mr),
		"the SRQ cannot be destroyed");
}

bool program_srq_take(struct program *program, const struct ibv_wc *wc, uint64_t number)
{
	struct program_srq *srq = &program->srq;
	uint64_t index = wc->wr_id & ~RECEIVE_ID;
	uint8_t *buffer;
	bool is_right;

	REQUIRE(index < ARRAY_SIZE(srq->buffers) && srq->is_posted[index],
		"receive %#llx completed, which is not posted", (unsigned long long)wc->wr_id);
	buffer = srq->buffers[index];
	is_right =
		wc->byte_len == message_length(number) && !memcmp(buffer, &number, sizeof(number));
	for (size_t i = sizeof(number); is_right && i < wc->byte_len; i++)
		is_right = buffer[i] == (uint8_t)(i - sizeof(number));
	memset(buffer, RESTING, SRQ_MESSAGE_MAX);
	srq->is_posted[index] = false;
	srq->posted--;
	return wc->status || is_right;
}

const struct adopted_srq *layer_srq(const struct program *program)
{
	return object_find(program->srq.verbs);
}
