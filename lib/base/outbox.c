/* Packs messages into packets, and unpacks them. See outbox.h. */
#include "lib/base/outbox.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define LENGTH_SIZE 2

void outbox_init(struct outbox *outbox, size_t limit)
{
	*outbox = (struct outbox){ .limit = limit };
	list_init(&outbox->packets);
	list_init(&outbox->own.node);
}

bool outbox_empty(const struct outbox *outbox)
{
	return list_empty(&outbox->packets);
}

bool outbox_has_full_packet(const struct outbox *outbox)
{
	return outbox->packets.next != outbox->packets.prev;
}

static struct packet *packet_with_room(struct outbox *outbox, size_t size)
{
	struct packet *last =
		outbox_empty(outbox) ? NULL : owner_of(outbox->packets.prev, struct packet, node);

	if (last && last->size + size <= PACKET_MAX)
		return last;
	last = list_empty(&outbox->own.node) ? &outbox->own : malloc(sizeof(*last));
	if (!last)
		return NULL;
	last->size = 0;
	list_init(&last->node);
	list_append(&outbox->packets, &last->node);
	return last;
}

int outbox_add(struct outbox *outbox, const void *message, size_t size)
{
	size_t framed = LENGTH_SIZE + size;
	struct packet *packet;

	if (framed > PACKET_MAX)
		return -EMSGSIZE;
	if (outbox->bytes + framed > outbox->limit)
		return -ENOBUFS;
	packet = packet_with_room(outbox, framed);
	if (!packet)
		return -ENOMEM;
	packet->bytes[packet->size] = size >> 8;
	packet->bytes[packet->size + 1] = size;
	memcpy(packet->bytes + packet->size + LENGTH_SIZE, message, size);
	packet->size += framed;
	outbox->bytes += framed;
	return 0;
}

static void discard(struct outbox *outbox, struct packet *packet)
{
	outbox->bytes -= packet->size;
	list_remove(&packet->node);
	if (packet != &outbox->own)
		free(packet);
}

int outbox_flush(struct outbox *outbox, int fd)
{
	list_each(packet, &outbox->packets, struct packet, node) {
		if (send(fd, packet->bytes, packet->size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
			return errno == EAGAIN ? 0 : -errno;
		discard(outbox, packet);
	}
	return 0;
}

void outbox_clear(struct outbox *outbox)
{
	list_each(packet, &outbox->packets, struct packet, node)
		discard(outbox, packet);
}

struct span packet_take(struct span *packet)
{
	const uint8_t *start = packet->bytes;
	size_t size = packet->size < LENGTH_SIZE ? 0 : start[0] << 8 | start[1];

	if (LENGTH_SIZE + size > packet->size) {
		packet->size = 0;
		return (struct span){ start, 0 };
	}
	packet->bytes += LENGTH_SIZE + size;
	packet->size -= LENGTH_SIZE + size;
	return (struct span){ start + LENGTH_SIZE, size };
}
