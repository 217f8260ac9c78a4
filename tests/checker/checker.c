/* Sets the checker up, and checks the messages and WRITEs that arrive from the peer. */
#include <arpa/inet.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/checker/state.h"

static uint8_t pattern_byte(uint32_t offset, enum stream stream, uint32_t number)
{
	return ((offset + 1) * 0x9e3779b1U + (3 * number + stream) * 0x85ebca6bU) >> 24 | 1;
}

void pattern_fill(uint8_t *bytes, uint32_t length, enum stream stream, uint32_t number)
{
	for (uint32_t i = 0; i < length; i++)
		bytes[i] = pattern_byte(i, stream, number);
}

bool pattern_matches(const uint8_t *bytes, uint32_t length, enum stream stream, uint32_t number)
{
	for (uint32_t i = 0; i < length; i++)
		if (bytes[i] != pattern_byte(i, stream, number))
			return false;
	return true;
}

uint32_t write_length(const struct checker *checker, uint32_t number)
{
	/* Every fourth length is a whole number of packets at some MTUs. */
	if (number % 4 == 3)
		return checker->plan.largest / 512 * 512;
	return 8 + (number + 1) * 2654435761U % (checker->plan.largest - 7);
}

void record_violation(struct checker *checker, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (!checker->totals.violation[0])
		vsnprintf(checker->totals.violation, sizeof(checker->totals.violation), format,
			  arguments);
	va_end(arguments);
}

struct ibv_sge arena_sge(const struct checker *checker, const void *start, uint32_t length)
{
	uint64_t offset = (uintptr_t)start - (uintptr_t)&checker->arena;

	return (struct ibv_sge){ checker->arena_region.address + offset, length,
				 checker->arena_region.lkey };
}

static void deregister(const struct checker *checker, struct checker_region *region)
{
	if (region->handle)
		checker->ops->dereg(region->handle);
	*region = (struct checker_region){ 0 };
}

static int offer_loan(struct checker *checker)
{
	if (!checker->plan.keeps_loan_key)
		deregister(checker, &checker->loan_region);
	pattern_fill(checker->loan_bytes, checker->plan.largest, STREAM_LOAN, checker->loan);
	if (checker->loan_region.handle)
		return 0;
	return checker->ops->reg(checker->domain, checker->loan_bytes, checker->plan.largest,
				 IBV_ACCESS_REMOTE_READ, &checker->loan_region);
}

struct checker *checker_new_on(const struct checker_ops *ops, void *domain,
			       const struct checker_plan *plan)
{
	struct checker *checker = calloc(1, sizeof(*checker));

	if (!checker)
		return NULL;
	checker->plan = *plan;
	checker->ops = ops;
	checker->domain = domain;
	if (!ops->reg(domain, &checker->arena, sizeof(checker->arena),
		      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
		      &checker->arena_region) &&
	    !offer_loan(checker))
		return checker;
	checker_free(checker);
	return NULL;
}

void checker_free(struct checker *checker)
{
	if (!checker)
		return;
	deregister(checker, &checker->arena_region);
	deregister(checker, &checker->loan_region);
	free(checker);
}

struct checker_greeting checker_greeting(const struct checker *checker)
{
	return (struct checker_greeting){ checker->arena_region.address,
					  checker->loan_region.address, checker->arena_region.rkey,
					  checker->loan_region.rkey };
}

const struct checker_totals *checker_totals(const struct checker *checker)
{
	return &checker->totals;
}

static void post_receive(struct checker *checker, uint64_t number)
{
	struct message *message = &checker->arena.inbox[number % CHECKER_DEPTH];
	struct ibv_sge sges[] = { arena_sge(checker, &message->header, sizeof(message->header)),
				  arena_sge(checker, message->payload, checker->plan.largest) };
	struct ibv_recv_wr wr = { RECEIVE_ID | number, NULL, sges, 2 };

	message->header.number = UINT32_MAX;
	if (checker->ops->post_recv(checker->conn, &wr) &&
	    !checker->ops->may_refuse(checker->conn, true))
		record_violation(checker, "cannot post a receive: %s", checker->ops->last_error());
}

void checker_attach(struct checker *checker, void *conn)
{
	checker->conn = conn;
	for (int i = 0; i < CHECKER_DEPTH; i++)
		post_receive(checker, i);
}

static bool slot_is_clean(const struct checker *checker, uint32_t number)
{
	for (uint32_t i = 0; i < checker->plan.largest; i++)
		if (checker->arena.slots[number % SLOTS][i] != POISON)
			return false;
	return true;
}

static void check_writes(struct checker *checker, uint32_t posted)
{
	for (uint64_t *next = &checker->totals.writes.arrived; *next < posted; ++*next) {
		uint8_t *slot = checker->arena.slots[*next % SLOTS];
		uint32_t length = write_length(checker, *next);

		if (!pattern_matches(slot, length, STREAM_WRITE, *next))
			record_violation(checker, "WRITE %u was lost or damaged", (uint32_t)*next);
		for (uint32_t i = 0; i < length; i++)
			slot[i] = POISON;
	}
}

static void release_slots(struct checker *checker, uint32_t completed)
{
	for (; checker->slots_released < completed; checker->slots_released++)
		if (!slot_is_clean(checker, checker->slots_released))
			record_violation(checker, "duplicate: WRITE %u ran again",
					 checker->slots_released);
}

static bool number_is_next(struct checker *checker, uint32_t number, uint32_t mask)
{
	uint32_t expected = checker->totals.messages.arrived++;
	uint32_t ahead = (number - expected) & mask;

	if (ahead)
		record_violation(checker, "%s: message %u came in place of %u",
				 ahead > mask / 2 ? "duplicate" : "lost", number, expected & mask);
	return !ahead;
}

static void check_message(struct checker *checker, const struct message *message,
			  const struct ibv_wc *wc)
{
	const struct header *header = &message->header;

	if (!number_is_next(checker, header->number, UINT32_MAX))
		return;
	if (wc->byte_len != sizeof(*header) + header->length ||
	    !pattern_matches(message->payload, header->length, STREAM_MESSAGE, header->number) ||
	    ((wc->wc_flags & IBV_WC_WITH_IMM) && ntohl(wc->imm_data) != header->number))
		record_violation(checker, "message %u was damaged", header->number);
	check_writes(checker, header->writes_posted);
	release_slots(checker, header->writes_completed);
	checker->peer_released = header->slots_released;
	checker->peer_taken = header->receives_taken;
	checker->peer_loan = header->loan;
	checker->peer.loan_key = header->loan_key;
	checker->loan += header->returns_loan;
	if (header->returns_loan && offer_loan(checker))
		record_violation(checker, "%s", checker->ops->last_error());
}

void checker_take(struct checker *checker, const struct ibv_wc *wc)
{
	uint64_t number = checker->receives_taken;

	if (!(wc->wr_id & RECEIVE_ID)) {
		initiator_take(checker, wc);
		return;
	}
	checker->receives_taken++;
	if (wc->wr_id != (RECEIVE_ID | number) || (wc->status && wc->status != RDMAC_WC_NOT_RUN))
		record_violation(checker, "a receive came out of order, or with status %d",
				 wc->status);
	if (wc->status)
		return;
	if (wc->opcode == IBV_WC_RECV)
		check_message(checker, &checker->arena.inbox[number % CHECKER_DEPTH], wc);
	else if (number_is_next(checker, ntohl(wc->imm_data) >> 8, 0xffffff))
		check_writes(checker, checker->totals.writes.arrived +
					      (uint8_t)(ntohl(wc->imm_data) -
							checker->totals.writes.arrived));
	post_receive(checker, number + CHECKER_DEPTH);
}

void checker_conclude(struct checker *checker)
{
	uint32_t told = checker->totals.writes.arrived, end = checker->slots_released + SLOTS;

	initiator_conclude(checker);
	checker->totals.atomics.arrived = checker->arena.counter;
	release_slots(checker, told);
	for (uint32_t number = told; number < end; number++)
		if (!slot_is_clean(checker, number))
			checker->totals.writes.arrived = number + 1;
}
