/*
 * A connection, as the library sees it. It does what the daemon says, and remembers enough to
 * describe itself to the next daemon. A request is a connection that has not been accepted.
 */
#pragma once

#include "lib/client/generation.h"
#include "lib/client/managed/fast_path.h"
#include "lib/client/options.h"

struct rdmac_conn {
	struct fast_path fast_path; /* never open in raw mode */
	struct rdmac *client;
	struct list node, closing_node, request_node;
	struct table_entry entry; /* in the table for as long as a daemon may speak of it */
	unsigned int references;
	bool app_holds; /* the application holds it, as a connection */
	pthread_cond_t changed;
	void *_Atomic context;

	struct end end;
	struct id listener;
	char host[HOST_NAME_SIZE];
	uint16_t port;
	struct rdmac_options options;
	struct private_data peer_data;
	struct binding binding;

	enum rdmac_state state;
	bool connecting; /* and counted by the client as such */
	bool registered, accepted, stalled, redialling;
	usec_t deadline;    /* for its first generation, or to give up on a recovery */
	struct timer timer; /* for that deadline, or for a managed close */
	uint32_t attempt, generation;
	struct rdmac_lease *current; /* kept until the next is ready, so the QPN must differ */
	struct rdmac_lease *candidate;
	struct rdmac_lease *activating; /* the agent is moving it to RTS, without the lock */
	struct fault stall; /* while it is stalled: what the daemon last knew of the path */
	struct fault last_error, ending;
	uint64_t pd_serial; /* of the latest generation's PD */

	struct managed *managed;
	struct rx_state peer_rx_state; /* from its close */
	bool close_unsent; /* the daemon hears of the close once our own account is sealed */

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
void conn_put(struct rdmac_conn *conn);
void conn_destroy(struct rdmac_conn *conn);
/* Gives up the application's hold, closing it with that reason if it is open. */
void conn_abandon(struct rdmac_conn *conn, enum reason reason);
/* Hands it to the application and asks the daemon for its first generation. Failure frees it. */
int conn_start(struct rdmac_conn *conn, bool waits, struct rdmac_conn **out);
/* Frees a connection that closed before the application got it, and returns conn_error(). */
int conn_fail_start(struct rdmac_conn *conn);
/* Why a closed connection cannot be used, as the last error. */
int conn_error(const struct rdmac_conn *conn);

/* conn_protocol.c: its exchange with the daemon. */
void conns_on_message(struct rdmac *client, const struct broker_message *message);
void conn_send(struct rdmac_conn *conn, struct broker_message message);
void conn_register(struct rdmac_conn *conn);
void conn_close(struct rdmac_conn *conn, struct fault ending);
/* If the daemon has yet to hear of the close, it hears now. */
void conn_send_close(struct rdmac_conn *conn);
void conn_announce_close(struct rdmac_conn *conn);
/* After a change of its deadline, or of the limit on its close. */
void conn_arm_timer(struct rdmac_conn *conn);
void conn_on_timer(void *owner);
/* Answers the daemon with `type`. If `error` is set, it fails the candidate instead. */
void conn_finish_step(struct rdmac_conn *conn, enum broker_type type, int error);
/* A managed generation has been sealed. `fault` has a reason if the connection must end. */
void conn_on_finalized(struct rdmac_conn *conn, struct fault fault);
/* The key table that its candidate was waiting for is full, or could not be filled. */
void conn_on_keys(struct rdmac_conn *conn, int error);
/* Its current generation's device is being removed. */
void conn_lose_device(struct rdmac_conn *conn);
void conn_fail_candidate(struct rdmac_conn *conn, struct fault fault);
void conn_drop_candidate(struct rdmac_conn *conn);
/* Ends the generation, or corrects an error that was "not observed". No reason: does nothing. */
void conn_note_error(struct rdmac_lease *generation, struct fault fault);
/* Sends the fault, if it has a reason, and any flushes not yet counted. */
void conn_report(struct rdmac_lease *generation, struct fault fault);
