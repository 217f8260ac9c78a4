/* The two tables that define a connection: its transitions, and each event in each state. */
#include "daemon/core/connection/machine.h"

#include <assert.h>
#include <errno.h>

#include "daemon/core/connection/handlers.h"

#define UNCLAIMED_OR_CLOSED (IN(CONN_UNCLAIMED) | IN(CONN_CLOSED))

/* The states that may follow each state. docs/architecture.md says what causes each change. */
static const unsigned int transitions[CONN_STATE_COUNT] = {
	[CONN_UNCLAIMED] = IN(CONN_UNMATCHED) | IN(CONN_LOOKING_UP) | IN(CONN_PENDING) |
			   IN(CONN_CONNECTING) | IN(CONN_READY) | IN(CONN_RECOVERING) |
			   UNCLAIMED_OR_CLOSED,
	[CONN_UNMATCHED] = UNCLAIMED_OR_CLOSED,
	[CONN_LOOKING_UP] = IN(CONN_REQUESTING) | UNCLAIMED_OR_CLOSED,
	[CONN_REQUESTING] = IN(CONN_CONNECTING) | IN(CONN_LOOKING_UP) | UNCLAIMED_OR_CLOSED,
	[CONN_PENDING] = IN(CONN_CONNECTING) | IN(CONN_CLOSED),
	[CONN_CONNECTING] = IN(CONN_VERIFYING) | IN(CONN_READY) | UNCLAIMED_OR_CLOSED,
	[CONN_VERIFYING] =
		IN(CONN_READY) | IN(CONN_CONNECTING) | IN(CONN_RECOVERING) | UNCLAIMED_OR_CLOSED,
	[CONN_READY] = IN(CONN_STALLED) | IN(CONN_RECOVERING) | UNCLAIMED_OR_CLOSED,
	[CONN_STALLED] = IN(CONN_READY) | IN(CONN_RECOVERING) | UNCLAIMED_OR_CLOSED,
	[CONN_RECOVERING] = IN(CONN_VERIFYING) | IN(CONN_READY) | UNCLAIMED_OR_CLOSED,
	[CONN_CLOSED] = 0,
};

struct rule {
	unsigned int states;
	conn_handler *handler;
};

#define RULES_MAX 4
/* An attempt can be under way in these. In CONN_REQUESTING it is an early one. */
#define ATTEMPTING (IN(CONN_REQUESTING) | AWAITING_QP)
#define ANY_STATE (NOT_CLOSED | IN(CONN_CLOSED))

/*
 * The first rule of an event that has the connection's state applies. If none has, the event is
 * ignored. A handler's name begins with the name of its file.
 */
/* clang-format off */
static const struct rule rules[EVENT_COUNT][RULES_MAX] = {
	[EVENT_LIBRARY_DESCRIBES] = {
		{ IN(CONN_UNCLAIMED), opening_claim },
		{ IN(CONN_PENDING), opening_accept } },
	[EVENT_LIBRARY_ADOPTS] = {
		{ IN(CONN_UNCLAIMED), adoption_begin },
		{ IN(CONN_UNMATCHED), adoption_update } },
	[EVENT_LIBRARY_PROGRESS] = { { ATTEMPTING, recovery_pass_progress } },
	[EVENT_LIBRARY_FAULT] = {
		{ IN(CONN_UNMATCHED), adoption_take_fault },
		{ NOT_CLOSED, recovery_take_library_fault } },
	[EVENT_LIBRARY_QUIET] = { { HAS_QP, moves_take_library_quiet } },
	[EVENT_LIBRARY_TRAFFIC] = { { HAS_QP, traffic_take_report } },
	[EVENT_LIBRARY_ATOMICS] = { { AWAITING_QP | HAS_QP, atomics_take_report } },
	[EVENT_LIBRARY_KEY] = { { IN(CONN_VERIFYING) | HAS_QP, key_relay_to_peer } },
	[EVENT_LIBRARY_STATS] = { { NOT_CLOSED, blocking_take_stats } },
	[EVENT_LIBRARY_CLOSES] = {
		{ IN(CONN_PENDING), closing_reject },
		{ NOT_CLOSED, closing_by_library } },
	[EVENT_LIBRARY_SOCKET_LOST] = {
		{ IN(CONN_PENDING), restart_discard_request },
		{ IN(CONN_UNCLAIMED) | HAS_QP, restart_unclaim_keeping_qp },
		{ NOT_CLOSED, restart_unclaim },
		{ IN(CONN_CLOSED), adoption_lose_socket } },
	[EVENT_LIBRARY_GONE] = {
		{ NOT_CLOSED, closing_without_library },
		{ IN(CONN_CLOSED), closing_forget_library } },

	[EVENT_PEER_OPEN] = {
		{ IN(CONN_PENDING), opening_drop_early_offer },
		{ AWAITING_QP, opening_repeat_accepted },
		{ IN(CONN_CLOSED), exchange_answer_with_close } },
	[EVENT_PEER_ACCEPTED] = {
		{ IN(CONN_REQUESTING), opening_take_accepted },
		{ IN(CONN_CLOSED), exchange_answer_with_close } },
	[EVENT_PEER_REFUSED] = { { IN(CONN_REQUESTING), opening_take_refused } },
	[EVENT_PEER_OFFER] = {
		{ IN(CONN_PENDING), opening_hold_early_offer },
		{ NOT_CLOSED, attempt_answer_offer },
		{ IN(CONN_CLOSED), exchange_answer_with_close } },
	[EVENT_PEER_HANDSHAKE] = {
		/* An ANSWER has overtaken ACCEPTED on another socket. */
		{ IN(CONN_REQUESTING), attempt_withdraw_offer },
		{ AWAITING_QP, attempt_pass_message } },
	[EVENT_PEER_STATE] = {
		{ IN(CONN_UNMATCHED), matching_take_early_state },
		{ NOT_CLOSED, exchange_take_state },
		{ IN(CONN_CLOSED), exchange_answer_with_close } },
	[EVENT_PEER_STATE_ACK] = { { NOT_CLOSED, exchange_take_state } },
	[EVENT_PEER_PAUSE] = { { HAS_QP, moves_take_pause } },
	[EVENT_PEER_QUIET] = { { HAS_QP, moves_take_peer_quiet } },
	[EVENT_PEER_KEY] = { { IN(CONN_VERIFYING) | HAS_QP, key_relay_to_library } },
	[EVENT_PEER_MATCH] = {
		{ IN(CONN_UNMATCHED), matching_take_request },
		{ NOT_CLOSED, matching_repeat_matched },
		{ IN(CONN_CLOSED), exchange_answer_with_close } },
	[EVENT_PEER_MATCHED] = { { IN(CONN_UNMATCHED), matching_take_matched } },
	[EVENT_PEER_UNMATCHED] = { { IN(CONN_UNMATCHED), matching_take_unmatched } },
	[EVENT_PEER_CLOSE] = {
		{ IN(CONN_UNMATCHED), matching_take_close },
		{ NOT_CLOSED, closing_by_peer },
		{ IN(CONN_CLOSED), closing_stop_telling_peer } },
	[EVENT_PEER_CLOSE_ACK] = { { IN(CONN_CLOSED), closing_stop_telling_peer } },
	[EVENT_PEER_REBOOTED] = {
		{ IN(CONN_REQUESTING), opening_look_up_peer },
		{ NOT_CLOSED, closing_for_reboot },
		{ IN(CONN_CLOSED), closing_forget_peer } },

	[EVENT_PATH_UP] = {
		{ IN(CONN_READY), stall_clear_in_library },
		{ IN(CONN_STALLED), stall_end } },
	[EVENT_PATH_DOWN] = {
		{ ATTEMPTING, attempt_fail_with_path },
		{ IN(CONN_READY), stall_begin } },
	[EVENT_PATH_CAUSE] = {
		{ AWAITING_QP, recovery_learn_cause },
		{ IN(CONN_STALLED), stall_renew } },
	[EVENT_TURN] = {
		{ IN(CONN_REQUESTING), opening_send_request },
		{ AWAITING_QP, attempt_start_in_turn } },
	[EVENT_REVIEW] = {
		{ ATTEMPTING, recovery_retry_soon },
		{ HAS_QP, moves_review } },
	[EVENT_RAILS_CHANGED] = {
		{ IN(CONN_UNMATCHED), adoption_check_rail },
		{ IN(CONN_PENDING), plain_check_request },
		{ HAS_QP, recovery_check_rail } },
	[EVENT_RECONNECT] = { { HAS_QP, recovery_reconnect } },

	[EVENT_FAILED] = {
		{ IN(CONN_REQUESTING), attempt_withdraw_offer },
		{ AWAITING_QP, recovery_end_attempt },
		{ HAS_QP, recovery_end_generation },
		{ ANY_STATE, recovery_record_failure } },
	[EVENT_CM_FAILED] = {
		{ IN(CONN_PENDING), plain_close_request },
		{ IN(CONN_UNCLAIMED), plain_drop_cm_id },
		{ NOT_CLOSED, plain_fail_attempt } },
	[EVENT_RETRY] = {
		{ IN(CONN_UNMATCHED), matching_repeat },
		{ ATTEMPTING, recovery_retry } },
	[EVENT_DEADLINE] = {
		{ NOT_CLOSED, closing_give_up },
		{ IN(CONN_CLOSED), closing_expire } },
};
/* clang-format on */

/* No message from a library or a peer, however wrong, can break these. */
static void assert_invariants(const struct connection *conn)
{
	assert(conn->client || conn->state == CONN_CLOSED);
	assert(!conn->plain || !conn->peer);
	assert(conn->state != CONN_UNMATCHED || (conn->adoption && !conn->peer));
	assert(!conn->path || conn->path->peer == conn->peer);
	assert(!conn->handshake || (conn->path && connection_is(conn, ATTEMPTING)));
	assert(conn->state != CONN_VERIFYING || conn->handshake);
	assert(conn->state != CONN_STALLED || conn->path);
	assert(!connection_is(conn, HAS_QP) || conn->last_ended < conn->attempt);
	assert(conn->state == CONN_PENDING || !conn->listener);
}

bool connection_handle(struct connection *conn, enum conn_event_type type,
		       const struct conn_event *event)
{
	assert_invariants(conn);
	for (const struct rule *rule = rules[type]; rule < rules[type] + RULES_MAX; rule++)
		if (connection_is(conn, rule->states)) {
			rule->handler(conn, event);
			return true;
		}
	return false;
}

void connection_enter(struct connection *conn, enum conn_state state)
{
	assert(transitions[conn->state] & IN(state));
	connection_charge(conn, -1);
	conn->state = state;
	connection_charge(conn, 1);
	if (connection_is(conn, HAS_QP))
		return;
	conn->idle = false;
	conn->atomics = MIN(conn->atomics, ATOMICS_USED);
	conn->peer_atomics = MIN(conn->peer_atomics, ATOMICS_USED);
	if (conn->path && state == CONN_RECOVERING)
		path_note_traffic(conn->path);
}

void connection_await_qp(struct connection *conn)
{
	connection_enter(conn,
			 binding_has_had_qp(&conn->binding) ? CONN_RECOVERING : CONN_CONNECTING);
}

void connection_fail(struct connection *conn, uint32_t attempt, struct fault fault)
{
	struct conn_event event = { .attempt = attempt,
				    .fault = fault.reason ? fault : FAULT(REASON_INTERRUPTED) };

	if (attempt > conn->last_ended)
		connection_handle(conn, EVENT_FAILED, &event);
}

int connection_reconnect(struct connection *conn)
{
	return connection_handle(conn, EVENT_RECONNECT, NULL) ? 0 : -ENOTCONN;
}
