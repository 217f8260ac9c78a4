/*
 * One end of a connection that an application has opened.
 *
 * A connection outlives its QPs. Each try at a new pair of QPs is an attempt, and an attempt that
 * succeeds makes a generation. Only the dialler starts attempts, and it numbers them upwards. The
 * two ends share one number, `last_ended`: every attempt up to it is over. That number only grows,
 * so a message that comes late or twice does no harm, and one kind of message (STATE) aborts an
 * attempt, reports a fault and brings the two ends into agreement after a restart.
 *
 * machine.c has the transitions between the states, and what each event does in each state.
 */
#pragma once

#include "daemon/core/connection/client.h"
#include "daemon/core/fairness/user_peer_limit.h"
#include "daemon/core/path/choice.h"
#include "daemon/core/path/path.h"
#include "daemon/core/path/peer_lookup.h"

/* The states in docs/architecture.md. */
enum conn_state {
	CONN_UNCLAIMED,	 /* its library has not described it yet; its QP may well be working */
	CONN_UNMATCHED,	 /* a program's own QP, whose other end has not been found */
	CONN_LOOKING_UP, /* the dialler is finding the peer's daemon */
	CONN_REQUESTING, /* the dialler waits for the peer's application to accept */
	CONN_PENDING,	 /* the acceptor waits for its own application to accept */
	CONN_CONNECTING, /* it is accepted, and has never been ready */
	CONN_VERIFYING,	 /* new QPs are connected, and are being probed */
	CONN_READY,
	CONN_STALLED,	 /* the QP has not failed, but its path is silent */
	CONN_RECOVERING, /* the last generation has ended, and the next is not there yet */
	CONN_CLOSED,
	CONN_STATE_COUNT,
};

/* Sets of states. */
#define IN(state) (1U << (state))
#define AWAITING_QP (IN(CONN_CONNECTING) | IN(CONN_VERIFYING) | IN(CONN_RECOVERING))
#define HAS_QP (IN(CONN_READY) | IN(CONN_STALLED))
#define NOT_CLOSED (IN(CONN_CLOSED) - 1)

struct connection;

/*
 * What differs between a brokered connection, whose peer runs rdmad (brokered.c), and a plain one,
 * whose peer is an ordinary librdmacm program (plain.c).
 */
struct connection_ops {
	/* The library has described a new connection, or one that it had before a restart. */
	void (*claim)(struct connection *conn, const struct broker_message *message);
	/* The application has accepted the request, or has rejected it. `reject` may be NULL. */
	void (*accept)(struct connection *conn);
	void (*reject)(struct connection *conn);
	/* The library has done a step of the current attempt. */
	void (*progress)(struct connection *conn, const struct broker_message *message);
	/* It is time for the next attempt. */
	void (*retry)(struct connection *conn);
	/* An attempt or a generation has failed. Returns false if the connection must close. */
	bool (*end_attempt)(struct connection *conn, const struct fault *fault);
	/* An operator has asked for new QPs. */
	void (*reconnect)(struct connection *conn);
	/* Ends everything that is under way. */
	void (*stop)(struct connection *conn);
	struct fault (*obstacle)(const struct connection *conn);
	bool stop_ends_qp;  /* the peer sees `stop` as a disconnect */
	usec_t closed_life; /* how long an acceptor remembers a closed id */
};

/* How the next attempt connects. Where the direct handshake is not allowed, the CM is used. */
enum approach {
	APPROACH_REUSE_AH_ATTR, /* with the path's route, and directly if that is allowed */
	APPROACH_PATH_METHOD,	/* by the path's handshake, resolving a route of its own */
	APPROACH_DIRECT,	/* directly, resolving a route of its own */
};

enum move_step {
	MOVE_NONE,
	MOVE_ASKING_PEER,
	MOVE_ASKING_LIBRARY,
	MOVE_BACKING_OFF,
	MOVE_RECONNECTING,
};

/* Why a generation is to end on a path that works. A later value overrides an earlier one. */
enum move_request {
	REQUEST_NONE,
	REQUEST_FOR_HUNG_QP, /* by stall.c */
	REQUEST_RECONNECT,   /* by an operator or the library */
};

/* Ending a generation whose QPs still work: see moves.c. */
struct move {
	struct list node; /* in its peer's `displaced` or `moving` */
	enum move_step step;
	struct timer timer; /* it runs in every step but MOVE_NONE */
	enum move_request request;
	bool urgent;
	bool paced;		    /* it counts towards MOVES_AT_ONCE */
	unsigned int tries;	    /* that had no answer */
	unsigned int times_put_off; /* in a row */
	usec_t urgent_since;
	usec_t not_before; /* for a planned move */
	/* Our rail, if that wait is for a move that failed or was put off. */
	struct address returned_to;

	uint32_t own_number, peer_number; /* of the latest PAUSE in each direction */
	/* The peer's PAUSE: until when it can use an answer, and the socket that it came by. */
	usec_t answer_until;
	struct address asked_at, asked_from;
};

/* A STATE or a CLOSE that is repeated until the peer acknowledges it: see exchange.c. */
struct sync {
	uint64_t token; /* 0 when nothing is unacknowledged */
	unsigned int repeats;
	struct timer timer;
	struct list credit_node; /* in its user_peer_limit, while it may not send */
};

/* The path on which `last_error` happened, and when. */
struct failure_site {
	struct address local, remote;
	usec_t time;
};

struct connection {
	struct core *core;
	const struct connection_ops *ops;
	enum conn_state state;
	struct end end;
	uint64_t serial; /* it grows along the core's list */
	struct table_entry entry;
	struct list node, client_node, peer_node, path_node;
	struct list waiting_node; /* in a backlog, or in a queue for a handshake */
	int slot;		  /* in the state file */

	/* Who owns it, and what the application asked for. */
	struct client *client; /* NULL once the library knows that it has closed */
	struct identity owner;
	char process[PROCESS_NAME_SIZE];
	struct user *user;
	char host[HOST_NAME_SIZE];
	uint16_t port;
	struct conn_params params;
	char peer_preferred[DEVICE_NAME_SIZE]; /* see preference.c */
	enum atomics_use atomics, peer_atomics;
	usec_t atomics_held_until;
	struct private_data data; /* to send; after a close by the peer, what the peer sent */

	/* Where it leads. A plain connection has `plain` instead of a peer, a limit and a path. */
	struct binding binding;
	struct waiter waiter;
	struct listener *listener; /* while it is in the backlog */
	struct peer *peer;
	struct user_peer_limit *limit;
	struct path *path;
	struct plain *plain;
	struct adoption *adoption; /* until the library of an adopted QP has taken its match */

	/* The current attempt and generation. */
	uint32_t attempt, last_ended, generation;
	uint32_t qpn, sq_psn;
	bool idle; /* its library has said so of this generation */
	struct handshake *handshake;
	struct peer_message *early_offer; /* only while it is pending */
	enum approach approach;
	unsigned int failures; /* in a row, for the backoff */
	struct timer retry;
	struct timer deadline; /* for giving up, or for forgetting a closed one */
	struct move move;
	struct sync sync;

	/* Whether it makes progress: see blocking.c and stall.c. */
	struct queue_stats stats;
	usec_t stats_at, blocked_at, stall_ended;
	struct fault blocked, stall_fault;
	bool peer_frozen;

	/* What went wrong. */
	struct fault last_error;    /* the first error of the last generation that failed */
	struct fault earlier_error; /* the last_error that a planned move has replaced */
	uint32_t failed_attempt;    /* the attempt that had made that generation */
	struct failure_site failed_at;
	struct fault attempt_error; /* why the latest attempt or request failed */
	struct fault ending;	    /* why it closed */
	struct fault
		unhealed; /* the failure that it was recovering from when an application left */
	struct rx_state rx_state, peer_rx_state; /* what came with each end's close */
	uint64_t flushes;
	uint32_t recoveries;
	usec_t created, changed, outage;
};

static inline bool connection_is(const struct connection *conn, unsigned int states)
{
	return IN(conn->state) & states;
}

static inline bool connection_is_dialler(const struct connection *conn)
{
	return conn->end.role == ROLE_DIALLER;
}

static inline struct path_request connection_request(const struct connection *conn)
{
	bool no_atomics = conn->atomics == ATOMICS_UNUSED && conn->peer_atomics == ATOMICS_UNUSED;

	return (struct path_request){ &conn->params, &conn->binding, conn->host,
				      &conn->end.id, no_atomics,     conn->peer_preferred };
}

/* The latest error that was not a planned move. */
static inline struct fault connection_last_failure(const struct connection *conn)
{
	return fault_is_planned(&conn->last_error) ? conn->earlier_error : conn->last_error;
}

/* Until a restored connection's library has registered, only the binding has the mode. */
static inline enum mode connection_mode(const struct connection *conn)
{
	return MAX(conn->binding.mode, conn->params.mode);
}

static inline bool connection_is_adopted(const struct connection *conn)
{
	return conn->binding.mode == MODE_ADOPTED;
}

/*
 * Whether the connection has had QPs with this peer. The broker protocol and the state file have no
 * flag for that: a binding gets its MTU with its first generation.
 */
static inline bool binding_has_had_qp(const struct binding *binding)
{
	return binding->mtu != 0;
}

struct connection *connection_find(struct core *core, const struct end *end);
/* It is unclaimed and brokered at first. NULL without memory. */
struct connection *connection_new(struct client *client, const struct end *end);
/* Without memory it keeps its id, but cannot be found by it any more, and must be closed. */
int connection_change_id(struct connection *conn, const struct id *id);
/* Tells nobody, and leaves the state file alone. */
void connection_free(struct connection *conn);
/* Ends its attempt, its timers and its place in every queue. It keeps its state and its peer. */
void connection_stop(struct connection *conn);

/* Adds it to, or with -1 takes it from, the counts that quotas are checked against. */
void connection_charge(struct connection *conn, int by);
/* Without memory it fails, and has no peer. */
int connection_set_peer(struct connection *conn, struct peer *peer);
void connection_set_path(struct connection *conn, struct path *path);
void connection_join_backlog(struct connection *conn, struct listener *listener);
void connection_leave_backlog(struct connection *conn);

void connection_save(struct connection *conn);
void connection_tell_library(struct connection *conn, struct broker_message message);
void connection_notice(struct connection *conn, int type, struct fault fault);

/* What keeps it from being ready, which is the error if its deadline passes now. */
struct fault connection_obstacle(const struct connection *conn);
