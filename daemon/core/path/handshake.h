/*
 * One attempt to connect two QPs and prove them, through the CM or directly. The QP belongs to the
 * owner: a connection's is in the library, a path's in the daemon.
 *
 *	dialler                          acceptor
 *	resolve, prepare    -- OFFER ->  direct: resolve, prepare, activate; CM: prepare
 *	                    <- ANSWER --
 *	CM: request         ==========>  activate
 *	                    <==========  CM: reply
 *	activate            --- GO --->
 *	probe               <- PROVEN -  probe
 *	                    -- COMMIT ->
 *
 * In an overlapped handshake the two ends give their adapters the same commands at the same time.
 * That takes more messages. Through the CM, only the QPs are made at the same time.
 *
 *	resolve             -- OFFER ->  (it has no QP yet) resolve
 *	prepare             -- OFFER ->  prepare
 *	                    <- ANSWER --
 *	activate            <--- GO -->  activate
 *	probe               <- PROVEN -  probe
 *	                    -- COMMIT ->
 *
 * Every step has a deadline. Any call into a handshake may end it, and its owner then frees it.
 */
#pragma once

#include "daemon/core/common/route.h"
#include "daemon/core/path/peer_socket.h"
#include "lib/protocol/broker.h"

enum handshake_step {
	STEP_RESOLVE,
	STEP_PREPARE,
	STEP_AWAIT_OFFER,
	STEP_AWAIT_ANSWER,
	STEP_AWAIT_CM,
	STEP_ACTIVATE,
	STEP_AWAIT_GO,
	STEP_PROBE,
	STEP_AWAIT_PROVEN,
	STEP_AWAIT_COMMIT,
};

struct handshake;

struct handshake_ops {
	/* Answered, now or later, by handshake_prepared(), _activated(), _probed() or _fail(). */
	void (*prepare)(struct handshake *handshake);
	void (*activate)(struct handshake *handshake);
	void (*probe)(struct handshake *handshake);
	/* Why one of those three has had no answer. */
	struct fault (*stuck)(const struct handshake *handshake);
	/* The handshake has ended. A fault with no reason means that it succeeded. */
	void (*done)(struct handshake *handshake, struct fault fault);
};

/* What the owner decides. */
struct handshake_plan {
	const struct handshake_ops *ops;
	void *owner;
	struct peer_socket *sock; /* the owner ends the handshake if this closes */
	struct end end;		  /* ours */
	uint32_t attempt, generation;
	struct rail rail;
	uint8_t method;
	uint32_t traffic_class; /* or TRAFFIC_CLASS_AUTO; the dialler's applies both ways */
	uint16_t mtu;
	bool has_route; /* the path has proven one, and the handshake may borrow it */
	struct route route;
	bool early;	 /* the peer has yet to accept the connection, and may let the offer drop */
	bool overlapped; /* the acceptor learns it from OFFER */
	bool holds_atomics; /* the acceptor learns it from COMMIT */
	struct fault last_error;
	usec_t cm_timeout, probe_timeout;
	uint8_t ack_timeout, retry_count, rnr_retry, rnr_timer;
};

struct handshake {
	struct core *core;
	struct handshake_plan plan; /* at the end, `generation` is the new one */
	enum handshake_step step;
	struct timer deadline;
	struct cm_id *cm_id;
	struct qp_info local;
	struct qp_setup setup;
	uint32_t flow_label;
	struct path_record record;
	struct address gid, remote_gid;
	uint64_t token;
	struct table_entry entry;
	bool has_local, has_remote; /* which ends' QPs are known */
	bool peer_active, peer_proven, has_record, borrowed_route;
};

enum cm_event {
	CM_EVENT_RESOLVED,
	CM_EVENT_REPLIED,
};

/* A handshake does nothing until handshake_dial() or handshake_answer(). */
struct handshake *handshake_new(struct core *core, const struct handshake_plan *plan);
void handshake_free(struct handshake *handshake);
void handshake_dial(struct handshake *handshake);
/* The peer has accepted. An early offer is sent again, as it may have been dropped. */
void handshake_confirm(struct handshake *handshake);
void handshake_answer(struct handshake *handshake, const struct peer_message *offer);
void handshake_receive(struct handshake *handshake, struct peer_socket *sock,
		       const struct peer_message *message);
struct fault handshake_obstacle(const struct handshake *handshake);
/* The route of a handshake that has succeeded. */
struct route handshake_route(const struct handshake *handshake);

/* Whether all attributes are known before the QP exists, so that it can be activated at once. */
bool handshake_knows_setup(const struct handshake *handshake);
/*
 * In turn, the acceptor answers with those of the dialler's ECE options that its adapter has kept.
 * Overlapped, each end describes its QP alone, so both do without ECE if their options differ.
 */
bool handshake_lacks_ece_agreement(const struct handshake *handshake);
void handshake_prepared(struct handshake *handshake, const struct qp_info *info, bool activating);
void handshake_activated(struct handshake *handshake);
void handshake_probed(struct handshake *handshake);
void handshake_fail(struct handshake *handshake, struct fault fault);

bool handshake_allowed(const struct core *core, const struct rail *rail, enum method method);
/* Whether the other method might succeed where the CM failed like this. */
bool handshake_blames_cm(const struct fault *fault);

/* From the adapter. A failure of the CM id goes to handshake_fail(). */
void handshake_cm_event(struct handshake *handshake, enum cm_event event);
struct handshake *handshake_expecting(struct core *core, uint64_t token);
void handshake_cm_request(struct handshake *handshake, struct cm_id *cm_id, const char *device,
			  const struct address *source);
