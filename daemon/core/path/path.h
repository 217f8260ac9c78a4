/*
 * One rail of ours to one rail of a peer: a peer socket, and a probe QP that carries heartbeats.
 *
 * A path belongs to the daemon that dialled it, which finds the handshake and the MTU that work
 * and redials after a failure. The other daemon mirrors it. Two hosts that dial each other have a
 * path each way, so attempts never cross.
 *
 * machine.c has the path's transitions and events. A path speaks to its connections only through
 * upcalls.h.
 */
#pragma once

#include "daemon/core/path/handshake.h"
#include "daemon/core/path/peer.h"

enum path_state {
	PATH_CONNECTING, /* its first attempt has not ended yet */
	PATH_UP,
	PATH_DOWN,
	PATH_STATE_COUNT,
};

enum probe_tag {
	TAG_PROOF_SMALL = 1,
	TAG_PROOF_LARGE,
	TAG_HEARTBEAT,
	TAG_ECHO_SMALL,
	TAG_ECHO_LARGE,
};

/* One round of rdmactl ping. */
struct echo {
	uint64_t token;
	bool measuring, awaiting_peer;
	usec_t posted;
	struct echo_times out, back;
};

/* The traffic of a slow path's port: see load.c. */
struct port_load {
	struct port_reading reading;
	uint64_t peak_rate;	  /* in packets a second */
	unsigned int quiet_beats; /* in a row, at a small part of that */
	bool awaits_reading;
};

struct path {
	struct core *core;
	struct peer *peer;
	struct list node;
	struct address local, remote;
	bool dialled;
	struct rail rail; /* the local one, as last seen */
	struct peer_socket *sock;

	enum path_state state;
	struct fault fault; /* the latest failure */
	/* The first RDMA failure of this outage, or no reason. A lost socket is not one. */
	struct fault silence;
	unsigned int failures, failures_in_row, flaps;
	usec_t changed, last_used;

	/* Why it is down, or works badly: see cause.c. */
	uint8_t cause;
	bool cause_proven, lossy;
	unsigned int auto_diagnoses;
	usec_t next_auto_diagnosis;
	usec_t connection_failed; /* when a QP on it last failed, or 0 */
	struct timer suspicion;

	/* It keeps losing packets, or did so lately: see path_review_loss(). */
	bool avoided;
	unsigned int times_avoided;
	usec_t lossy_since, last_lossy;

	/* What works. */
	struct probe_qp *probe_qp;
	struct route route;
	usec_t class_seen; /* when the CM last gave the route's traffic class */
	bool peer_wants_cm;
	bool ece_differs; /* so its handshakes must negotiate it, and cannot overlap */
	uint32_t live_attempt;
	uint16_t mtu, full_mtu;
	uint8_t method;
	uint8_t cm_ack_timeout; /* from its latest handshake through the CM, or 0 */

	/* After the socket is lost, the probe QP stays to acknowledge the peer's heartbeats. */
	struct probe_qp *old_probe_qp;
	struct timer old_probe_qp_expiry;

	/* What is being tried. A retest does this while the path stays up. */
	struct handshake *handshake;
	struct probe_qp *candidate;
	uint32_t attempt;
	uint16_t try_mtu;
	uint8_t try_method;
	bool small_passed, retesting;
	usec_t probe_time;
	unsigned int retests;

	unsigned int beats_missed, beats_posted;
	unsigned int beats_in_time; /* in a row, each answered before the next */
	uint32_t round_trip_us;
	unsigned int outages; /* how often it has fallen silent */
	usec_t beat_time, slow_until;
	struct port_load load;
	struct echo echo;

	/* See watch.h. */
	usec_t large_beat_time;
	uint16_t watch_phase; /* in seconds; it places the path's turn */
	bool watched;

	/* See idle.c. */
	bool resting;		   /* the latest answered heartbeat began a long interval */
	bool said_idle, peer_idle; /* on this socket, and not taken back */
	bool doubted;		   /* a heartbeat on the old probe QP will show if it is silent */
	usec_t busy_until, witness_until;
	uint64_t traffic_sequence; /* of the latest IDLE or BUSY on a channel */

	struct list connections, waiting; /* the second has those that wait for a handshake */
	unsigned int handshakes;	  /* of connections, under way */
	unsigned int pings;
	struct timer step, heartbeat, retest, give_turns;
};

static inline bool path_has_channel(const struct path *path)
{
	return path->sock && path->sock->channel;
}

/* path.c: the object, and the messages and completions that come for it. */
struct path *path_find(const struct peer *peer, const struct address *local,
		       const struct address *remote, bool dialled);
/* Finds or makes it. NULL at the limit. */
struct path *path_get(struct peer *peer, const struct address *local, const struct address *remote,
		      bool dialled);
/* The path that the peer dialled this socket for. NULL unless the socket ends at a working rail. */
struct path *path_of_socket(struct peer_socket *sock);
/* Tells the peer first, so that it does not take the end of the heartbeats for silence. */
void path_retire(struct path *path);
void path_free(struct path *path);
/* A connection or a ping is waiting for it, so a long backoff is cut short. */
void path_hurry(struct path *path);
/* For one more connection's handshake. */
bool path_has_room(const struct path *path);
/* Whether its device is drained at either host. */
bool path_is_drained(const struct path *path);
/* What keeps it from being up. */
struct fault path_obstacle(const struct path *path);
void path_send(struct path *path, struct peer_message message);
void path_notice(struct path *path, int type, struct fault fault);
void path_drop_probe_qp(struct path *path);
void path_drop_old_probe_qp(void *path);
void path_receive(struct peer_socket *sock, const struct peer_message *message);
/* From the adapter. `status` is 0 or an enum ibv_wc_status. */
void path_probe_completed(struct path *path, struct probe_qp *probe_qp, uint64_t tag,
			  uint8_t status, uint32_t vendor_err);

/* machine.c: the events that depend on the path's state, or change it. */
void path_on_step(void *path);
void path_attempt_succeeded(struct path *path);
void path_attempt_failed(struct path *path, struct fault fault);
void path_fail(struct path *path, struct fault fault);
void path_socket_lost(struct path *path, struct fault fault);
/* The heartbeat on a doubted path's old probe QP has completed. */
void path_settle_doubt(struct path *path, struct fault fault);
/* Call it when a port's MTU may have changed. */
void path_follow_mtu(struct path *path);
/* Proves it afresh, from the preferred handshake and the full MTU, without taking it down. */
void path_retest(void *path);
/* It has been up for its hold-down, so connections may move back to it. */
bool path_is_steady(const struct path *path);
/* Call it from time to time. It decides whether connections avoid the path for its loss. */
void path_review_loss(struct path *path);

/* proof.c: one attempt to connect a probe QP. */
void path_dial_attempt(struct path *path);
void path_answer_attempt(struct path *path, const struct peer_message *offer);
void path_end_attempt(struct path *path);
void path_proof_completed(struct path *path, uint64_t tag, struct fault fault);
/* The next attempt uses the preferred handshake, and this MTU. 0 is the full one. */
void path_reset_fallbacks(struct path *path, uint16_t mtu);
void path_schedule_retest(struct path *path);
/* Whether default_roce_tos may have changed since its route was resolved. */
bool path_class_may_be_stale(const struct path *path);
/* The CM has just given this class by default. If it is new, the peer's paths are proven again. */
void path_learn_default_class(struct path *path, uint8_t traffic_class);

/* heartbeat.c: heartbeats and pings while it is up. */
void path_on_heartbeat(void *path);
void path_heartbeat_completed(struct path *path, uint64_t tag, struct fault fault);
/* Whether the latest heartbeats have had no answer. */
bool path_misses_heartbeats(const struct path *path);
/* The reading that the last heartbeat asked for has come. This may fail the path. */
void path_on_load(struct path *path);
void path_start_echo(struct path *path);
void path_receive_echo(struct path *path, const struct peer_message *message);

/* load.c: whether its port's traffic explains late heartbeats. */
/* Call it before each heartbeat. Returns whether it has just learnt `quiet_beats`. */
bool path_sample_load(struct path *path);
void paths_take_port_reading(struct core *core, unsigned int reader,
			     const struct port_reading *reading);

/* idle.c: fewer heartbeats on idle paths. */
/* The time between a resting path's heartbeats, or 0 if the host is within its budget. */
usec_t paths_rest_interval(const struct core *core);
/* A heartbeat has been answered. This puts the next one off if it can. */
void path_consider_resting(struct path *path);
/* A connection on it may have stopped being idle. */
void path_note_traffic(struct path *path);
/* The peer's resting paths get a heartbeat now. */
void paths_end_rest(struct peer *peer);
/* A BUSY may have been lost, so each path asks again. */
void paths_doubt_idleness(struct peer *peer);
void path_receive_traffic(struct path *path, const struct peer_message *message);
