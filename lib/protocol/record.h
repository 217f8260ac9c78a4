/*
 * One record of the daemon's state file. It says which client holds a port or a connection, or that
 * a device is drained, so that a restarted daemon can keep these until the clients register again.
 *
 * A record is padded with zeroes to RECORD_SIZE. A daemon reads the file that an earlier release
 * wrote, so fields can only be appended, and zero must be a safe value for them.
 */
#pragma once

#include "lib/protocol/types.h"

#define RECORD_SIZE 512

/* Identifies a client. The token tells apart several clients in one process. */
struct identity {
	uint32_t uid, pid;
	uint64_t start_time, token;
};

/* These values are stored in the state file: only append. */
enum record_type {
	RECORD_FREE,
	RECORD_LISTENER,
	RECORD_CONNECTION,
	RECORD_DRAIN, /* of the binding's device */
};

struct record {
	uint8_t type;
	struct identity owner;
	struct end end;
	uint16_t port;
	struct binding binding;
	struct fault ending; /* set while the peer has yet to acknowledge the close */
	struct rx_state rx_state;
	struct id peer_machine; /* zero if unknown, as in the padding of an older record */
	/* The id that a matched QP was announced with, until its library has taken the match. */
	struct id announced;
};

/* Both return the bytes used, or -EBADMSG. */
int record_encode(const struct record *record, uint8_t buffer[RECORD_SIZE]);
int record_decode(struct record *record, const uint8_t buffer[RECORD_SIZE]);
