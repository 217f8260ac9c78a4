#include "daemon/io/stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "lib/base/util.h"

#define LAST_WORDS_MAX 65536

size_t stream_unsent(struct bufferevent *stream)
{
	return evbuffer_get_length(bufferevent_get_output(stream));
}

void stream_close(struct bufferevent *stream)
{
	size_t size = MIN(stream_unsent(stream), LAST_WORDS_MAX);
	const void *bytes = size ? evbuffer_pullup(bufferevent_get_output(stream), size) : NULL;
	int fd = bufferevent_getfd(stream), on = 1;

	if (bytes)
		send(fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
	/*
	 * TCP holds a small write back while the last is in the NIC's queue, and a close with input
	 * unread throws it away. Setting this option pushes it out, even if it was set before.
	 */
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	bufferevent_free(stream);
}
