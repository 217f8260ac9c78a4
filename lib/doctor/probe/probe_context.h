/*
 * One side's RDMA resources for an examination. Each pair of rails is a track of four lanes: a QP
 * for each direction and each handshake, so that one which fails takes no other with it.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "lib/doctor/probe/session.h"
#include "lib/doctor/rules/host_view.h"
#include "lib/verbs/qp.h"

#define RESOLVE_TIME (1500 * MSEC)
#define TEST_QP_DEPTH 8
/* A WRITE fails after 7 x 134 ms. Soft-RoCE takes a count of 7 as for ever. */
#define TEST_QP_ACK_TIMEOUT 15
#define TEST_QP_RETRY_COUNT 6

struct probe_device {
	struct ibv_context *verbs;
	struct scratch_pd pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
};

enum test_qp_state {
	TEST_QP_IDLE,
	TEST_QP_RESOLVING,
	TEST_QP_CONNECTING,
	TEST_QP_PROBING,
	TEST_QP_TIMING,
};

struct test_qp {
	struct address_pair *pair;
	enum test_qp_state state;
	struct rdma_cm_id *id; /* of a CM lane */
	struct ibv_qp *qp;
	struct qp_info info;
	unsigned int attempts;
	uint32_t size, completed;
	usec_t posted, due;
	struct probe_result result;
};

struct address_pair {
	struct probe_context *context;
	struct address local, remote;
	const struct endpoint *own; /* NULL if the address is not ours */
	uint16_t mtu;
	struct probe_device *device;
	struct rdma_cm_id *listener;
	struct offer ours, theirs;
	struct test_qp test_qps[TEST_QP_ROLES][VIA_COUNT];
};

struct probe_context {
	struct host_view host;
	struct rdma_event_channel *channel;
	size_t device_count, pair_count;
	struct probe_device devices[PAIRS_MAX];
	struct address_pair pairs[PAIRS_MAX];
};

/* rig.c: making and ending things. What fails is noted in the track's offer. */
struct probe_context *probe_context_new(const struct facts *facts, const struct message *plan,
					int side);
void probe_context_free(struct probe_context *context);
/* Once the routes are resolved: the listeners and the direct QPs. */
void probe_context_create_qps(struct probe_context *context);
/* Once the other side's offers are in. */
void probe_context_connect_directly(struct probe_context *context);
void address_pair_fail(struct address_pair *pair, enum outcome failure, int error);
bool address_pair_is_usable(const struct address_pair *pair);
/* These return 0 or a negative errno. The QP is the CM's if the lane has an id. */
int test_qp_create(struct test_qp *test_qp);
int test_qp_post_receives(struct test_qp *test_qp);
int test_qp_post(struct test_qp *test_qp, enum ibv_wr_opcode opcode, uint32_t size);
void test_qp_close(struct test_qp *test_qp);

/* lane_cm.c */
void test_qp_resolve(struct test_qp *test_qp);
void test_qp_dial(struct test_qp *test_qp);
void test_qp_on_cm_silence(struct test_qp *test_qp);
void probe_context_take_cm_events(struct probe_context *context);

/* ladder.c: WRITEs of growing size, and the waiting that drives every lane. */
void test_qp_send_next_size(struct test_qp *test_qp);
void test_qp_finish(struct test_qp *test_qp, enum outcome outcome, uint32_t code);
void probe_context_start_size_steps(struct probe_context *context);
bool probe_context_is_busy(const struct probe_context *context);
/* Waits for something to happen and handles it. Returns whether `fd`, if not -1, is readable. */
bool probe_context_poll(struct probe_context *context, int fd, usec_t deadline);

/* transfer.c: the timed WRITEs, between two readings of the port's counters. */
void transfer_run(struct doctor_session *session, struct test_qp *test_qp, bool sending,
		  usec_t time_max, struct transfer *transfer);
