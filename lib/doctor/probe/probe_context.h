/*
 * One side's RDMA resources for a probe run. Each pair of addresses has four test QPs: one to send
 * and one to receive, each connected both directly and through the CM. A QP that fails therefore
 * does not affect another probe.
 *
 * Everything runs on one thread, and probe_context_poll() drives all of the QPs at once.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "lib/doctor/probe/session.h"
#include "lib/doctor/rules/host_view.h"
#include "lib/verbs/qp.h"

#define RESOLVE_TIME (1500 * MSEC)
#define TEST_QP_DEPTH 8
/* A lost WRITE fails after 7 x 134 ms. Soft-RoCE would retry for ever with a count of 7. */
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
	TEST_QP_SENDING_EMPTY,
	TEST_QP_TIMING,
};

struct test_qp {
	struct address_pair *pair;
	enum test_qp_state state;
	struct rdma_cm_id *id; /* only while the CM connects it */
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
	struct optional_number planned_class;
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

/* probe_context.c creates and destroys resources. It records failures in the pair's offer. */
struct probe_context *probe_context_new(const struct facts *facts, const struct message *plan,
					int side);
void probe_context_free(struct probe_context *context);
/* Creates the listeners and the direct QPs, once the routes are resolved. */
void probe_context_create_qps(struct probe_context *context);
/* Connects the direct QPs, once the other side's offers have arrived. */
void probe_context_connect_directly(struct probe_context *context);
void address_pair_fail(struct address_pair *pair, enum outcome failure, int error);
bool address_pair_is_usable(const struct address_pair *pair);
bool address_pair_is_roce(const struct address_pair *pair);
/* These return 0 or a negative errno. If the test QP has a cm_id, librdmacm creates the QP. */
int test_qp_create(struct test_qp *test_qp);
int test_qp_post_receives(struct test_qp *test_qp);
int test_qp_post(struct test_qp *test_qp, enum ibv_wr_opcode opcode, uint32_t size);
void test_qp_close(struct test_qp *test_qp);

/* cm_qp.c connects QPs through the CM. */
/* Does nothing if the class is unknown. Returns 0 or a negative errno. */
int cm_id_set_traffic_class(struct rdma_cm_id *id, struct optional_number traffic_class);
void test_qp_resolve(struct test_qp *test_qp);
void test_qp_dial(struct test_qp *test_qp);
void test_qp_on_cm_silence(struct test_qp *test_qp);
void probe_context_take_cm_events(struct probe_context *context);

/* size_steps.c sends the WRITEs of growing size, and has the event loop. */
void test_qp_send_next_size(struct test_qp *test_qp);
void test_qp_finish(struct test_qp *test_qp, enum outcome outcome, uint32_t code);
void probe_context_start_size_steps(struct probe_context *context);
bool probe_context_is_busy(const struct probe_context *context);
/* Waits for events and handles them. Returns whether `fd`, which may be -1, is readable. */
bool probe_context_poll(struct probe_context *context, int fd, usec_t deadline);

/* transfer.c times WRITEs between two readings of the port's counters. */
void transfer_run(struct doctor_session *session, struct test_qp *test_qp, bool sending,
		  usec_t time_max, struct transfer *transfer);
