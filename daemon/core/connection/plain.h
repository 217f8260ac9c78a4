/*
 * A connection whose peer is an ordinary librdmacm program. There is no daemon there, so it has no
 * peer object, no path and no probe. An attempt is the CM's own exchange, and the CM's disconnect
 * ends a generation.
 *
 *	dialler:  queue, look up, resolve, prepare, request ==> <== reply, activate, ready ==>
 *	acceptor: ==> request, the application accepts, prepare, activate, reply ==> <== ready
 *
 * A dialler that has been ready dials again after any failure. An acceptor cannot, so it closes.
 */
#pragma once

#include "daemon/core/connection/connection.h"

enum plain_step {
	PLAIN_IDLE,
	PLAIN_LOOK_UP,
	PLAIN_RESOLVE,
	PLAIN_PREPARE,
	PLAIN_AWAIT_PEER,
	PLAIN_ACTIVATE,
	PLAIN_ESTABLISHED,
};

struct plain {
	enum plain_step step;
	struct timer deadline;
	struct plain_id *id;
	struct turn turn;		/* among its user's plain dials */
	unsigned int addresses, misses; /* of the host; those that have failed in a row */
	struct rail rail;
	struct qp_info local;
	uint32_t sq_psn;
	uint16_t mtu;
	uint8_t peer_serves, peer_issues; /* outstanding READs and atomics */
};

enum plain_event_type {
	PLAIN_EVENT_REQUESTED,
	PLAIN_EVENT_RESOLVED,
	PLAIN_EVENT_REPLIED,
	PLAIN_EVENT_ESTABLISHED,
	PLAIN_EVENT_FAILED,
};

struct plain_event {
	enum plain_event_type type;
	struct address local, remote;
	char device[DEVICE_NAME_SIZE];
	struct private_data data; /* as the CM padded it */
	uint8_t peer_serves, peer_issues;
	struct fault fault;
};

/* Our side of a request or a reply. */
struct plain_offer {
	const struct qp_info *qp;
	const struct private_data *data;
	uint8_t serves, issues, retry_count;
};

/* Makes the connection a plain one, for the rest of its life. */
int plain_attach(struct connection *conn);

/* From the adapter. If it returns NULL, the adapter rejects the request and frees the id. */
struct connection *plain_on_request(struct listener *listener, struct plain_id *id,
				    const struct plain_event *event);
void plain_on_event(struct connection *conn, const struct plain_event *event);
