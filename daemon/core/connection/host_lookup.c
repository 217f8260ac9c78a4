/* Carries RESOLVE and RESOLVED between a peer lookup and a library. */
#include "daemon/core/connection/host_lookup.h"

#include "daemon/core/connection/client.h"

static void ask_library(struct waiter *waiter)
{
	struct connection *conn = owner_of(waiter, struct connection, waiter);
	struct broker_message message = { .type = BROKER_RESOLVE };

	TEXT_COPY(message.host, conn->host);
	client_send(conn->client, &message);
}

int host_lookup_join(struct connection *conn)
{
	if (conn->client->features & BROKER_FEATURE_RESOLVES) {
		conn->waiter.library = conn->client;
		conn->waiter.ask_library = ask_library;
	}
	return peer_lookup_join(conn->user, conn->host, &conn->waiter);
}

void host_lookup_take_answer(struct client *client, const struct broker_message *resolved)
{
	peer_lookup_take_answer(client->user, client, resolved->host, &resolved->resolution);
}
