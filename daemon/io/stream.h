/* What the peer links and the control socket share about libevent's buffered streams. */
#pragma once

#include <event2/buffer.h>
#include <event2/bufferevent.h>

/* Sends what fits of the last words without waiting, then closes. */
void stream_close(struct bufferevent *stream);
size_t stream_unsent(struct bufferevent *stream);
