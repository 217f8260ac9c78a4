/*
 * Finding the other end of an adopted QP.
 *
 *	dialler                 acceptor
 *	         <-- MATCH ---  if it is announced second, or has only now found the dialler's
 *daemon
 *	         - UNMATCHED ->
 *	         --- MATCH -->  takes the dialler's id
 *	         <- MATCHED --
 *
 * Each end sends MATCH to the daemon that its own lookup of the remote GID finds, and believes no
 * other daemon. It repeats that until there is an answer, and is then silent. The end that is
 * announced later sends a MATCH too, and any MATCH that cannot be taken makes its receiver start
 * again. So a QP whose other end is never adopted costs two exchanges.
 *
 * The acceptor is matched first. Its MATCHED may be lost, or be overtaken by its STATE. The dialler
 * then repeats its MATCH, which the acceptor knows by the id. If the dialler can no longer be
 * matched, it answers with CLOSE.
 */
#include "daemon/core/common/rails.h"
#include "daemon/core/connection/adoption.h"
#include "daemon/core/connection/handlers.h"

static bool is_searching(const struct connection *conn)
{
	return conn->adoption->ticket.queue;
}

/* Why this end cannot be healed, whatever the other is like. */
static struct fault own_obstacle(const struct connection *conn)
{
	const struct adoption *adoption = conn->adoption;

	return adoption->obstacle.reason ? adoption->obstacle : adoption->refusal;
}

struct fault matching_obstacle(const struct connection *conn)
{
	struct fault own = own_obstacle(conn), other = match_queue_fault(&conn->adoption->ticket);

	if (own.reason)
		return own;
	if (!other.reason)
		other = conn->adoption->answer;
	if (conn->adoption->claim.infiniband && other.reason == REASON_UNSUPPORTED &&
	    other.code == UNSUPPORTED_GID)
		other.code = UNSUPPORTED_IPOIB;
	return other;
}

static bool may_move(const struct connection *conn)
{
	return conn->params.moves && !conn->params.device[0];
}

/* Asking. */

static void send_request(struct match_ticket *ticket, struct peer *peer)
{
	struct adoption *adoption = owner_of(ticket, struct adoption, ticket);
	struct connection *conn = adoption->conn;

	adoption->found = peer->boot;
	peer_send(peer, NULL,
		  &(struct peer_message){ .type = PEER_MATCH,
					  .end = end_opposite(conn->end),
					  .claim = adoption->claim,
					  .named = conn->binding.named,
					  .routed = conn->binding.routed,
					  .token = adoption->token,
					  .moves = may_move(conn),
					  .exact = adoption_is_exact(conn) });
	timer_start(&conn->retry, backoff(REPEAT_FIRST, MATCH_REPEAT_MAX, adoption->sent++));
}

void matching_repeat(struct connection *conn, const struct conn_event *event UNUSED)
{
	match_queue_wait(&conn->adoption->ticket);
}

static void start_search(struct connection *conn)
{
	conn->adoption->token = core_token(conn->core);
	conn->adoption->sent = 0;
	timer_stop(&conn->retry);
	match_queue_wait(&conn->adoption->ticket);
}

/* The sender's word is enough for a lookup, which then shows who is at that address. */
static void search_again(struct connection *conn, const struct peer *sender)
{
	if (!rails_find(&sender->rails, &conn->binding.remote))
		return;
	start_search(conn);
	match_queue_hurry(&conn->adoption->ticket);
}

static void fall_silent(struct connection *conn)
{
	timer_stop(&conn->retry);
	match_queue_cancel(&conn->adoption->ticket);
}

void matching_stop(struct connection *conn)
{
	struct adoption *adoption = conn->adoption;
	struct fault lookup = match_queue_fault(&adoption->ticket);

	if (!is_searching(conn))
		return;
	if (lookup.reason)
		adoption->answer = lookup;
	adoption->found = (struct id){ { 0 } };
	timer_stop(&conn->retry);
	match_queue_leave(&adoption->ticket);
}

void matching_review(struct connection *conn)
{
	struct adoption *adoption = conn->adoption;

	if (own_obstacle(conn).reason || conn->last_error.reason) {
		matching_stop(conn);
	} else if (!is_searching(conn)) {
		adoption->ticket.send = send_request;
		if (match_queue_join(&adoption->ticket, conn->user, &conn->binding.remote))
			adoption->answer = FAULT_NO_MEMORY;
		else
			start_search(conn);
	}
}

static bool is_from_found_daemon(const struct connection *conn, const struct conn_event *event)
{
	return is_searching(conn) && id_equal(&conn->adoption->found, &event->sock->peer->boot);
}

void matching_take_unmatched(struct connection *conn, const struct conn_event *event)
{
	struct adoption *adoption = conn->adoption;

	if (!is_from_found_daemon(conn, event) || event->from_peer->token != adoption->token)
		return;
	adoption->answer = fault_mirror(event->from_peer->fault);
	fall_silent(conn);
	if (adoption->sent == 1 && adoption->answer.reason == REASON_NOT_ADOPTED)
		timer_start(&conn->retry, MATCH_RECHECK_DELAY);
}

/* The acceptor has matched an end that has failed, or has got an obstacle, since it asked. */
static void answer_with_close(struct connection *conn, const struct conn_event *event)
{
	struct fault own = own_obstacle(conn);

	peer_socket_send(event->sock,
			 &(struct peer_message){ .type = PEER_CLOSE,
						 .end = end_opposite(conn->end),
						 .fault = own.reason == REASON_UNSUPPORTED
								  ? own
								  : FAULT(REASON_NOT_ADOPTED) });
}

void matching_take_matched(struct connection *conn, const struct conn_event *event)
{
	if (!is_searching(conn))
		answer_with_close(conn, event);
	else if (connection_is_dialler(conn) && is_from_found_daemon(conn, event) &&
		 adoption_find(conn->core, &event->from_peer->claim) == conn)
		adoption_match(conn, event->sock->peer, event->from_peer);
}

void matching_take_early_state(struct connection *conn, const struct conn_event *event)
{
	if (is_searching(conn))
		search_again(conn, event->sock->peer);
	else
		answer_with_close(conn, event);
}

/* The QP is left alone, because this end's library has never heard of the match. */
void matching_take_close(struct connection *conn, const struct conn_event *event)
{
	if (!is_from_found_daemon(conn, event))
		return;
	conn->adoption->answer = fault_mirror(event->from_peer->fault);
	fall_silent(conn);
}

/* Answering. */

static void answer_unmatched(struct peer_socket *sock, const struct peer_message *match,
			     struct fault fault)
{
	peer_socket_send(sock, &(struct peer_message){
				       .type = PEER_UNMATCHED,
				       .end = end_opposite(match->end),
				       .token = match->token,
				       .fault = fault.reason ? fault : FAULT(REASON_NOT_ADOPTED) });
}

static void answer_matched(const struct connection *conn, const struct conn_event *event)
{
	peer_socket_send(event->sock, &(struct peer_message){ .type = PEER_MATCHED,
							      .end = end_opposite(conn->end),
							      .claim = event->from_peer->claim,
							      .moves = may_move(conn),
							      .exact = conn->binding.exact });
}

static void accept_request(struct connection *conn, const struct conn_event *event)
{
	struct fault fault = adoption_take_pair(conn, event->sock->peer, event->from_peer);

	if (fault.reason)
		answer_unmatched(event->sock, event->from_peer, fault);
	else if (!adoption_match(conn, event->sock->peer, event->from_peer))
		answer_matched(conn, event);
}

void matching_take_request(struct connection *conn, const struct conn_event *event)
{
	const struct peer_message *match = event->from_peer;
	struct peer_socket *sock = event->sock;

	if (!is_searching(conn)) {
		answer_unmatched(sock, match,
				 own_obstacle(conn).reason ? own_obstacle(conn) : conn->last_error);
	} else if (connection_is_dialler(conn) || !is_from_found_daemon(conn, event)) {
		answer_unmatched(sock, match, match_queue_fault(&conn->adoption->ticket));
		search_again(conn, sock->peer);
	} else {
		accept_request(conn, event);
	}
}

/* After a restart it does not know its options until its library has described it. */
void matching_repeat_matched(struct connection *conn, const struct conn_event *event)
{
	const struct peer_message *match = event->from_peer;

	if (conn->params.mode == MODE_ADOPTED &&
	    address_equal(&match->routed, &conn->binding.named) &&
	    address_equal(&match->named, &conn->binding.routed))
		answer_matched(conn, event);
}

void matching_dispatch_request(struct peer_socket *sock, const struct peer_message *match)
{
	struct connection *conn =
		match->end.role == ROLE_ACCEPTOR ? connection_find(sock->core, &match->end) : NULL;

	if (!conn)
		conn = adoption_find_other_end(sock->core, &match->claim);
	else if (conn->peer != sock->peer || !connection_is_adopted(conn))
		conn = NULL;
	/* The sender may be the peer whose port a QP of ours seeks. */
	if (!conn && match->claim.infiniband)
		port_lookups_hurry(sock->core);
	if (conn && conn->end.role == match->end.role)
		connection_handle(conn, EVENT_PEER_MATCH,
				  &(struct conn_event){ .from_peer = match, .sock = sock });
	else
		answer_unmatched(sock, match, FAULT(REASON_NOT_ADOPTED));
}
