/*
 * Carrying the questions and answers about rkeys between the two libraries of an adopted
 * connection. Requests wait for them after a move, so each is passed on at once. One that is over
 * its user's rate, or is not of the current attempt, is dropped, and the library repeats it.
 */
#include "daemon/core/connection/handlers.h"

static bool may_relay(const struct connection *conn, uint32_t attempt)
{
	return conn->peer && connection_is_adopted(conn) && attempt == conn->attempt;
}

void key_relay_to_peer(struct connection *conn, const struct conn_event *event)
{
	const struct broker_message *message = event->from_library;

	if (may_relay(conn, message->attempt) &&
	    peer_has_feature(conn->peer, PEER_FEATURE_ADOPTION) &&
	    rate_take(&conn->limit->keys_sent, KEY_BURST, KEY_INTERVAL))
		exchange_send(conn, (struct peer_message){ .type = PEER_KEY,
							   .attempt = message->attempt,
							   .key = message->key });
}

void key_relay_to_library(struct connection *conn, const struct conn_event *event)
{
	const struct peer_message *message = event->from_peer;

	if (may_relay(conn, message->attempt) && client_is_answering(conn->client) &&
	    rate_take(&conn->limit->keys_received, KEY_BURST, KEY_INTERVAL))
		connection_tell_library(conn, (struct broker_message){ .type = BROKER_PEER_KEY,
								       .attempt = message->attempt,
								       .key = message->key });
}
