/*
 * A listener holds a port in the daemon, and queues incoming connection requests until the
 * application takes them. A request is a struct rdmac_conn with no QP, so accepting it allocates no
 * new handle.
 */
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
	struct timer deadline; /* for the daemon to confirm the port */
	usec_t retry_until;    /* until then, an `unsure` refusal is tried again */
	struct fault failure;
	struct notifier notifier;
};

void listener_register(struct rdmac_listener *listener);
void listeners_on_message(struct rdmac *client, const struct broker_message *message);
void listener_destroy(struct rdmac_listener *listener);
