#include "daemon/stream.h"

#include <sys/socket.h>

#include "lib/util/util.h"

#define LAST_WORDS_MAX 65536

size_t stream_unsent(struct bufferevent *stream)
{
	return evbuffer_get_length(bufferevent_get_output(stream));
}

void stream_close(struct bufferevent *stream)
{
	size_t size = MIN(stream_unsent(stream), LAST_WORDS_MAX);
	const void *bytes = size ? evbuffer_pullup(bufferevent_get_output(stream), size) : NULL;

	if (bytes)
		send(bufferevent_getfd(stream), bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
	bufferevent_free(stream);
}
