/* Sending to a client, and noting that it does not answer. */
#include "daemon/core/connection/client.h"

#include "daemon/core/common/io.h"
#include "daemon/core/connection/renames.h"

void client_send(struct client *client, const struct broker_message *message)
{
	struct broker_message exported;

	if (!client || !client->io)
		return;
	if (message->type == BROKER_PREPARE || message->type == BROKER_COMMIT) {
		exported = *message;
		renames_export(client, &exported);
		message = &exported;
	}
	io_client_send(client, message);
}

bool client_is_answering(const struct client *client)
{
	return client->io && !client->slow;
}

void client_mark_slow(struct client *client)
{
	if (!client->slow)
		client_send(client, &(struct broker_message){ .type = BROKER_NUDGE });
	client->slow = true;
}
