/* Packets waiting for room in a SEQPACKET socket, in order and within a limit. */
#pragma once

#include "lib/util/list.h"

struct outbox {
	struct list packets;
	size_t bytes, limit;
};

void outbox_init(struct outbox *outbox, size_t limit);
bool outbox_empty(const struct outbox *outbox);
/* Sends the packet now if it can, or else queues it. -ENOBUFS at the limit. */
int outbox_send(struct outbox *outbox, int fd, const void *bytes, size_t size);
/* Sends until the socket is full. */
int outbox_flush(struct outbox *outbox, int fd);
void outbox_clear(struct outbox *outbox);
