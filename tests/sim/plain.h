/* Models the CM for plain connections, and the librdmacm program at their other end. */
#pragma once

#include "daemon/core/connection/plain.h"
#include "lib/verbs/qp.h"
#include "tests/sim/world.h"

/* The librdmacm program. It has one connection at a time, and a new one replaces the old. */
struct plain_peer {
	struct nic *nic;
	uint16_t port; /* 0 while it does not listen */
	bool rejects;
	struct private_data says, heard;
	bool was_rejected;

	struct plain_id *id; /* the daemon's, at the other end */
	struct ibv_context *context;
	struct scratch_pd pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct qp_info info;
};

/* Every plain connect in the simulation goes to this one peer. */
extern struct plain_peer plain_peer;

void plain_peer_begin(struct nic *nic);
void plain_peer_end(void);
void plain_peer_dial(struct nic *to, uint16_t port);
void plain_peer_disconnect(void);
