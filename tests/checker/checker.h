/*
 * The checker is a workload that notices any request that is lost, repeated or reordered on a
 * connection. One runs at each end, in the simulation or in the lab. It reaches the connection
 * through struct checker_ops: managed.c has those for the library's public API.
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
	bool keeps_loan_key; /* changes only the loan's content, and registers it once */
	/*
	 * Avoids what bare Soft-RoCE cannot retransmit: an atomic behind any request, and a READ
	 * behind a fenced one. On a managed connection the library does that.
	 */
	bool suits_soft_roce;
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

/* What each end must learn of the other before it posts. */
struct checker_greeting {
	uint64_t arena, loan;
	uint32_t arena_key, loan_key;
};

struct checker_region {
	void *handle;	  /* NULL while it is not registered */
	uint64_t address; /* by which requests name its first byte */
	uint32_t lkey, rkey;
};

/* Those that return an int return 0 on success. */
struct checker_ops {
	int (*reg)(void *domain, void *start, size_t length, int access,
		   struct checker_region *region);
	void (*dereg)(void *handle);
	int (*post_send)(void *conn, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
	int (*post_recv)(void *conn, struct ibv_recv_wr *wr);
	/* Leaves `greeting` alone if the peer's has not come yet. */
	void (*peer_greeting)(void *conn, struct checker_greeting *greeting);
	/* Whether the connection has ended so far that it may refuse a send, or a receive. */
	bool (*may_refuse)(void *conn, bool receive);
	const char *(*last_error)(void);
	const char *(*status_text)(enum ibv_wc_status status);
};

/* The queues that the checker needs, each CHECKER_DEPTH deep. */
#define CHECKER_SEND_SGE 3
#define CHECKER_RECV_SGE 2
#define CHECKER_INLINE 64

struct checker;

/* NULL on failure. */
struct checker *checker_new_on(const struct checker_ops *ops, void *domain,
			       const struct checker_plan *plan);
struct checker_greeting checker_greeting(const struct checker *checker);

/*
 * For a managed connection. Also sets the options that the checker needs. On failure it returns
 * NULL; see rdmac_last_error().
 */
struct checker *checker_new(struct rdmac_domain *domain, const struct checker_plan *plan,
			    struct rdmac_options *options);
void checker_free(struct checker *checker);
void checker_attach(struct checker *checker, void *conn);
/* Posts up to that many requests, as the queue allows. */
void checker_post(struct checker *checker, unsigned int most);
/* Unlike the totals, this counts those that are not known to have completed. */
uint32_t checker_messages_posted(const struct checker *checker);
void checker_take(struct checker *checker, const struct ibv_wc *wc);
/* Makes the final checks. Call it when the connection is closed and fully polled. */
void checker_conclude(struct checker *checker);
const struct checker_totals *checker_totals(const struct checker *checker);
