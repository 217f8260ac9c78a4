/* A listening port, and the requests that the application has not taken yet. */
#pragma once

#include "lib/client/client.h"
#include "lib/client/options.h"

struct rdmac_listener {
	struct rdmac *client;
	struct list node, requests;
	struct id id;
	struct table_entry entry;
	uint16_t port;
	struct rdmac_options options;
	bool bound;
	struct timer deadline; /* to be bound */
	usec_t retry_until;    /* while the daemon is unsure that the port is in use */
	struct fault failure;
	struct notifier notifier;
};

void listener_register(struct rdmac_listener *listener);
void listeners_on_message(struct rdmac *client, const struct broker_message *message);
void listener_destroy(struct rdmac_listener *listener);
