/* One place in the ledger: who holds a port or a connection, for the next daemon to keep. */
#pragma once

#include "lib/protocol/types.h"

#define RECORD_SIZE 512

/* A library instance. The token tells apart several in one process. */
struct identity {
	uint32_t uid, pid;
	uint64_t start_time, token;
};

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
};

/* Both return the bytes used, or -EBADMSG. */
int record_encode(const struct record *record, uint8_t buffer[RECORD_SIZE]);
int record_decode(struct record *record, const uint8_t buffer[RECORD_SIZE]);
