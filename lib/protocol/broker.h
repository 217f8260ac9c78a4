/*
 * The protocol between the library and the daemon: messages in SEQPACKET packets, as outbox.h
 * frames them.
 *
 * The library opens with HELLO, then describes each listener and connection that it holds, then
 * says SYNCED. It does the same after every loss of the socket, so a new daemon and a first
 * connect need no messages of their own.
 */
#pragma once

#include "lib/base/outbox.h"
#include "lib/protocol/types.h"

#define BROKER_VERSION_MIN 1
#define BROKER_VERSION_MAX 1
/* The bits of a hello's features. This one: PAUSE is answered for raw connections too. */
#define BROKER_FEATURE_RAW_QUIET 1U
#define BROKER_FEATURES BROKER_FEATURE_RAW_QUIET
#define BROKER_MESSAGE_MAX 2048

enum broker_type {
	/* From the library. */
	BROKER_HELLO = 1,
	BROKER_SYNCED,
	BROKER_LISTEN,
	BROKER_UNLISTEN,
	BROKER_CONNECTION, /* all that the library knows of one: to connect, accept or resume */
	BROKER_CLOSE,
	BROKER_PREPARED,
	BROKER_ACTIVATED,
	BROKER_PROBED,
	BROKER_FAULT, /* an attempt, or the generation that it made, failed */
	BROKER_AWAKE,
	BROKER_QUIET, /* ending the generation now would leave nothing in doubt */
	/* From the daemon. */
	BROKER_WELCOME = 64,
	BROKER_BYE,
	BROKER_LISTENING,
	BROKER_REQUEST,
	BROKER_ACCEPTED,
	BROKER_PREPARE, /* end the current generation, and make a QP; PREPARED or FAULT answers */
	BROKER_ACTIVATE,
	BROKER_PROBE,
	BROKER_COMMIT, /* both probes passed: hand the QP over */
	BROKER_DOWN,   /* every attempt up to this one is over */
	BROKER_STALL,
	BROKER_CLOSED,
	BROKER_NUDGE, /* AWAKE answers */
	BROKER_PAUSE, /* hold new sends back for a move; QUIET answers */
};

#define PARAM_DEFAULT 0xff

/* The application's wishes that the daemon acts on. */
struct conn_params {
	uint32_t timeout_ms; /* until first ready; 0 is no limit */
	uint32_t give_up_ms; /* for each recovery; 0 is no limit */
	uint8_t mode, traffic_class;
	uint8_t ack_timeout, retry_count, rnr_retry, rnr_timer; /* or PARAM_DEFAULT */
	bool own_traffic_class;
	bool moves;	 /* it may change devices at this end */
	bool persistent; /* wait for a listener and a daemon to appear */
	bool plain;	 /* the other end has no daemon */
	struct address source;
	char device[DEVICE_NAME_SIZE];
};

/* Each type carries only the fields that broker.c lists for it. */
struct broker_message {
	uint8_t type;
	struct end end; /* a listener is named by the id alone */
	uint32_t attempt;

	uint16_t version_min, version_max;
	uint64_t features, token;

	struct id listener;
	uint16_t port;
	uint32_t backlog;
	char host[HOST_NAME_SIZE];
	struct conn_params params;
	struct binding binding;
	struct private_data data;
	struct rx_state rx_state;
	bool accepted, ready, stalled, exact;
	bool at_once;	/* PREPARE: try to activate it too. PREPARED: ACTIVATED or FAULT follows. */
	bool unsure;	/* LISTENING: the port's holder has said more, and may have let it go */
	bool small_too; /* PROBE: a small one goes first, to tell why the large one fails */

	char device[DEVICE_NAME_SIZE];
	uint32_t device_id; /* of PREPARE's device, or of CONNECTION's terms.device; 0: not known */
	uint8_t device_port;
	struct qp_info qp;
	struct qp_setup setup;
	uint32_t generation, qpn, sq_psn, flushes;
	struct fault fault;
};

/* Both return the bytes used, or -EBADMSG. */
int broker_encode(const struct broker_message *message, void *buffer, size_t size);
int broker_decode(struct broker_message *message, const void *buffer, size_t size);

int broker_queue(struct outbox *outbox, const struct broker_message *message);
