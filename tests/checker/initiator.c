/* The checker's sending half: posts requests of every shape, and checks their completions. */
#include <arpa/inet.h>
#include <stddef.h>
#include <string.h>

#include "tests/checker/state.h"

#define CHAIN_MAX 4

struct draft {
	struct ibv_send_wr wr;
	struct ibv_sge sges[CHECKER_SEND_SGE];
	struct message *message;
	struct request *request;
};

static uint32_t random_below(struct checker *checker, uint32_t bound)
{
	checker->plan.seed = checker->plan.seed * 6364136223846793005U + 1442695040888963407U;
	return (checker->plan.seed >> 33) % bound;
}

static void scatter(struct checker *checker, struct draft *draft, void *start, uint32_t length)
{
	uint32_t parts = length <= sizeof(uint64_t) || checker->single_sge
				 ? 1
				 : 1 + random_below(checker, 3);

	for (uint32_t i = 0, offset = 0; i < parts; offset += draft->sges[i++].length)
		draft->sges[i] = arena_sge(checker, (char *)start + offset,
					   i + 1 < parts ? length / parts : length - offset);
	draft->wr.num_sge = parts;
	draft->request->length = length;
}

static void draft_send(struct checker *checker, struct draft *draft)
{
	bool has_loan = checker->peer_loan == checker->loans_returned;
	struct header header = {
		.number = checker->messages_posted++,
		.length = random_below(checker,
				       random_below(checker, 2) ? 33 : checker->plan.largest + 1),
		.writes_posted = checker->writes_posted,
		.writes_completed = checker->totals.writes.done,
		.slots_released = checker->slots_released,
		.loan = checker->loan,
		.loan_key = checker->loan_region.rkey,
		.returns_loan = has_loan && !random_below(checker, 4),
		.receives_taken = checker->receives_taken,
	};

	checker->told_taken = header.receives_taken;
	draft->message->header = header;
	pattern_fill(draft->message->payload, header.length, STREAM_MESSAGE, header.number);
	scatter(checker, draft, draft->message, sizeof(header) + header.length);
	draft->wr.opcode = random_below(checker, 3) ? IBV_WR_SEND : IBV_WR_SEND_WITH_IMM;
	draft->wr.imm_data = htonl(header.number);
	draft->wr.send_flags = (header.returns_loan ? IBV_SEND_FENCE : 0) |
			       (!checker->single_sge && draft->request->length <= CHECKER_INLINE &&
						random_below(checker, 2)
					? IBV_SEND_INLINE
					: 0);
	/* Inline data is named by its virtual address, whatever the region's address is. */
	for (int i = 0; (draft->wr.send_flags & IBV_SEND_INLINE) && i < draft->wr.num_sge; i++)
		draft->sges[i].addr += (uintptr_t)&checker->arena - checker->arena_region.address;
	checker->loans_returned += header.returns_loan;
	if (header.returns_loan)
		checker->fence_end = checker->posted;
}

static void draft_write(struct checker *checker, struct draft *draft)
{
	uint32_t number = checker->writes_posted++, length = write_length(checker, number);

	pattern_fill(draft->message->payload, length, STREAM_WRITE, number);
	scatter(checker, draft, draft->message->payload, length);
	draft->wr.opcode =
		random_below(checker, 3) ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_WRITE_WITH_IMM;
	if (draft->wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		draft->wr.imm_data = htonl(checker->messages_posted++ << 8 | (uint8_t)(number + 1));
	draft->wr.wr.rdma.remote_addr = checker->peer.arena + offsetof(struct arena, slots) +
					(size_t)(number % SLOTS) * CHECKER_LARGEST;
	draft->wr.wr.rdma.rkey = checker->peer.arena_key;
}

static void draft_read(struct checker *checker, struct draft *draft)
{
	uint32_t length = 1 + random_below(checker, checker->plan.largest);

	memset(draft->message->payload, POISON, length);
	scatter(checker, draft, draft->message->payload, length);
	draft->request->loan = checker->peer_loan;
	draft->wr.opcode = IBV_WR_RDMA_READ;
	draft->wr.wr.rdma.remote_addr = checker->peer.loan;
	draft->wr.wr.rdma.rkey = checker->peer.loan_key;
}

static void draft_atomic(struct checker *checker, struct draft *draft)
{
	bool adds = random_below(checker, 3);

	scatter(checker, draft, draft->message, sizeof(uint64_t));
	draft->wr.opcode = adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
	draft->wr.wr.atomic.remote_addr = checker->peer.arena + offsetof(struct arena, counter);
	draft->wr.wr.atomic.rkey = checker->peer.arena_key;
	draft->wr.wr.atomic.compare_add = adds ? 1 : checker->atomics_posted;
	draft->wr.wr.atomic.swap = ++checker->atomics_posted;
}

/* The receives that the peer is known to have left. */
static uint16_t credits(const struct checker *checker)
{
	return checker->plan.paced ? checker->peer_taken + CHECKER_DEPTH - checker->messages_posted
				   : UINT16_MAX;
}

/* The last credit is kept for a SEND that grants credits, so the two ends never both wait. */
static unsigned int room_for_requests(const struct checker *checker)
{
	unsigned int room = CHECKER_DEPTH - (checker->posted - checker->retired);
	unsigned int usable = credits(checker);

	if (usable > 1 || (usable && checker->told_taken == (uint16_t)checker->receives_taken))
		usable--;
	return room < usable ? room : usable;
}

/* An empty queue is rare, so it is always used if an atomic needs one. */
static bool chooses_atomic(const struct checker *checker, uint32_t kind)
{
	if (checker->plan.suits_soft_roce)
		return checker->plan.atomics_percent && checker->posted == checker->retired;
	return kind < checker->plan.atomics_percent;
}

static bool may_read(const struct checker *checker)
{
	return checker->peer_loan == checker->loans_returned &&
	       (!checker->plan.suits_soft_roce || checker->retired >= checker->fence_end);
}

static void draft_any(struct checker *checker, struct draft *draft)
{
	uint32_t kind = random_below(checker, 100), place = checker->posted % CHECKER_DEPTH;
	bool must_send = credits(checker) == 1, atomic = chooses_atomic(checker, kind);

	*draft = (struct draft){ .wr = { .wr_id = checker->posted++, .sg_list = draft->sges },
				 .message = &checker->arena.outbox[place],
				 .request = &checker->requests[place] };
	if (!random_below(checker, checker->single_sge ? 24 : 12))
		checker->single_sge = !checker->single_sge;
	if (!must_send && atomic)
		draft_atomic(checker, draft);
	else if (!must_send && kind < 40 && checker->writes_posted < checker->peer_released + SLOTS)
		draft_write(checker, draft);
	else if (!must_send && kind >= 85 && may_read(checker))
		draft_read(checker, draft);
	else
		draft_send(checker, draft);
	draft->request->opcode = draft->wr.opcode;
	draft->request->signalled = !random_below(checker, checker->single_sge ? 2 : 4) ||
				    checker->posted - checker->retired == CHECKER_DEPTH;
	draft->wr.send_flags |= draft->request->signalled ? IBV_SEND_SIGNALED : 0;
}

/* Returns whether the connection took them all. */
static bool post_chain(struct checker *checker, unsigned int count)
{
	struct draft drafts[CHAIN_MAX];
	struct ibv_send_wr *bad;

	for (unsigned int i = 0; i < count; i++) {
		draft_any(checker, &drafts[i]);
		drafts[i].wr.next = i + 1 < count ? &drafts[i + 1].wr : NULL;
	}
	if (checker->ops->post_send(checker->conn, &drafts[0].wr, &bad)) {
		if (!checker->ops->may_refuse(checker->conn, false))
			record_violation(checker, "cannot post: %s", checker->ops->last_error());
		checker->posted = bad->wr_id;
		return false;
	}
	for (unsigned int i = 0; i < count; i++) /* the library must have copied inline data */
		if (drafts[i].wr.send_flags & IBV_SEND_INLINE)
			memset(drafts[i].message, POISON, drafts[i].request->length);
	return true;
}

void checker_post(struct checker *checker, unsigned int most)
{
	if (!checker->peer.arena)
		checker->ops->peer_greeting(checker->conn, &checker->peer);
	while (checker->peer.arena && most && room_for_requests(checker)) {
		unsigned int room = room_for_requests(checker);
		unsigned int count = 1 + random_below(checker, room < CHAIN_MAX ? room : CHAIN_MAX);

		count = count < most ? count : most;
		most -= count;
		if (!post_chain(checker, count))
			return;
	}
}

uint32_t checker_messages_posted(const struct checker *checker)
{
	return checker->messages_posted;
}

static void count_outcome(struct checker_count *count, enum ibv_wc_status status)
{
	count->done += status == IBV_WC_SUCCESS || status == RDMAC_WC_RESULT_LOST;
	count->unknown += status == RDMAC_WC_UNKNOWN;
}

static void retire(struct checker *checker, enum ibv_wc_status status)
{
	uint32_t place = checker->retired++ % CHECKER_DEPTH;
	const struct request *request = &checker->requests[place];
	const struct message *message = &checker->arena.outbox[place];
	struct checker_totals *totals = &checker->totals;
	uint64_t found;

	totals->not_run += status == RDMAC_WC_NOT_RUN;
	totals->results_lost += status == RDMAC_WC_RESULT_LOST;
	if (request->opcode == IBV_WR_RDMA_READ) {
		totals->reads += !status;
		if (!status &&
		    !pattern_matches(message->payload, request->length, STREAM_LOAN, request->loan))
			record_violation(checker, "a READ of loan %u brought other data",
					 request->loan);
	} else if (request->opcode > IBV_WR_RDMA_READ) {
		memcpy(&found, message, sizeof(found));
		if (!status && found != totals->atomics.done)
			record_violation(checker, "%s: atomic %u found the counter at %u",
					 found > totals->atomics.done ? "duplicate" : "lost",
					 (uint32_t)totals->atomics.done, (uint32_t)found);
		count_outcome(&totals->atomics, status);
	} else {
		if (request->opcode != IBV_WR_RDMA_WRITE)
			count_outcome(&totals->messages, status);
		if (request->opcode < IBV_WR_SEND)
			count_outcome(&totals->writes, status);
	}
}

static void retire_silent(struct checker *checker, uint64_t end)
{
	while (checker->retired < end) {
		if (checker->requests[checker->retired % CHECKER_DEPTH].signalled)
			record_violation(checker, "request %u never completed",
					 (uint32_t)checker->retired);
		retire(checker, IBV_WC_SUCCESS);
	}
}

void initiator_take(struct checker *checker, const struct ibv_wc *wc)
{
	enum ibv_wc_status status = wc->status;

	if (wc->wr_id < checker->retired || wc->wr_id >= checker->posted) {
		record_violation(checker, "request %u completed out of order", (uint32_t)wc->wr_id);
		return;
	}
	if (!status && !checker->requests[wc->wr_id % CHECKER_DEPTH].signalled)
		record_violation(checker, "unsignalled request %u completed", (uint32_t)wc->wr_id);
	if (status && status != RDMAC_WC_NOT_RUN && status != RDMAC_WC_UNKNOWN &&
	    status != RDMAC_WC_RESULT_LOST)
		record_violation(checker, "request %u failed: %s", (uint32_t)wc->wr_id,
				 checker->ops->status_text(status));
	retire_silent(checker, wc->wr_id);
	retire(checker, status);
}

void initiator_conclude(struct checker *checker)
{
	retire_silent(checker, checker->posted);
}
