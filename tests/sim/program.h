/*
 * A simulated program on plain verbs, under the real adoption layer.
 *
 * It calls the layer's adopt_*() functions where a real program would reach them through the
 * preloaded library. The layer's one global, `process`, is swapped whenever another program runs.
 *
 * A program takes turns on a timer. Each of its QPs runs the checker, or sends numbered messages.
 * The test fails if a completion is lost, repeated or out of order, or is not one that verbs gives.
 */
#pragma once

#include "lib/adopt/qp.h"
#include "tests/checker/checker.h"
#include "tests/sim/rc.h"
#include "tests/sim/sockets.h"

#define CHECK(condition) REQUIRE(condition, "line %d: %s", __LINE__, #condition)
#define AWAIT(condition)                                                                           \
	for (usec_t until = world.now + WAIT_LIMIT; !(condition); world_run(2 * MSEC))             \
	REQUIRE(world.now < until, "line %d: never %s", __LINE__, #condition)
#define WAIT_LIMIT (30 * SECOND)

#define PROGRAM_QPS 2
#define RECEIVE_ID ((uint64_t)1 << 63)
#define SRQ_MESSAGE_MAX 1200
#define DEPTH CHECKER_DEPTH
#define ENDLESS UINT_MAX
#define ACCESS_ALL                                                                                 \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |               \
	 IBV_ACCESS_REMOTE_ATOMIC)

enum cq_layout {
	CQ_PER_QUEUE,
	CQ_PER_QP,
	CQ_PER_DIRECTION, /* all QPs share one for sends and one for receives */
	CQ_FOR_ALL,
	CQ_LAYOUTS,
};

struct shape {
	unsigned int qps;
	enum cq_layout layout;
	bool sleeps; /* it polls a CQ only after that CQ's event */
	bool signals_all;
	bool stays_in_rtr;
	unsigned int srq_receives; /* its QPs share an SRQ with so many, for numbered messages */
	bool posts_late;	   /* to its SRQ: only once a test sets `wanted` */
	unsigned int access;	   /* that its QPs grant */
	struct checker_plan plan;  /* with a `largest` of 0, it sends numbered messages instead */
	usec_t idle_max;	   /* the longest time between two turns */
};

struct queue_counts {
	uint64_t posted, completed, succeeded;
	enum ibv_wc_status first_error;
	uint32_t vendor_err;
};

struct program_qp {
	struct program *program;
	struct program_qp *peer;
	struct ibv_qp *verbs;
	uint32_t psn;
	bool may_send;
	struct queue_counts sends, receives;
	bool signalled[DEPTH]; /* as the checker asked */
	unsigned int async_events;

	struct checker *checker;
	struct checker_greeting peer_greeting;
	unsigned int to_send; /* numbered messages, or ENDLESS */
	bool receives_no_more;
	uint64_t messages_posted;
	struct ibv_mr *mr;
	struct {
		uint64_t in[DEPTH], out[DEPTH];
		uint8_t padding[SRQ_MESSAGE_MAX]; /* a message to an SRQ may have several packets */
	} memory;
};

struct program_srq {
	struct ibv_srq *verbs;
	struct ibv_mr *mr;
	uint8_t buffers[2 * DEPTH][SRQ_MESSAGE_MAX];
	bool is_posted[2 * DEPTH];
	unsigned int wanted, posted, next, limit_events;
};

struct program {
	struct process process;
	struct adopted_process layer; /* while another program runs */
	struct shape shape;
	struct nic *nic;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cqs[2 * PROGRAM_QPS];
	struct program_qp qps[PROGRAM_QPS];
	struct program_srq srq;
	struct timer turn;
	bool has_ended;
};

enum departure {
	DEPARTURE_TIDY,	 /* it destroys each object, and then closes the device */
	DEPARTURE_CLOSE, /* it only closes the device */
	DEPARTURE_KILL,
	DEPARTURES,
};

/* If set, it is called before a violation of the checker's, or a wrong message, fails the test. */
extern void (*on_violation)(const char *text);

/* Call it once, before run_seeds(). */
void programs_prepare(void);
/* Draws how the CQs are laid out and waited for. */
struct shape shape_at_random(void);
/* Its QPs are left in INIT, with their receives posted. */
void program_start(struct program *program, struct nic *nic, const struct shape *shape);
void program_end(struct program *program, enum departure departure);
void program_take_turn(struct program *program);
/* Call it before any verb of that program's. */
void program_enter(struct program *program);

void program_qp_create(struct program *program, struct program_qp *qp);
/* Takes a QP from RESET to INIT, with new counts. */
void program_qp_open(struct program_qp *qp);
/* Connects one end. Returns false if the device refuses. */
bool program_qp_connect(struct program_qp *qp, struct program_qp *peer);
/* Moves it to RTS, as connecting does unless the program stays in RTR. */
bool program_qp_start_sends(struct program_qp *qp);
void program_qp_move(struct program_qp *qp, enum ibv_qp_state state);
void program_qp_destroy(struct program_qp *qp);
/* Posts one signalled request, and returns what ibv_post_send() does. */
int program_qp_post(struct program_qp *qp, struct ibv_send_wr wr);
void program_qp_send_message(struct program_qp *qp);
/* Fills the receive queue for numbered messages. */
void program_qp_post_receives(struct program_qp *qp);
enum ibv_qp_state program_qp_state(struct program_qp *qp);
/* Whether a signalled send has yet to complete. */
bool program_qp_awaits_send(const struct program_qp *qp);
bool program_qp_has_failed(const struct program_qp *qp);
/* Whether all its numbered messages have been sent and received. */
bool program_qp_has_delivered(const struct program_qp *qp);

/* program_srq.c */
void program_srq_open(struct program *program);
void program_srq_close(struct program *program);
/* Posts receives until `wanted` are outstanding. */
void program_srq_refill(struct program *program);
/* Gives what follows the number in a message to an SRQ. */
void program_srq_message(struct program_qp *qp, uint64_t number, struct ibv_sge *padding);
/* Returns false if the receive has succeeded, and is not that message. */
bool program_srq_take(struct program *program, const struct ibv_wc *wc, uint64_t number);

/* What the layer knows, which a real program cannot see. */
struct adopted_qp *layer_qp(const struct program_qp *qp);
const struct adopted_srq *layer_srq(const struct program *program);
bool layer_is_matched(const struct program_qp *qp);
/* Whether a QP of the layer's is in service, on the program's own device or on the other. */
bool layer_is_back_home(const struct program_qp *qp);
bool layer_is_away(const struct program_qp *qp);
