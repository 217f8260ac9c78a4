/*
 * Two simulated applications that run the checker over one managed connection.
 *
 * Each side takes turns on a timer: it polls, reads its events and posts more requests. The test
 * fails if the checker reports a violation, or if the connection ends without a valid reason.
 */
#pragma once

#include "tests/checker/checker.h"
#include "tests/sim/sockets.h"

struct side {
	struct checker_pair *pair;
	struct process process;
	struct rdmac_options *options;
	struct rdmac_listener *listener;
	struct rdmac_group *group;
	struct rdmac_conn *conn;
	struct checker *checker;
	struct timer turn;
	long to_post; /* requests still to post; -1 means no limit */
	bool closed, killed, ended_it;
	const char *ending;
	struct fault last_fault;
	unsigned int recoveries;
};

struct workload {
	bool forces_fallback, repeats_writes, loses_results, stays;
	unsigned int atomics_percent;
	usec_t idle_max; /* the longest time between two turns */
	int stall_ms;	 /* 0 means no limit */
};

struct checker_pair {
	struct side sides[2]; /* by enum role */
	struct workload workload;
	bool may_doubt;	 /* rq_psn is not trusted, so a request may end in doubt */
	bool may_expire; /* the stall limit may end it */
	bool expects_violations;
};

void pair_start(struct checker_pair *pair, struct host *dialler, struct host *acceptor,
		const char *address, uint16_t port, const struct workload *workload);
bool pair_is_ready(const struct checker_pair *pair);
bool pair_is_closed(const struct checker_pair *pair);
/* Compares each side's completions with the other's memory, then ends both processes. */
void pair_verify(struct checker_pair *pair);
/* The same for one direction of any two checkers. */
void verify_totals(const struct checker *from, const struct checker *to);
const char *pair_violation(const struct checker_pair *pair);
void side_close(struct side *side, bool gracefully);
void side_kill(struct side *side);
