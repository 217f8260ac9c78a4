/* Buffers a TCP connection's input and output. See tcp_stream.h. */
#include "daemon/io/tcp_stream.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/io/peer_ports.h"
#include "daemon/io/stream.h"

#define DEAD_AFTER_MS 3000

struct tcp_stream {
	struct daemon *daemon;
	const struct tcp_stream_ops *ops;
	void *owner; /* NULL once it is closed */
	struct bufferevent *socket;
	struct evbuffer *batch; /* the output of this turn of the loop */
	struct deferred_work flush;
	bool connected, reading, overflowed;
	int write_error;
};

static void tcp_stream_free(struct tcp_stream *stream)
{
	if (stream->socket) {
		bufferevent_write_buffer(stream->socket, stream->batch);
		stream_close(stream->socket);
	}
	if (stream->batch)
		evbuffer_free(stream->batch);
	deferred_work_cancel(&stream->flush);
	free(stream);
}

void tcp_stream_close(struct tcp_stream *stream)
{
	if (!stream)
		return;
	stream->owner = NULL;
	if (!stream->reading)
		tcp_stream_free(stream);
}

void tcp_stream_set_owner(struct tcp_stream *stream, const struct tcp_stream_ops *ops, void *owner)
{
	stream->ops = ops;
	stream->owner = owner;
}

size_t tcp_stream_unsent(const struct tcp_stream *stream)
{
	return stream_unsent(stream->socket) + evbuffer_get_length(stream->batch);
}

void tcp_stream_overflow(struct tcp_stream *stream)
{
	stream->overflowed = true;
	deferred_work_schedule(stream->daemon, &stream->flush);
}

bool tcp_stream_has_overflowed(const struct tcp_stream *stream)
{
	return stream->overflowed;
}

void tcp_stream_write(struct tcp_stream *stream, const void *bytes, size_t size)
{
	if (!stream->overflowed)
		stream->overflowed = evbuffer_add(stream->batch, bytes, size);
	deferred_work_schedule(stream->daemon, &stream->flush);
}

static void on_written(struct bufferevent *socket UNUSED, void *owner)
{
	struct tcp_stream *stream = owner;

	if (stream->ops->sent && !tcp_stream_unsent(stream))
		stream->ops->sent(stream->owner);
}

/*
 * Writes directly if it can, because a bufferevent would wait a turn to learn that the socket is
 * writable. The bufferevent gets only what did not fit.
 */
static void flush(struct deferred_work *work)
{
	struct tcp_stream *stream = owner_of(work, struct tcp_stream, flush);

	if (stream->connected && !stream_unsent(stream->socket))
		evbuffer_write(stream->batch, bufferevent_getfd(stream->socket));
	if (stream->overflowed || bufferevent_write_buffer(stream->socket, stream->batch))
		stream->ops->lost(stream->owner, ENOBUFS);
	else
		on_written(stream->socket, stream);
}

static void on_read(struct bufferevent *socket, void *owner)
{
	struct tcp_stream *stream = owner;

	stream->reading = true;
	while (stream->owner && stream->ops->read(stream->owner, bufferevent_get_input(socket)))
		continue;
	stream->reading = false;
	if (!stream->owner)
		tcp_stream_free(stream);
}

static struct address local_address(int fd)
{
	struct sockaddr_storage name = { 0 };
	socklen_t length = sizeof(name);
	struct address address = { { 0 } };

	if (!getsockname(fd, (struct sockaddr *)&name, &length))
		address_from_socket(&address, (struct sockaddr *)&name);
	return address;
}

static struct address begin_reading(struct tcp_stream *stream)
{
	stream->connected = true;
	bufferevent_enable(stream->socket, EV_READ);
	return local_address(bufferevent_getfd(stream->socket));
}

static void on_event(struct bufferevent *socket UNUSED, short what, void *owner)
{
	int error = what & BEV_EVENT_ERROR ? errno : 0;
	struct tcp_stream *stream = owner;
	struct address local;

	if (what & BEV_EVENT_CONNECTED) {
		local = begin_reading(stream);
		stream->ops->connected(stream->owner, &local);
	} else if (what & BEV_EVENT_WRITING && stream->connected) {
		/* The input, which will end too, may still say why the other end closed. */
		stream->write_error = error;
	} else {
		stream->ops->lost(stream->owner, error ? error : stream->write_error);
	}
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

/* Takes ownership of the fd, even on failure. */
static struct tcp_stream *tcp_stream_new(struct daemon *daemon, int fd)
{
	struct tcp_stream *stream = calloc(1, sizeof(*stream));

	if (stream) {
		stream->daemon = daemon;
		stream->batch = evbuffer_new();
		deferred_work_init(&stream->flush, flush);
	}
	if (stream && stream->batch)
		stream->socket = bufferevent_socket_new(daemon->base, fd, BEV_OPT_CLOSE_ON_FREE);
	if (!stream || !stream->socket) {
		tcp_stream_close(stream);
		close(fd);
		return NULL;
	}
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
	set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, DEAD_AFTER_MS);
	bufferevent_setcb(stream->socket, on_read, on_written, on_event, stream);
	return stream;
}

int tcp_stream_dial(struct daemon *daemon, const struct tcp_dial *dial, struct tcp_stream **out)
{
	int fd = peer_ports_dial(daemon, dial);
	struct tcp_stream *stream;

	if (fd < 0)
		return fd;
	stream = tcp_stream_new(daemon, fd);
	if (!stream || bufferevent_socket_connect(stream->socket, NULL, 0)) {
		tcp_stream_close(stream);
		return -ENOMEM;
	}
	*out = stream;
	return 0;
}

struct tcp_stream *tcp_stream_accept(struct daemon *daemon, int fd, struct address *local)
{
	struct tcp_stream *stream = tcp_stream_new(daemon, fd);

	if (stream)
		*local = begin_reading(stream);
	return stream;
}
