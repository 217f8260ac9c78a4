/*
 * One stream over a managed connection, through the public API alone.
 *
 * The data goes in SENDs, one for each free buffer at the receiver. The receiver hands buffers back
 * in immediates once it has written them out. An immediate from the sender marks the end, and the
 * receiver answers that when the last byte is written.
 */
#pragma once

#include <rdmaclient.h>
#include <stdbool.h>

#include "cli/pipe/progress.h"

#define BUFFERS 16
#define BUFFER_SIZE_MOST 65536
#define BUFFER_SIZE_LEAST 4096
#define ALL_WRITTEN UINT32_MAX

struct transfer {
	struct rdmac_conn *conn;
	struct rdmac_mr *mr;
	char *buffers;
	uint32_t buffer_size, peer_buffer_size;
	struct progress progress;
};

/* Both complain if they fail, and return an exit status. */
int transfer_send(struct transfer *transfer);
int transfer_receive(struct transfer *transfer);
