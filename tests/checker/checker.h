/*
 * One end of a workload that notices anything lost, repeated or out of order on a managed
 * connection. The simulation and the lab both run it, through the public API only.
 *
 * - Messages are numbered, and filled with a pattern of their number.
 * - A WRITE goes to a slot that the receiver overwrites once a message tells of it. The slot is
 *   looked at again when the writer has seen the WRITE complete, so a repeat shows.
 * - READs fetch a loan. A fenced SEND returns it, and the lender then changes both its content and
 *   its key, so a READ that ran again shows, and keys are registered all the time.
 * - Atomics count up, and each must return the number that ran before it.
 */
#pragma once

#include <rdmaclient.h>
#include <stdbool.h>

#define CHECKER_DEPTH 16
#define CHECKER_LARGEST 5000

struct checker_plan {
	uint64_t seed;
	uint32_t largest; /* payload; the same at both ends */
	unsigned int atomics_percent;
};

struct checker_count {
	uint64_t done, unknown; /* of this end's requests, as they were reported */
	uint64_t arrived;	/* of the peer's, as memory shows */
};

struct checker_totals {
	struct checker_count messages, writes, atomics;
	uint64_t reads, results_lost, not_run;
	char violation[160]; /* the first */
};

struct checker;

/* It adds what it needs to the options. NULL, with the library's last error, if it cannot. */
struct checker *checker_new(struct rdmac_domain *domain, const struct checker_plan *plan,
			    struct rdmac_options *options);
void checker_free(struct checker *checker);
void checker_attach(struct checker *checker, struct rdmac_conn *conn);
/* Posts up to that many requests, as the queue allows. */
void checker_post(struct checker *checker, unsigned int most);
void checker_take(struct checker *checker, const struct ibv_wc *wc);
/* The connection has closed, and its completions have all been taken. */
void checker_conclude(struct checker *checker);
const struct checker_totals *checker_totals(const struct checker *checker);
