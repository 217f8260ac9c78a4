/*
 * Messages on their way into a SEQPACKET socket, in order and within a limit. They share packets,
 * so that many cost one system call and one wake-up. In a packet, each follows its 16-bit length.
 * That framing and PACKET_MAX are part of the broker protocol, so neither can change.
 */
#pragma once

#include <stdint.h>

#include "lib/base/list.h"

#define PACKET_MAX 4096

struct packet {
	struct list node;
	size_t size;
	uint8_t bytes[PACKET_MAX];
};

struct outbox {
	struct list packets;
	size_t bytes, limit;
	struct packet own; /* so that a reader who keeps up is served even with no memory left */
};

void outbox_init(struct outbox *outbox, size_t limit);
bool outbox_empty(const struct outbox *outbox);
/* Whether a packet is full, so that holding it back would gain nothing. */
bool outbox_ripe(const struct outbox *outbox);
/* -ENOBUFS at the limit. */
int outbox_add(struct outbox *outbox, const void *message, size_t size);
/* Sends until the socket is full. */
int outbox_flush(struct outbox *outbox, int fd);
void outbox_clear(struct outbox *outbox);

/* What is left to read of a packet. */
struct span {
	const uint8_t *bytes;
	size_t size;
};

/* Takes the next message out of it. One that overruns the packet ends it, and comes out empty. */
struct span packet_take(struct span *packet);
