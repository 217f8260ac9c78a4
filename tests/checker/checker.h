/*
 * The checker is a workload that notices any request that is lost, repeated or reordered on a
 * managed connection. One runs at each end. It uses only the public API, so both the simulation and
 * the lab run it.
 *
 * - Messages are numbered, and filled with a pattern derived from their number.
 * - A WRITE goes to a slot, which the receiver clears when a later message announces the WRITE. The
 *   receiver checks the slot again after the writer has seen the completion. If it is no longer
 *   clear, the WRITE ran twice.
 * - READs fetch a buffer that the peer has lent, called the loan. A fenced SEND returns it, and the
 *   lender then changes its content and its key, so a READ that runs again gets wrong data. This
 *   also keeps registering new keys.
 * - Atomics increment a counter, and each must return the number of atomics that ran before it.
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
	bool paced; /* sends a message only when the peer has said that a receive is posted */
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

/*
 * Also sets the options that the checker needs. On failure it returns NULL; see rdmac_last_error().
 */
struct checker *checker_new(struct rdmac_domain *domain, const struct checker_plan *plan,
			    struct rdmac_options *options);
void checker_free(struct checker *checker);
void checker_attach(struct checker *checker, struct rdmac_conn *conn);
/* Posts up to that many requests, as the queue allows. */
void checker_post(struct checker *checker, unsigned int most);
void checker_take(struct checker *checker, const struct ibv_wc *wc);
/* Makes the final checks. Call it when the connection is closed and fully polled. */
void checker_conclude(struct checker *checker);
const struct checker_totals *checker_totals(const struct checker *checker);
