/*
 * One side's RDMA resources for an examination. Each pair of rails is a track of four lanes: a QP
 * for each direction and each handshake, so that one which fails takes no other with it.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "lib/doctor/rules/host_view.h"
#include "lib/doctor/probe/session.h"
#include "lib/verbs/qp.h"

#define RESOLVE_TIME (1500 * MSEC)
#define LANE_DEPTH 8
/* A WRITE fails after 7 x 134 ms. Soft-RoCE takes a count of 7 as for ever. */
#define LANE_ACK_TIMEOUT 15
#define LANE_RETRY_COUNT 6

struct rig_device {
	struct ibv_context *verbs;
	struct scratch_pd pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
};

enum lane_state {
	LANE_IDLE,
	LANE_RESOLVING,
	LANE_CONNECTING,
	LANE_CLIMBING,
	LANE_TIMING,
};

struct lane {
	struct track *track;
	enum lane_state state;
	struct rdma_cm_id *id; /* of a CM lane */
	struct ibv_qp *qp;
	struct qp_info info;
	unsigned int attempts;
	uint32_t size, completed;
	usec_t posted, due;
	struct probe_result result;
};

struct track {
	struct rig *rig;
	struct address local, remote;
	const struct endpoint *own; /* NULL if the address is not ours */
	uint16_t mtu;
	struct rig_device *device;
	struct rdma_cm_id *listener;
	struct offer ours, theirs;
	struct lane lanes[LANE_ROLES][WAY_COUNT];
};

struct rig {
	struct patient host;
	struct rdma_event_channel *channel;
	size_t device_count, track_count;
	struct rig_device devices[TRIALS_MAX];
	struct track tracks[TRIALS_MAX];
};

/* rig.c: making and ending things. What fails is noted in the track's offer. */
struct rig *rig_new(const struct facts *facts, const struct note *plan, int side);
void rig_free(struct rig *rig);
/* Once the routes are resolved: the listeners and the direct QPs. */
void rig_equip(struct rig *rig);
/* Once the other side's offers are in. */
void rig_connect_directly(struct rig *rig);
void track_fail(struct track *track, enum outcome failure, int error);
bool track_is_usable(const struct track *track);
/* These return 0 or a negative errno. The QP is the CM's if the lane has an id. */
int lane_make_qp(struct lane *lane);
int lane_post_receives(struct lane *lane);
int lane_post(struct lane *lane, enum ibv_wr_opcode opcode, uint32_t size);
void lane_close(struct lane *lane);

/* lane_cm.c */
void lane_resolve(struct lane *lane);
void lane_dial(struct lane *lane);
void lane_on_cm_silence(struct lane *lane);
void rig_take_cm_events(struct rig *rig);

/* ladder.c: WRITEs of growing size, and the waiting that drives every lane. */
void lane_climb(struct lane *lane);
void lane_finish(struct lane *lane, enum outcome outcome, uint32_t code);
void rig_start_ladders(struct rig *rig);
bool rig_is_busy(const struct rig *rig);
/* Waits for something to happen and handles it. Returns whether `fd`, if not -1, is readable. */
bool rig_turn(struct rig *rig, int fd, usec_t deadline);

/* transfer.c: the timed WRITEs, between two readings of the port's counters. */
void transfer_run(struct talk *talk, struct lane *lane, bool sending, usec_t time_max,
		  struct transfer *transfer);
