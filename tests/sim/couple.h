/* Two applications that run the checker over one managed connection. */
#pragma once

#include "tests/checker/checker.h"
#include "tests/sim/sockets.h"

struct side {
	struct couple *couple;
	struct process process;
	struct rdmac_options *options;
	struct rdmac_listener *listener;
	struct rdmac_group *group;
	struct rdmac_conn *conn;
	struct checker *checker;
	struct timer turn;
	long to_post; /* -1: without end */
	bool closed, killed, ended_it;
	const char *ending;
	struct fault last_fault;
	unsigned int recoveries;
};

struct habits {
	bool forces_fallback, repeats_writes, loses_results, stays;
	unsigned int atomics_percent;
	usec_t think; /* the longest time between two turns */
};

struct couple {
	struct side sides[2]; /* by enum role */
	struct habits habits;
	bool may_doubt; /* the fallback is in force */
	bool expects_config_errors;
};

void couple_start(struct couple *couple, struct host *dialler, struct host *acceptor,
		  const char *address, uint16_t port, const struct habits *habits);
bool couple_is_ready(const struct couple *couple);
bool couple_is_closed(const struct couple *couple);
/* Holds each end's reports against what the other's memory shows, then ends both processes. */
void couple_judge(struct couple *couple);
const char *couple_mistake(const struct couple *couple);
void side_close(struct side *side, bool gracefully);
void side_kill(struct side *side);
