#include "lib/util/outbox.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

struct packet {
	struct list node;
	size_t size;
	char bytes[];
};

void outbox_init(struct outbox *outbox, size_t limit)
{
	*outbox = (struct outbox){ .limit = limit };
	list_init(&outbox->packets);
}

bool outbox_empty(const struct outbox *outbox)
{
	return list_empty(&outbox->packets);
}

static int send_now(int fd, const void *bytes, size_t size)
{
	return send(fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int outbox_send(struct outbox *outbox, int fd, const void *bytes, size_t size)
{
	int error = outbox_empty(outbox) ? send_now(fd, bytes, size) : -EAGAIN;
	struct packet *packet;

	if (error != -EAGAIN)
		return error;
	if (outbox->bytes + sizeof(*packet) + size > outbox->limit)
		return -ENOBUFS;
	packet = malloc(sizeof(*packet) + size);
	if (!packet)
		return -ENOMEM;
	packet->size = size;
	memcpy(packet->bytes, bytes, size);
	list_init(&packet->node);
	list_append(&outbox->packets, &packet->node);
	outbox->bytes += sizeof(*packet) + size;
	return 0;
}

static void discard(struct outbox *outbox, struct packet *packet)
{
	outbox->bytes -= sizeof(*packet) + packet->size;
	list_remove(&packet->node);
	free(packet);
}

int outbox_flush(struct outbox *outbox, int fd)
{
	list_each(packet, &outbox->packets, struct packet, node) {
		int error = send_now(fd, packet->bytes, packet->size);

		if (error)
			return error == -EAGAIN ? 0 : error;
		discard(outbox, packet);
	}
	return 0;
}

void outbox_clear(struct outbox *outbox)
{
	list_each(packet, &outbox->packets, struct packet, node)
		discard(outbox, packet);
}
