/*
 * One stream over a managed connection, through the public API alone.
 *
 * The data goes in SENDs, one for each free buffer at the receiver. The receiver hands buffers back
 * in immediates once it has written them out. An immediate from the sender marks the end, and the
 * receiver answers that when the last byte is written.
 *
 * A device can damage data and report success. So if both ends offered it in their greetings, the
 * end marker carries the XXH3-128 hash of the stream, and the receiver compares it with its own.
 */
#pragma once

#include <rdmaclient.h>
#include <stdbool.h>
#include <xxhash.h>

#include "cli/pipe/progress.h"

#define BUFFERS 16
#define BUFFER_SIZE_MOST 65536
#define BUFFER_SIZE_LEAST 4096
#define ALL_WRITTEN UINT32_MAX
#define HASH_DIFFERS (UINT32_MAX - 1)

struct transfer {
	struct rdmac_conn *conn;
	struct rdmac_mr *mr;
	char *buffers;
	uint32_t buffer_size, peer_buffer_size;
	XXH3_state_t *hash;
	bool peer_hashes;
	bool ended; /* the end marker was answered, with either result */
	struct progress progress;
};

/* Both complain if they fail, and return an exit status. */
int transfer_send(struct transfer *transfer);
int transfer_receive(struct transfer *transfer);
