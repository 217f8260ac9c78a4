/*
 * A port that an application accepts connections on. rdmad's ports are numbers in its own table.
 * Only a listener for plain peers also binds a port of the RDMA CM.
 */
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
/* Leaves its record in the state file. */
void listener_free(struct listener *listener);
