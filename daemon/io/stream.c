/* Closes a buffered stream without losing its last messages. See stream.h. */
#include "daemon/io/stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "lib/base/util.h"

#define FINAL_WRITE_MAX 65536

size_t stream_unsent(struct bufferevent *stream)
{
	return evbuffer_get_length(bufferevent_get_output(stream));
}

void stream_close(struct bufferevent *stream)
{
	size_t size = MIN(stream_unsent(stream), FINAL_WRITE_MAX);
	const void *bytes = size ? evbuffer_pullup(bufferevent_get_output(stream), size) : NULL;
	int fd = bufferevent_getfd(stream), on = 1;

	if (bytes)
		send(fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
	/*
	 * TCP delays a small write while the previous one is in the NIC's queue, and closing with
	 * unread input discards it. Setting TCP_NODELAY sends it now, even if the option was
	 * already set.
	 */
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	bufferevent_free(stream);
}
