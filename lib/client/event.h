/* The queue of connection events. Each event is in the client's list and in its connection's. */
#pragma once

#include "lib/client/client.h"

#define EVENTS_PER_CONN 16

struct rdmac_event {
	struct rdmac *client;
	struct rdmac_conn *conn;
	struct list node, conn_node;
	enum rdmac_event_type type;
	uint32_t generation;
	unsigned int flags;
	struct fault fault;
	struct fault_text text;
};

/* Without memory the event is dropped and the next one says so. CLOSED always has memory. */
void event_push(struct rdmac_conn *conn, enum rdmac_event_type type, struct fault fault,
		unsigned int flags);
/* Drops the events that the application has not taken. */
void events_discard(struct rdmac_conn *conn);
void events_free_all(struct rdmac *client);
