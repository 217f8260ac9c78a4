/* The checker's private state, shared by checker.c and initiator.c. */
#pragma once

#include "tests/checker/checker.h"

#define SLOTS 8
#define RECEIVE_ID ((uint64_t)1 << 63)
#define POISON 0

struct header {
	uint32_t number, length;
	uint32_t writes_posted, writes_completed; /* by its sender */
	uint32_t slots_released;
	uint32_t loan, loan_key; /* that its sender offers */
	uint16_t returns_loan;
	uint16_t receives_taken; /* by its sender, which has posted each of them again */
};

struct message {
	struct header header;
	uint8_t payload[CHECKER_LARGEST];
};

struct arena {
	uint64_t counter;
	uint8_t slots[SLOTS][CHECKER_LARGEST];
	struct message inbox[CHECKER_DEPTH], outbox[CHECKER_DEPTH];
};

struct request {
	enum ibv_wr_opcode opcode;
	uint32_t length, loan;
	bool signalled;
};

struct checker {
	struct arena arena;
	uint8_t loan_bytes[CHECKER_LARGEST];
	struct checker_plan plan;
	bool single_sge; /* for now, post only requests of one SGE that are not inline */
	struct checker_totals totals;
	const struct checker_ops *ops;
	void *domain, *conn;
	struct checker_region arena_region, loan_region;
	struct checker_greeting peer;

	struct request requests[CHECKER_DEPTH];
	uint64_t posted, retired, atomics_posted;
	uint64_t fence_end; /* `posted`, just after the last fenced request */
	uint32_t messages_posted, writes_posted, loans_returned;
	uint32_t peer_released, peer_loan;
	uint16_t told_taken, peer_taken;

	uint64_t receives_taken;
	uint32_t slots_released, loan;
};

enum stream {
	STREAM_MESSAGE,
	STREAM_WRITE,
	STREAM_LOAN,
};

/* No byte of a pattern is POISON. */
void pattern_fill(uint8_t *bytes, uint32_t length, enum stream stream, uint32_t number);
bool pattern_matches(const uint8_t *bytes, uint32_t length, enum stream stream, uint32_t number);
/* The SGE for some bytes of the arena. */
struct ibv_sge arena_sge(const struct checker *checker, const void *start, uint32_t length);
uint32_t write_length(const struct checker *checker, uint32_t number);
void record_violation(struct checker *checker, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

void initiator_take(struct checker *checker, const struct ibv_wc *wc);
void initiator_conclude(struct checker *checker);
