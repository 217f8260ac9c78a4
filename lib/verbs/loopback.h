/*
 * Two QPs of one port that are connected to each other, with one CQ and one buffer. Each part of
 * the self-test uses a new pair. A request is known by its wr_id, which is a small number.
 */
#pragma once

#include "lib/base/util.h"
#include "lib/verbs/qp.h"

/* Chosen so that the PSN wraps within the first few packets. */
#define LOOPBACK_FIRST_PSN (PSN_MASK - 1)
#define LOOPBACK_ACK_TIMEOUT 12
#define LOOPBACK_RETRIES 6
#define LOOPBACK_IDS 8
/* The receive that loopback_stop_responder() posts. */
#define LOOPBACK_MARKER (LOOPBACK_IDS - 1)
#define LOOPBACK_PENDING (-1)

/* Where the pairs are made, and how they wait. */
struct loopback_port {
	const struct scratch_pd *pd;
	struct ah_attr self;
	void (*pause)(usec_t duration);
	usec_t patience; /* all the pauses of one pair add up to this, at most */
};

struct loopback {
	const struct loopback_port *port;
	usec_t patience_left;
	struct ibv_cq *cq;
	struct ibv_qp *requester, *responder;
	struct ibv_mr *mr; /* zeroed, and open to every kind of request */
	bool atomics, ece;
	int statuses[LOOPBACK_IDS]; /* of the first completion with each wr_id */
};

/* Call loopback_close() even if this fails. `depth` is the number of sends. */
int loopback_open(struct loopback *pair, const struct loopback_port *port, size_t size,
		  unsigned int depth);
void loopback_close(struct loopback *pair);

/* Fills in a signalled request between the start of the buffer and its second half. */
void loopback_request(const struct loopback *pair, enum ibv_wr_opcode opcode, uint32_t length,
		      uint64_t id, struct ibv_send_wr *wr, struct ibv_sge *sge);
/* Posts such a request, with these flags in place of IBV_SEND_SIGNALED. */
int loopback_post(const struct loopback *pair, enum ibv_wr_opcode opcode, uint32_t length,
		  uint64_t id, unsigned int flags);
/* Waits a moment and polls. Returns false if the pair's patience has run out. */
bool loopback_pause(struct loopback *pair);
/* Returns the request's status, or LOOPBACK_PENDING if it did not complete in time. */
int loopback_await(struct loopback *pair, uint64_t id);
/* Moves the responder to ERR and drains it, as managed mode does before it reads rq_psn. */
void loopback_stop_responder(struct loopback *pair);
