/*
 * One end of a connection.
 *
 *	dialler:  SEARCHING -> OPENING -.
 *	acceptor:              PENDING --+-> DOWN <-> READY -> CLOSED
 *	after a restart:     UNCLAIMED -'
 *
 * Attempts are numbered upwards, and only the dialler starts them. The two ends share one fact,
 * `dead`: every attempt up to that number is over. It only grows, so a report that comes late or
 * twice does no harm, and the same message aborts an attempt, reports a fault and reconciles the
 * hosts after a restart.
 */
#pragma once

#include "daemon/core/connection/client.h"
#include "daemon/core/fairness/user_peer_limit.h"
#include "daemon/core/path/path.h"
#include "daemon/core/path/peer_lookup.h"

enum phase {
	PHASE_UNCLAIMED, /* its library has not spoken for it yet; its QP may well be working */
	PHASE_SEARCHING,
	PHASE_OPENING,
	PHASE_PENDING,
	PHASE_DOWN,
	PHASE_READY,
	PHASE_CLOSED,
};

/* How its next attempt connects. Where the direct handshake is not allowed, the CM does. */
enum approach {
	APPROACH_BORROWED, /* directly, by the path's own vector */
	APPROACH_OF_PATH,  /* as the path did, by a route of its own */
	APPROACH_DIRECT,   /* directly, by a route of its own */
};

enum move_step {
	MOVE_NONE,
	MOVE_ASKING_PEER,
	MOVE_ASKING_LIBRARY,
	MOVE_RECONNECTING,
};

/* Ending a generation whose QPs are still live: see moves.c. */
struct move {
	struct list node; /* in its peer's displaced or moving */
	enum move_step step;
	bool urgent, requested;
	bool paced;	    /* it counts towards MOVES_AT_ONCE */
	unsigned int tries; /* that had no answer */
	usec_t urgent_since;
	usec_t not_before; /* for a planned move */
	struct timer timer;

	/* The peer's PAUSE: until when it can use an answer, and the link that it came by. */
	usec_t answer_until;
	uint32_t own_number, peer_number; /* of the latest PAUSE in each direction */
	struct address asked_at, asked_from;
};

struct connection {
	struct core *core;
	struct list node, client_node, peer_node, path_node;
	struct list waiting_node; /* in its path's or its stake's queue, or a backlog */
	struct list message_turn_node;
	struct table_entry entry;
	struct end end;
	enum phase phase;

	struct client *client; /* NULL once the library knows that it has closed */
	struct identity owner;
	struct user *user;
	char host[HOST_NAME_SIZE];
	uint16_t port;
	bool stalled;
	struct conn_params params;
	struct private_data data; /* to send; after a close by the peer, what it sent */
	struct rx_state rx_state, peer_rx_state; /* that came with each end's close */
	int slot;

	struct waiter waiter;
	struct listener *listener;
	struct peer *peer;
	struct user_peer_limit *limit; /* set with the peer */
	struct path *path;
	struct binding binding;
	struct plain *plain; /* set if the other end has no daemon; there is then no peer or path */

	struct handshake *handshake;
	struct peer_message *offer; /* an early one, while the connection is pending */
	uint32_t attempt, dead, generation;
	uint32_t qpn, sq_psn;
	enum approach approach;
	unsigned int failures;
	struct move move;

	struct fault last_error;    /* the first error of the last generation that failed */
	uint32_t failed_attempt;    /* the attempt that had made that generation */
	struct fault attempt_error; /* why the latest attempt or request failed */
	struct fault ending;
	uint64_t flushes;
	uint32_t recoveries;
	usec_t created, changed, outage;

	uint64_t unacknowledged; /* the token of a STATE or a CLOSE that is being repeated */
	unsigned int repeats;
	struct timer retry, repeat, deadline;
};

/* connection.c: the object, and its end. */
struct connection *connection_find(struct core *core, const struct end *end);
struct connection *connection_new(struct client *client, const struct end *end);
int connection_restore(struct client *client, int slot, const struct record *record);
/* Tells nobody, and leaves the ledger alone. */
void connection_free(struct connection *conn);
void connection_close(struct connection *conn, struct fault ending, bool tell_peer);
/* The library no longer holds it. */
void connection_disown(struct connection *conn, enum reason reason);
/* The library's socket is gone: forget what only it can vouch for. */
void connection_unclaim(struct connection *conn);
void connection_peer_rebooted(struct connection *conn);
/* What stands between it and being ready. */
struct fault connection_obstacle(const struct connection *conn);

bool connection_is_dialler(const struct connection *conn);
/* Without memory it fails, and has no peer. */
int connection_set_peer(struct connection *conn, struct peer *peer);
void connection_set_path(struct connection *conn, struct path *path);
void connection_join_backlog(struct connection *conn, struct listener *listener);
void connection_leave_backlog(struct connection *conn);
void connection_save(struct connection *conn);
void connection_release_closed(struct connection *conn);
void connection_tell(struct connection *conn, struct broker_message message);
void connection_notice(struct connection *conn, int type, struct fault fault);

/* opening.c: from the library's first word until the peer has accepted. */
void connections_from_client(struct client *client, const struct broker_message *message);
void connection_look_up_peer(struct connection *conn);
/* False if it must wait its turn to speak. */
bool connection_send_open(struct connection *conn);
void connection_on_open(struct connection *conn, struct peer_socket *sock,
			const struct peer_message *open);
/* Tells the listener of a new request. Its binding has both addresses. */
void connection_announce_request(struct connection *conn, struct listener *listener,
				 const struct private_data *data);
void connection_await_dialler(struct connection *conn);
void connection_on_accepted(struct connection *conn, const struct peer_message *message);
void connection_hold_offer(struct connection *conn, struct peer_socket *sock,
			   const struct peer_message *offer);
void connection_on_refused(struct connection *conn, const struct peer_message *message);

/* attempt.c */
void connection_dial(struct connection *conn);
void connection_on_offer(struct connection *conn, struct peer_socket *sock,
			 const struct peer_message *offer);
/* Before an attempt that has failed is ended. */
void connection_learn_approach(struct connection *conn, const struct fault *fault);
void connection_end_attempt(struct connection *conn);
/* Ends an early attempt, if there is one. It is no setback, and the peer need not be told. */
void connection_withdraw_offer(struct connection *conn);
/* A setup with only its timeouts and retry counts filled in. */
struct qp_setup connection_retry_params(const struct connection *conn);
uint8_t connection_traffic_class(const struct connection *conn);

/* generation.c: faults and recovery. */
void connection_fail(struct connection *conn, uint32_t attempt, struct fault fault);
/* The binding, the generation and the QP are the new ones: hand it over. */
void connection_commit(struct connection *conn);
void connection_on_retry(void *conn);
void connection_review(struct connection *conn);
void connection_take_turn(struct connection *conn);
void connection_on_progress(struct connection *conn, const struct broker_message *message);
/* Why its local rail does not carry its generation now. No reason if it does. */
struct fault connection_rail_fault(const struct connection *conn);
void connection_check_rail(struct connection *conn);
void connection_path_up(struct connection *conn);
void connection_path_down(struct connection *conn);
/* The library may see the QP fail before we do, so it is told the path's cause beforehand. */
void connection_renew_stall(struct connection *conn);
void connection_start_giving_up(struct connection *conn);

/* moves.c: failover, failback and draining. */
void connection_review_place(struct connection *conn);
void peer_move_connections(void *peer);
/* -ENOTCONN unless it is ready. */
int connection_reconnect(struct connection *conn);
void connection_on_pause(struct connection *conn, const struct peer_socket *sock,
			 const struct peer_message *message);
void connection_on_quiet(struct connection *conn, uint32_t attempt, bool remote);
void connection_on_move_timer(void *conn);
/* The path that a planned move left, if attempts on the new one keep failing. Otherwise NULL. */
struct path *connection_path_to_return_to(struct connection *conn);
/* Its generation is over, by a move or not. */
void connection_end_pause(struct connection *conn);

/* exchange.c: keeping the two ends in agreement over links that can lose messages. */
void connection_send(struct connection *conn, struct peer_message message);
void connection_sync(struct connection *conn);
void connection_on_repeat(void *conn);
void connections_receive(struct peer_socket *sock, const struct peer_message *message);
