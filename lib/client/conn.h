/*
 * The library's side of a connection. The daemon makes the decisions. The library creates, connects
 * and retires QPs as the daemon asks, and keeps enough state to register the connection with a
 * restarted daemon.
 *
 * A connection has at most two generations: `current`, which is or was last in use, and
 * `candidate`, which a handshake is bringing up. Its state is the public enum rdmac_state, and
 * changes only in conn_set_state():
 *
 *	CONNECTING  ->  READY
 *	READY       ->  RECOVERING or CLOSING
 *	RECOVERING  ->  READY
 *	any other   ->  CLOSED
 *
 * Only a raw connection enters CLOSING. A managed one must go on recovering while it closes, so it
 * sets managed->closing instead. An incoming request is a connection that has not been accepted
 * yet.
 */
#pragma once

#include "lib/client/generation.h"
#include "lib/client/managed/fast_path.h"
#include "lib/client/options.h"
#include "lib/client/outage.h"

struct rdmac_conn {
	struct fast_path fast_path; /* used only in managed mode */
	struct rdmac *client;
	struct list node, closing_node, request_node;
	struct table_entry entry; /* in conn_table until the daemon confirms the close */
	/* The application, conn_table, each generation and each taken event hold one. */
	unsigned int references;
	bool app_holds; /* the application has the handle, so events are queued */
	pthread_cond_t changed;
	void *_Atomic context;

	struct end end;
	struct id listener;
	char host[HOST_NAME_SIZE];
	uint16_t port;
	uint8_t port_num; /* the device's, of the latest QP that was created */
	struct rdmac_options options;
	const char *refused_option; /* for the text of -ERANGE */
	struct private_data peer_data;
	struct binding binding;

	enum rdmac_state state;
	bool connecting; /* it is counted in client->connecting */
	/* `registered`: some daemon has been told of it, so a close must be sent too. */
	bool registered, accepted, stalled, redialling;
	/* A managed redial has yet to dial, because the old requests must be reported first. */
	bool redial_waits;
	bool close_unsent;  /* CLOSE has yet to be sent, because it carries our final rx_state */
	bool unmatched;	    /* it is adopted, and the daemons have not found its other end */
	usec_t deadline;    /* for the first QP, or for giving up on a recovery */
	struct timer timer; /* for that deadline, or for a managed close's linger time */
	struct outage outage;
	/* The numbers of the latest handshake attempt, and of the latest QP that became ready. */
	uint32_t attempt, generation;
	uint32_t new_peer_generation; /* the latest that had RDMAC_EVENT_NEW_PEER */
	uint32_t preferred_id;	      /* of options.preferred, or 0 if it was not found */
	/* Kept until the next is ready, so that the two get different QPNs. */
	struct rdmac_lease *current;
	struct rdmac_lease *candidate;
	struct rdmac_lease *in_command; /* see generation_begin_command() */
	struct fault stall;		/* the path's fault, while `stalled` is set */
	/* Why the latest generation failed, and why the connection closed. */
	struct fault last_error, ending;
	struct fault daemon_ending; /* the one in the daemon's CLOSED */
	uint64_t pd_serial;	    /* of the latest generation's PD */

	/* For rdmac_conn_info(). */
	uint32_t recoveries, redials;
	usec_t down_since, down_time; /* the second lacks the present recovery */

	/* NULL in raw mode. */
	struct managed *managed;
	struct rx_state peer_rx_state; /* what the peer reported when it closed */

	struct list events;
	unsigned int event_count;
	bool events_missed;
	struct rdmac_event *closed_event; /* NULL once it has been queued */

	/* Guarded by the group's lock. */
	size_t last_backlogged; /* the serial number of its newest entry in the backlog */
	unsigned int backlogged;
	bool app_freed, close_deferred;
};

static inline bool conn_was_ready(const struct rdmac_conn *conn)
{
	return conn->generation != 0;
}

static inline bool conn_close_was_announced(const struct rdmac_conn *conn)
{
	return !conn->closed_event;
}

/* conn.c: the object and the public calls. */
int conn_new(struct rdmac *client, const struct end *end, const struct rdmac_options *options,
	     struct rdmac_conn **conn);
/* The only function that changes `state`. It also sets the deadline that goes with the state. */
void conn_set_state(struct rdmac_conn *conn, enum rdmac_state state);
/* A managed connection goes on recovering while it closes, so `state` does not show that. */
enum rdmac_state conn_public_state(const struct rdmac_conn *conn);
/* Gives it another id or role. Without memory it fails, and has left conn_table. */
int conn_rename(struct rdmac_conn *conn, const struct end *end);
void conn_put(struct rdmac_conn *conn);
void conn_destroy(struct rdmac_conn *conn);
/* Drops the application's reference. An open connection is first closed for that reason. */
void conn_abandon(struct rdmac_conn *conn, enum reason reason);
/*
 * Asks the daemon for the first generation and, with `waits`, waits until it is ready. On failure
 * the connection is freed.
 */
int conn_start(struct rdmac_conn *conn, bool waits, struct rdmac_conn **out);
/* fault_explain(), followed by any advice that only this end can give. */
struct fault_text conn_explain(const struct rdmac_conn *conn, const struct fault *fault);
/* Frees a connection that closed before the application got it, and returns conn_error(). */
int conn_fail_start(struct rdmac_conn *conn);
/* Sets the last error to the reason for the close, and returns its errno. */
int conn_error(const struct rdmac_conn *conn);

/* conn_protocol.c: messages to and from the daemon, and what follows from them. */
void conns_on_message(struct rdmac *client, const struct broker_message *message);
void conn_send(struct rdmac_conn *conn, struct broker_message message);
/*
 * Sends the daemon all that the library knows of the connection: to connect, accept or resume it.
 */
void conn_register(struct rdmac_conn *conn);
void conn_close(struct rdmac_conn *conn, struct fault ending);
/* Sends CLOSE now, if it is still unsent. */
void conn_send_close(struct rdmac_conn *conn);
/* Queues RDMAC_EVENT_CLOSED, unless the application first has completions to poll. */
void conn_announce_close(struct rdmac_conn *conn);
/* The application has polled the completions that a close or a redial was waiting for. */
void conn_on_reported(struct rdmac_conn *conn);
/* Call it after changing the deadline or the linger time. */
void conn_arm_timer(struct rdmac_conn *conn);
void conn_on_timer(void *owner);
/* Answers the daemon with `type`. If `error` is set, it fails the candidate instead. */
void conn_finish_step(struct rdmac_conn *conn, enum broker_type type, int error);
/* A managed generation has been finalized. If `fault` has a reason, the connection must close. */
void conn_on_finalized(struct rdmac_conn *conn, struct fault fault);
/* The key table that the candidate was waiting for has been filled, or could not be. */
void conn_on_keys(struct rdmac_conn *conn, int error);
/* The device of the current generation is being removed. */
void conn_lose_device(struct rdmac_conn *conn);
/* Drops the candidate, and tells the daemon why the attempt failed. */
void conn_fail_candidate(struct rdmac_conn *conn, struct fault fault);
void conn_drop_candidate(struct rdmac_conn *conn);
/*
 * Handles a fault on a generation: a live one is ended and reported. For one that has already
 * ended, a more exact fault replaces one such as "not observed". A fault with no reason is ignored.
 */
void conn_note_error(struct rdmac_lease *generation, struct fault fault);
/*
 * Sends FAULT to the daemon, if there is a fault or there are flushes that it has not been told of.
 */
void conn_report(struct rdmac_lease *generation, struct fault fault);
