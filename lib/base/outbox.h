/*
 * An ordered queue of messages for a SEQPACKET socket, with a limit on its size in bytes.
 *
 * Messages share packets, so that many of them cost one system call and one wake-up. In a packet,
 * each message follows its 16-bit big-endian length. That framing and PACKET_MAX are part of the
 * broker protocol, so neither can change.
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
	struct packet own; /* used first, so a reader that keeps up needs no malloc() */
};

void outbox_init(struct outbox *outbox, size_t limit);
bool outbox_empty(const struct outbox *outbox);
/* Whether a packet is full, so that delaying the flush would gain nothing. */
bool outbox_has_full_packet(const struct outbox *outbox);
/* Returns -ENOBUFS at the limit, and -EMSGSIZE if the message cannot fit in a packet. */
int outbox_add(struct outbox *outbox, const void *message, size_t size);
/* Sends until the outbox is empty or the socket is full. A full socket is not an error. */
int outbox_flush(struct outbox *outbox, int fd);
void outbox_clear(struct outbox *outbox);

/* A range of bytes: a message, or the unread rest of a packet. */
struct span {
	const uint8_t *bytes;
	size_t size;
};

/*
 * Takes the next message from a received packet. If its length overruns the packet, the result is
 * empty and the rest of the packet is discarded.
 */
struct span packet_take(struct span *packet);
