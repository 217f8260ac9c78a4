/* Helpers for libevent's buffered streams, which peer sockets and the control socket use. */
#pragma once

#include <event2/buffer.h>
#include <event2/bufferevent.h>

/* Sends as much of the pending output as it can without blocking, then frees the stream. */
void stream_close(struct bufferevent *stream);
size_t stream_unsent(struct bufferevent *stream);
