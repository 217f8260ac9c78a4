/* A port that an application accepts connections on. */
#pragma once

#include "daemon/core/connection/client.h"

/* A plain listener's port is the CM's own, and apart from rdmad's. */
struct port_key {
	uint16_t port, plain;
};

struct listener {
	struct client *client;
	struct list node, pending;
	struct table_entry entry;
	struct id id;
	struct port_key key;
	struct plain_port *cm_port;
	uint32_t backlog, pending_count;
	struct address source;
	bool claimed; /* by the library, since its latest hello */
	int slot;
};

/* Answers with LISTENING, whatever the outcome. */
void listener_open(struct client *client, const struct broker_message *message);
int listener_restore(struct client *client, int slot, const struct record *record);
struct listener *listener_find(struct core *core, struct port_key key);
struct listener *listener_of_client(struct client *client, const struct id *id);
/* Gives the port up. Accepts NULL. */
void listener_close(struct listener *listener);
/* Keeps its place in the ledger. */
void listener_free(struct listener *listener);
