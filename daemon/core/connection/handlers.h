/*
 * What the files of this folder offer to machine.c and to each other. Each name begins with the
 * name of its file. A handler runs only in the states that machine.c lists for it.
 */
#pragma once

#include "daemon/core/connection/machine.h"

typedef void conn_handler(struct connection *conn, const struct conn_event *event);

extern const struct connection_ops brokered_ops;
extern const struct user_peer_limit_ops pacing_ops;

conn_handler opening_claim, opening_accept, opening_look_up_peer, opening_send_request,
	opening_take_accepted, opening_take_refused, opening_repeat_accepted,
	opening_hold_early_offer, opening_drop_early_offer;
/* An OPEN has come for an id that this daemon does not have. */
void opening_admit_request(struct peer_socket *sock, const struct peer_message *open);
/* Tells the listener of a new request. The connection's binding has both addresses. */
void opening_announce_request(struct connection *conn, struct listener *listener,
			      const struct private_data *data);
void opening_tell_peer_of_accept(struct connection *conn);

conn_handler restart_discard_request, restart_unclaim, restart_unclaim_keeping_qp;
/* A library describes a brokered connection that it had before it lost its socket. */
void restart_resume(struct connection *conn, const struct broker_message *message);
int restart_restore(struct client *client, int slot, const struct record *record);

conn_handler adoption_begin, adoption_update, adoption_take_fault, adoption_check_rail,
	adoption_lose_socket;

conn_handler matching_repeat, matching_take_request, matching_repeat_matched, matching_take_matched,
	matching_take_unmatched, matching_take_early_state, matching_take_close;
/* Passes a MATCH to the connection that it is for, or answers that there is none. */
void matching_dispatch_request(struct peer_socket *sock, const struct peer_message *match);
/* Starts or stops the search for the other end, according to whether the QP can be healed. */
void matching_review(struct connection *conn);
void matching_stop(struct connection *conn);
struct fault matching_obstacle(const struct connection *conn);

conn_handler key_relay_to_peer, key_relay_to_library;

conn_handler blocking_take_stats;
void blocking_learn_from_state(struct connection *conn, const struct peer_message *state);

/* Whether the address is on the preferred device, or no device is preferred. */
bool preference_is_met(const char *preferred, const struct rails *rails,
		       const struct address *address);
void preference_learn_from_state(struct connection *conn, const struct peer_message *state);

conn_handler traffic_take_report;
bool traffic_is_absent(const struct path *path);

conn_handler attempt_start_in_turn, attempt_answer_offer, attempt_pass_message,
	attempt_withdraw_offer, attempt_fail_with_path;
/* Whether it is a dialler that could start an attempt now. */
bool attempt_is_wanted(const struct connection *conn);
void attempt_start(struct connection *conn);
void attempt_end(struct connection *conn);
/* Call it before an attempt that has failed is ended. */
void attempt_learn_approach(struct connection *conn, const struct fault *fault);
/* Returns a setup with only its timeouts and retry counts filled in. */
struct qp_setup attempt_retry_params(const struct connection *conn);
uint32_t attempt_traffic_class(const struct connection *conn);

conn_handler recovery_take_library_fault, recovery_check_rail, recovery_reconnect,
	recovery_end_generation, recovery_end_attempt, recovery_record_failure,
	recovery_learn_cause, recovery_retry, recovery_retry_soon, recovery_pass_progress;
/* Hands the new QP to the application. The binding and the generation are the new ones. */
void recovery_commit(struct connection *conn, bool holds_atomics);
void recovery_start_give_up_timer(struct connection *conn);
/* Why its local rail cannot carry its generation now. The fault has no reason if it can. */
struct fault recovery_rail_fault(const struct connection *conn);
/* Adds the cause to a fault of the library's that had only flushes, if the port shows one. */
struct fault recovery_explain_flush(const struct connection *conn, struct fault fault);
/* Whether it has moved to another path because of this one's present outage. */
bool recovery_has_left(const struct connection *conn, const struct path *path);

conn_handler stall_begin, stall_renew, stall_end, stall_clear_in_library;
/* Call it with each new sample of its queues, and when its application freezes or runs again. */
void stall_replace_hung_qp(struct connection *conn);

conn_handler moves_review, moves_take_pause, moves_take_peer_quiet, moves_take_library_quiet;
void moves_request(struct connection *conn, enum move_request request);
void moves_withdraw_request(struct connection *conn, enum move_request request);
void moves_start_planned(struct peer *peer);
void moves_on_timer(void *conn);
/* Call it when the generation is over, whether by a move or not. */
void moves_end_pause(struct connection *conn);
/* The path that a planned move left, if attempts on the new one keep failing. Otherwise NULL. */
struct path *moves_path_to_return_to(struct connection *conn);

conn_handler atomics_take_report;
void atomics_learn_from_state(struct connection *conn, const struct peer_message *state);
/* Marks the connection as a user of atomics. Returns false if that cannot change its rail. */
bool atomics_stop_spreading(struct connection *conn);
/* Whether either library waits for a move before it posts an atomic. */
bool atomics_are_held(const struct connection *conn);
/* Whether the libraries must do so on a generation that takes the connection's path. */
bool atomics_must_be_held(const struct connection *conn);

conn_handler exchange_take_state, exchange_answer_with_close;
void exchange_send(struct connection *conn, struct peer_message message);
/* Tells the peer its state, and repeats that until it is acknowledged. */
void exchange_sync(struct connection *conn);
void exchange_repeat(void *conn);

conn_handler closing_by_library, closing_reject, closing_by_peer, closing_for_reboot,
	closing_give_up, closing_without_library, closing_forget_library, closing_forget_peer,
	closing_stop_telling_peer, closing_expire;
void closing_close(struct connection *conn, struct fault ending, bool tell_peer);
/* The same, in answer to the library, which is then told even if the connection is unclaimed. */
void closing_close_and_answer(struct connection *conn, struct fault ending, bool tell_peer);
void closing_start_telling_peer(struct connection *conn);

/* After false, the connection is queued, and goes on by itself when its turn has come. */
bool pacing_admits_handshake(struct connection *conn);
bool pacing_admits_message(struct connection *conn);

conn_handler plain_close_request, plain_check_request, plain_drop_cm_id, plain_fail_attempt;
