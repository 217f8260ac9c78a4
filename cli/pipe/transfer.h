/*
 * Copies one stream over a managed connection, using only the library's public API.
 *
 * The data travels in SENDs, one for each free buffer at the receiver. After writing buffers out,
 * the receiver returns them as credits in the immediate data of a SEND. The sender marks the end
 * with a SEND with immediate, and the receiver answers with ALL_WRITTEN or HASH_DIFFERS.
 *
 * A device can damage data and still report success. So if both ends offered it in their greetings,
 * the end marker carries the XXH3-128 hash of the stream, and the receiver compares it with its
 * own.
 */
#pragma once

#include <rdmaclient.h>
#include <stdbool.h>
#include <xxhash.h>

#include "cli/pipe/progress.h"

#define BUFFERS 16
#define BUFFER_SIZE_MAX 65536
#define BUFFER_SIZE_MIN 4096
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

/* Both print a message if they fail, and return an exit status. */
int transfer_send(struct transfer *transfer);
int transfer_receive(struct transfer *transfer);
