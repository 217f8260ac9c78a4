/*
 * One QP of a connection, with its private CQs or its place in a group. Applications know it as a
 * lease. It is destroyed when neither its connection nor any lease holds it and, in a group, when
 * its last completion has left the hardware CQ: some drivers purge those of a destroyed QP.
 */
#pragma once

#include <stdatomic.h>

#include "lib/client/domain.h"
#include "lib/client/managed/keys.h"
#include "lib/client/wc_summary.h"

enum stage {
	STAGE_PREPARED,
	STAGE_ACTIVATED,
	STAGE_PROBING,
	STAGE_PROBED,
	STAGE_READY,
	STAGE_CLOSING, /* a graceful close is waiting for the sends */
	STAGE_OVER,
	STAGE_FINALIZING, /* managed: it is drained at once, for the account */
	STAGE_DRAINING,
};

struct rdmac_lease {
	struct rdmac *client;
	struct rdmac_conn *conn;
	struct list node, pd_node, watch_node, service_node;
	struct id id; /* the connection's when this was made: a redial changes it */
	uint32_t attempt, number;
	enum stage stage;
	bool managed, activated, drained;
	bool awaits_error; /* it is failing, and the agent is waiting for its first real error */
	bool held;	   /* by the connection */
	unsigned int leases;
	usec_t deadline; /* of the stage; when ready, for the real error to show itself */

	struct domain_pd *pd;
	struct ibv_qp *qp;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_comp_channel *channel;
	struct qp_info info, remote;
	uint32_t sq_psn;
	uint16_t mtu;
	struct rkey_buffer rkey_buffer;

	struct fault fault; /* what ended it */
	uint32_t flushes_reported;
	bool posted[OWN_COUNT], last_wqe_reached;
	atomic_bool failing; /* a completion has failed, or it is over */
	atomic_bool over;
	atomic_int over_fd; /* -1 until somebody waits */
	int epoll;	    /* over that and the channel; -1 until somebody asks */
	struct notifier over_notifier;

	/* With a group, these are guarded by the group's lock. */
	struct wc_summary wc_summary;
	struct rdmac_group *group;
	struct shard *shard;
	unsigned int slots;
	struct table_entry entry;
	struct replay_queue *replay_queue; /* while it carries managed requests */
	struct list attention_node;
};

int generation_new(struct rdmac_conn *conn, const struct broker_message *prepare,
		   struct rdmac_lease **generation);
/* Releases the client's lock meanwhile, so the connection may have closed when it returns. */
int generation_activate(struct rdmac_lease *generation, const struct qp_setup *setup);
int generation_probe(struct rdmac_lease *generation, bool small_too);
void generation_hand_over(struct rdmac_lease *generation, uint32_t number);
/* Moves the QP to ERR. */
void generation_end(struct rdmac_lease *generation, struct fault fault);
/* The connection lets go. Accepts NULL. */
void generation_drop(struct rdmac_lease *generation);
void generation_collect(struct rdmac_lease *generation);
/* Its last completion has come, or will never be `complete`. */
void generation_on_drained(struct rdmac_lease *generation, bool complete);
void generation_destroy(struct rdmac_lease *generation);

/* Posts it unless that has been done. False while the queue is full. */
bool generation_post_own(struct rdmac_lease *generation, enum own_request request);
/* Polls whatever CQs the library may poll, and returns what is known. */
struct wc_summary generation_peek(struct rdmac_lease *generation);
