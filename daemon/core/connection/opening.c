/*
 * From an application's connect until the peer's application has accepted.
 *
 * The dialler looks the peer's daemon up, waits for a path to it, and sends OPEN until it has
 * ACCEPTED or REFUSED. A lone connect also starts its first attempt at once. The acceptor holds
 * that early OFFER until its application has accepted, and makes no QP before then.
 */
#include <stdlib.h>
#include <string.h>

#include "daemon/core/common/rails.h"
#include "daemon/core/connection/adoption.h"
#include "daemon/core/connection/handlers.h"
#include "daemon/core/connection/host_lookup.h"
#include "daemon/core/connection/listener.h"
#include "daemon/core/connection/plain.h"
#include "daemon/core/fairness/quota.h"

static void take_description(struct connection *conn, const struct broker_message *message)
{
	TEXT_COPY(conn->host, message->host);
	conn->port = message->port;
	conn->params = message->params;
	conn->data = message->data;
	conn->generation = message->generation;
	if (conn->atomics == ATOMICS_UNSEEN && conn->params.mode == MODE_MANAGED &&
	    (conn->client->features & BROKER_FEATURE_ATOMICS))
		conn->atomics = ATOMICS_UNUSED;
	if (!message->accepted) /* an earlier daemon may have made an early attempt */
		conn->attempt = conn->last_ended = message->attempt;
	if (message->params.timeout_ms)
		timer_start(&conn->deadline, message->params.timeout_ms * MSEC);
}

void opening_claim(struct connection *conn, const struct conn_event *event)
{
	if (!adoption_allows(conn, event->from_library)) {
		closing_close_and_answer(conn, FAULT(REASON_PROTOCOL), true);
		return;
	}
	take_description(conn, event->from_library);
	if (conn->params.plain && !conn->peer && !conn->plain && plain_attach(conn))
		closing_close_and_answer(conn, FAULT_NO_MEMORY, false);
	else
		conn->ops->claim(conn, event->from_library);
}

/* The dialler's side. */

static void on_found(struct waiter *waiter, struct peer_socket *sock)
{
	struct connection *conn = owner_of(waiter, struct connection, waiter);
	const struct rail *named = pairs_rail_is_named(sock->peer, conn->host, &sock->remote)
					   ? rails_find(&sock->peer->rails, &sock->remote)
					   : NULL;

	/* The kernel's choice of source address tells which rail the route leaves by. */
	conn->binding = (struct binding){
		.named = sock->remote,
		.routed = sock->local,
		.local = sock->local,
		.mode = conn->params.mode,
		.peer_moves = conn->params.moves, /* until ACCEPTED says otherwise */
	};
	conn->peer_atomics = sock->features & PEER_FEATURE_ATOMICS ? conn->atomics : ATOMICS_UNSEEN;
	/* An application that names a rail's address means that device and that address family. */
	if (named)
		conn->binding.remote = named->address;
	/* A preferred device, or the one that a redial keeps to, may not reach the named one. */
	if (named && !conn->params.preferred[0] &&
	    !(conn->params.persistent && conn->params.device[0]))
		TEXT_COPY(conn->binding.peer_device, named->device);
	sock->peer->named = sock->remote;
	pairs_note_name(sock->peer, conn->host, &sock->remote);
	connection_enter(conn, CONN_REQUESTING);
	if (connection_set_peer(conn, sock->peer)) {
		closing_close(conn, FAULT_NO_MEMORY, false);
		return;
	}
	connection_save(conn);
	timer_kick(&conn->retry);
}

static void on_lookup_refused(struct waiter *waiter, struct fault fault)
{
	struct connection *conn = owner_of(waiter, struct connection, waiter);

	if (!conn->params.persistent)
		closing_close(conn, fault, false);
}

void opening_look_up_peer(struct connection *conn, const struct conn_event *event)
{
	const struct inventory *inventory = &conn->core->inventory;

	attempt_withdraw_offer(conn, event);
	connection_set_path(conn, NULL);
	connection_set_peer(conn, NULL);
	timer_stop(&conn->retry);
	connection_enter(conn, CONN_LOOKING_UP);
	conn->waiter = (struct waiter){ .found = on_found, .refused = on_lookup_refused };
	if (!inventory->rails.count && !conn->params.persistent)
		closing_close(conn, inventory_lack(inventory), false);
	else if (host_lookup_join(conn))
		closing_close(conn, FAULT_NO_MEMORY, false);
}

/* Among many connects an early offer saves no time, and slow accepts would fill the window. */
static bool may_offer_early(const struct connection *conn)
{
	return !conn->attempt && !conn->params.persistent &&
	       conn->path->handshakes < EARLY_WINDOW && conn->limit->handshakes < EARLY_WINDOW;
}

/* Its path is up by now, so a listener never sees a request that could not be served. */
void opening_send_request(struct connection *conn, const struct conn_event *event UNUSED)
{
	if (!attempt_is_wanted(conn) || !pacing_admits_message(conn))
		return;
	exchange_send(conn, (struct peer_message){ .type = PEER_OPEN,
						   .port = conn->port,
						   .mode = conn->params.mode,
						   .named = conn->binding.named,
						   .data = conn->data });
	timer_start(&conn->retry, backoff(REPEAT_FIRST, REPEAT_MAX, conn->failures++));
	if (may_offer_early(conn))
		attempt_start(conn);
}

void opening_take_refused(struct connection *conn, const struct conn_event *event)
{
	conn->attempt_error = fault_mirror(event->from_peer->fault);
	/* As in TCP, a connect waits for room in a full backlog. */
	if (!conn->params.persistent && conn->attempt_error.reason != REASON_BACKLOG_FULL)
		closing_close(conn, conn->attempt_error, true);
}

void opening_take_accepted(struct connection *conn, const struct conn_event *event)
{
	const struct peer_message *message = event->from_peer;
	bool peer_moves = message->moves && !message->device[0];
	bool other_device =
		message->device[0] && strcmp(message->device, conn->binding.peer_device) != 0;
	bool other_preferred =
		conn->path &&
		!preference_is_met(message->preferred, &conn->peer->rails, &conn->path->remote);

	TEXT_COPY(conn->peer_preferred, message->preferred);
	/* The acceptor's preference, too, counts for more than the rail that was named. */
	if (other_device || message->preferred[0])
		TEXT_COPY(conn->binding.peer_device, message->device);
	if (other_device || other_preferred || peer_moves != conn->binding.peer_moves ||
	    message->atomics != conn->peer_atomics) {
		attempt_withdraw_offer(conn, event);
		connection_set_path(conn, NULL);
	}
	conn->binding.peer_moves = peer_moves;
	conn->peer_atomics = MIN(message->atomics, ATOMICS_USED);
	connection_enter(conn, CONN_CONNECTING);
	conn->attempt_error = FAULT(REASON_NONE);
	conn->failures = 0;
	list_remove(&conn->waiting_node);
	connection_tell_library(conn, (struct broker_message){ .type = BROKER_ACCEPTED,
							       .binding = conn->binding,
							       .data = message->data });
	if (conn->handshake) {
		/* It may have been spread to the very device that the acceptor prefers. */
		conn->handshake->plan.holds_atomics &= !message->preferred[0];
		handshake_confirm(conn->handshake);
	}
	timer_kick(&conn->retry);
}

/* The acceptor's side. */

void opening_announce_request(struct connection *conn, struct listener *listener,
			      const struct private_data *data)
{
	conn->port = listener->key.port;
	TEXT_COPY(conn->host, address_format(&conn->binding.remote).text);
	connection_join_backlog(conn, listener);
	connection_tell_library(conn, (struct broker_message){ .type = BROKER_REQUEST,
							       .listener = listener->id,
							       .binding = conn->binding,
							       .data = *data });
}

static struct fault admit(struct peer_socket *sock, const struct peer_message *open,
			  struct listener *listener)
{
	struct connection *conn;
	struct fault refusal;

	if (!listener ||
	    (address_is_set(&listener->source) && !address_equal(&listener->source, &open->named)))
		return FAULT(REASON_NO_LISTENER);
	if (open->mode != MODE_RAW && open->mode != MODE_MANAGED)
		return FAULT(REASON_INCOMPATIBLE);
	if (listener->pending_count >= listener->backlog)
		return FAULT(REASON_BACKLOG_FULL);
	refusal = quota_check_request(listener->client->user,
				      peer_is_self(sock->peer) ? NULL : &sock->peer->usage);
	if (refusal.reason)
		return refusal;
	conn = connection_new(listener->client, &open->end);
	if (!conn)
		return FAULT_NO_MEMORY;
	if (connection_set_peer(conn, sock->peer)) {
		connection_free(conn);
		return FAULT_NO_MEMORY;
	}
	conn->binding.mode = open->mode;
	conn->binding.local = sock->local;
	conn->binding.remote = sock->remote;
	opening_announce_request(conn, listener, &open->data);
	return FAULT(REASON_NONE);
}

void opening_admit_request(struct peer_socket *sock, const struct peer_message *open)
{
	struct listener *listener =
		listener_find(sock->core, (struct port_key){ open->port, false });
	struct fault refusal;

	/* While the listener's library may still register, the dialler gets no answer and repeats.
	 */
	if (open->end.role != ROLE_ACCEPTOR ||
	    (listener ? !listener->client->synced : core_is_starting(sock->core)))
		return;
	refusal = admit(sock, open, listener);
	if (refusal.reason)
		peer_socket_send(sock, &(struct peer_message){ .type = PEER_REFUSED,
							       .end = end_opposite(open->end),
							       .fault = refusal });
}

/* It may be dropped at any time, because the dialler repeats it when it has ACCEPTED. */
void opening_hold_early_offer(struct connection *conn, const struct conn_event *event)
{
	if (!event->from_peer->early)
		return;
	if (!conn->early_offer)
		conn->early_offer = malloc(sizeof(*conn->early_offer));
	if (!conn->early_offer)
		return;
	*conn->early_offer = *event->from_peer;
	conn->early_offer->rails = NULL;
	conn->binding.local = event->sock->local;
	conn->binding.remote = event->sock->remote;
}

/* A dialler repeats its OPEN only after it has given its early offer up. */
void opening_drop_early_offer(struct connection *conn, const struct conn_event *event UNUSED)
{
	free(conn->early_offer);
	conn->early_offer = NULL;
}

void opening_accept(struct connection *conn, const struct conn_event *event)
{
	if (!event->from_library->accepted)
		return;
	if (!adoption_allows(conn, event->from_library)) {
		closing_close_and_answer(conn, FAULT(REASON_PROTOCOL), true);
		return;
	}
	take_description(conn, event->from_library);
	connection_leave_backlog(conn);
	connection_enter(conn, CONN_CONNECTING);
	conn->ops->accept(conn);
}

/* The path that the dialler last used, and so the one that an ANSWER would take. */
static struct path *dialler_path(const struct connection *conn)
{
	return path_find(conn->peer, &conn->binding.local, &conn->binding.remote, false);
}

static void send_accepted(struct connection *conn)
{
	const struct rail *source = rails_find(&conn->core->inventory.rails, &conn->params.source);
	struct peer_message message = { .type = PEER_ACCEPTED,
					.end = end_opposite(conn->end),
					.moves = conn->params.moves,
					.atomics = conn->atomics,
					.data = conn->data };

	/* A dialler that came by a name would otherwise take the fastest port. */
	TEXT_COPY(message.device,
		  source && !conn->params.device[0] ? source->device : conn->params.device);
	TEXT_COPY(message.preferred, conn->params.preferred);
	peer_send(conn->peer, dialler_path(conn), &message);
}

void opening_tell_peer_of_accept(struct connection *conn)
{
	const struct path *path = dialler_path(conn);

	connection_save(conn);
	send_accepted(conn);
	timer_start(&conn->retry, OFFER_TIMEOUT);
	if (conn->early_offer && path && path->sock &&
	    preference_is_met(conn->params.preferred, &conn->core->inventory.rails, &path->local))
		connection_handle(
			conn, EVENT_PEER_OFFER,
			&(struct conn_event){ .from_peer = conn->early_offer, .sock = path->sock });
	opening_drop_early_offer(conn, NULL);
}

void opening_repeat_accepted(struct connection *conn, const struct conn_event *event UNUSED)
{
	if (!connection_is_dialler(conn) && !conn->generation)
		send_accepted(conn);
}
