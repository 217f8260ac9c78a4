/*
 * Connection events. A queued event is in both its client's list and its connection's, so it can be
 * taken through either. Reading events is optional, so a connection keeps only its newest
 * EVENTS_PER_CONN. An event that the application has taken holds a reference to its connection.
 */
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

/*
 * Wakes the connection's waiters, and queues an event if the application has the handle. If memory
 * is short, the event is dropped and the next one gets RDMAC_EVENT_MISSED. RDMAC_EVENT_CLOSED is
 * allocated with the connection, so it is never dropped. Returns whether it was queued.
 */
bool event_push(struct rdmac_conn *conn, enum rdmac_event_type type, struct fault fault,
		unsigned int flags);
/* Drops the events that the application has not taken. */
void events_discard(struct rdmac_conn *conn);
void events_free_all(struct rdmac *client);
