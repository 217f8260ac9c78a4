/* Buffers a TCP connection's input and output. See tcp_stream.h. */
#include "daemon/io/tcp_stream.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/config/key_file.h"
#include "daemon/io/peer_ports.h"
#include "daemon/io/refusal_log.h"
#include "daemon/io/stream.h"
#include "daemon/io/tls.h"
#include "daemon/log/log.h"

#define DEAD_AFTER_MS 3000

struct tcp_streams {
	struct list all;
	struct tls_context *tls; /* made when it is first needed */
};

struct tcp_stream {
	struct daemon *daemon;
	struct list node;
	const struct tcp_stream_ops *ops;
	void *owner; /* NULL once it is closed */
	struct address local, remote;
	uint16_t source_port;
	struct tcp_race *race; /* until it has given the socket its fd */
	struct event *race_ready;
	struct bufferevent *socket;
	struct evbuffer *batch; /* the owner's output of this turn of the loop */
	struct deferred_work flush;
	bool dialled, connected, reading;
	int write_error;
	int failure; /* the errno that it will be lost with at the end of the turn */

	bool needs_tls; /* if so, nothing of the owner's passes without it */
	struct tls *tls;
	struct evbuffer *encrypted, *decrypted;
};

static void fail(struct tcp_stream *stream, int error)
{
	if (!stream->failure)
		stream->failure = error;
	deferred_work_schedule(stream->daemon, &stream->flush);
}

/* Returns what is ready for the socket, or NULL. */
static struct evbuffer *output(struct tcp_stream *stream)
{
	if (!stream->needs_tls)
		return stream->batch;
	if (stream->tls && !stream->failure && tls_send(stream->tls, stream->batch))
		stream->failure = ENOBUFS;
	return stream->encrypted;
}

static void free_buffer(struct evbuffer *buffer)
{
	if (buffer)
		evbuffer_free(buffer);
}

static void end_race(struct tcp_stream *stream)
{
	if (stream->race_ready)
		event_free(stream->race_ready);
	tcp_race_free(stream->race);
	stream->race_ready = NULL;
	stream->race = NULL;
}

static void tcp_stream_free(struct tcp_stream *stream)
{
	struct evbuffer *rest = stream->connected && !stream->failure ? output(stream) : NULL;

	if (rest)
		bufferevent_write_buffer(stream->socket, rest);
	if (stream->socket)
		stream_close(stream->socket);
	end_race(stream);
	tls_free(stream->tls);
	free_buffer(stream->batch);
	free_buffer(stream->encrypted);
	free_buffer(stream->decrypted);
	deferred_work_cancel(&stream->flush);
	list_remove(&stream->node);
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
	return stream_unsent(stream->socket) + evbuffer_get_length(stream->batch) +
	       (stream->encrypted ? evbuffer_get_length(stream->encrypted) : 0);
}

void tcp_stream_overflow(struct tcp_stream *stream)
{
	fail(stream, ENOBUFS);
}

bool tcp_stream_has_failed(const struct tcp_stream *stream)
{
	return stream->failure;
}

void tcp_stream_write(struct tcp_stream *stream, const void *bytes, size_t size)
{
	if (!stream->failure && evbuffer_add(stream->batch, bytes, size))
		fail(stream, ENOBUFS);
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
	struct evbuffer *ready = stream->connected ? output(stream) : NULL;

	if (ready && !stream->failure) {
		if (evbuffer_get_length(ready) && !stream_unsent(stream->socket))
			evbuffer_write(ready, bufferevent_getfd(stream->socket));
		if (bufferevent_write_buffer(stream->socket, ready))
			stream->failure = ENOBUFS;
	}
	if (stream->failure)
		stream->ops->lost(stream->owner, stream->failure);
	else
		on_written(stream->socket, stream);
}

static void on_read(struct bufferevent *socket, void *owner)
{
	struct evbuffer *input = bufferevent_get_input(socket);
	struct fault fault = FAULT(REASON_NONE);
	struct tcp_stream *stream = owner;

	if (stream->failure)
		return;
	if (stream->needs_tls) {
		fault = tls_receive(stream->tls, input, stream->decrypted);
		input = stream->decrypted;
		deferred_work_schedule(stream->daemon, &stream->flush);
	}
	if (fault.reason) {
		refusal_log(&stream->remote, fault);
		stream->ops->refused(stream->owner, fault);
		return;
	}
	stream->reading = true;
	while (stream->owner && stream->ops->read(stream->owner, input))
		continue;
	stream->reading = false;
	if (!stream->owner)
		tcp_stream_free(stream);
}

void tcp_stream_admit(struct tcp_stream *stream)
{
	const struct keyring *keyring = &stream->daemon->config->keyring;
	struct tcp_streams *streams = stream->daemon->tcp_streams;

	deferred_work_schedule(stream->daemon, &stream->flush);
	stream->needs_tls = keyring_is_required(keyring);
	if (!stream->needs_tls)
		return;
	if (!streams->tls)
		streams->tls = tls_context_new(keyring);
	if (!streams->tls)
		log_error(-EIO, "OpenSSL cannot set up TLS 1.3, so no peer can authenticate");
	stream->encrypted = evbuffer_new();
	stream->decrypted = evbuffer_new();
	if (streams->tls && stream->encrypted && stream->decrypted)
		stream->tls = tls_new(streams->tls, stream->dialled, &stream->local,
				      &stream->remote, stream->encrypted);
	if (!stream->tls)
		fail(stream, ENOBUFS);
}

void tcp_streams_apply_keyring(struct daemon *daemon)
{
	bool required = keyring_is_required(&daemon->config->keyring);

	list_each(stream, &daemon->tcp_streams->all, struct tcp_stream, node)
		if (stream->tls ? tls_is_revoked(stream->tls) : required && stream->connected)
			fail(stream, EKEYREVOKED);
}

static void begin_reading(struct tcp_stream *stream)
{
	stream->connected = true;
	bufferevent_enable(stream->socket, EV_READ);
}

static void on_event(struct bufferevent *socket UNUSED, short what, void *owner)
{
	int error = what & BEV_EVENT_ERROR ? errno : 0;
	struct tcp_stream *stream = owner;

	if (what & BEV_EVENT_CONNECTED) {
		begin_reading(stream);
		tcp_stream_admit(stream);
		if (stream->ops->connected)
			stream->ops->connected(stream->owner, &stream->local);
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

static struct tcp_stream *tcp_stream_new(struct daemon *daemon, const struct address *remote)
{
	struct tcp_stream *stream = calloc(1, sizeof(*stream));

	if (!stream)
		return NULL;
	stream->daemon = daemon;
	stream->remote = *remote;
	list_init(&stream->node);
	list_append(&daemon->tcp_streams->all, &stream->node);
	deferred_work_init(&stream->flush, flush);
	stream->batch = evbuffer_new();
	stream->socket = bufferevent_socket_new(daemon->base, -1, BEV_OPT_CLOSE_ON_FREE);
	if (!stream->batch || !stream->socket) {
		tcp_stream_close(stream);
		return NULL;
	}
	bufferevent_setcb(stream->socket, on_read, on_written, on_event, stream);
	return stream;
}

static void take_fd(struct tcp_stream *stream, int fd)
{
	struct sockaddr_storage name = { 0 };
	socklen_t length = sizeof(name);

	bufferevent_setfd(stream->socket, fd);
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
	set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, DEAD_AFTER_MS);
	if (getsockname(fd, (struct sockaddr *)&name, &length))
		return;
	address_from_socket(&stream->local, (struct sockaddr *)&name);
	stream->source_port = address_socket_port((struct sockaddr *)&name);
}

/* `fd` may be a negative errno, which is returned. */
static int await_connect(struct tcp_stream *stream, int fd)
{
	if (fd < 0)
		return fd;
	take_fd(stream, fd);
	return bufferevent_socket_connect(stream->socket, NULL, 0) ? -ENOMEM : 0;
}

/*
 * The kernel lets a socket that is bound to no interface repeat the addresses and ports of one that
 * is. The peer's answer would then reset the older connection.
 */
static bool would_repeat_a_stream(const struct daemon *daemon, const struct tcp_dial *dial,
				  uint16_t port)
{
	if (dial->interface)
		return false;
	list_each(stream, &daemon->tcp_streams->all, struct tcp_stream, node)
		if (stream->source_port == port && address_equal(&stream->remote, &dial->remote) &&
		    (!address_is_set(&dial->local) || address_equal(&stream->local, &dial->local)))
			return true;
	return false;
}

static int dial_from_free_port(void *daemon, const struct tcp_dial *dial)
{
	int fd = -EADDRINUSE;

	for (unsigned int i = 0; i < SOURCE_PORTS && fd == -EADDRINUSE; i++) {
		uint16_t port = peer_ports_next_source(daemon);

		if (port && !would_repeat_a_stream(daemon, dial, port))
			fd = tcp_dial_from(dial, port);
	}
	return fd;
}

static void on_race_ready(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct tcp_stream *stream = owner;
	int result = tcp_race_step(stream->race);

	if (result == -EINPROGRESS)
		return;
	end_race(stream);
	result = await_connect(stream, result);
	if (result)
		stream->ops->lost(stream->owner, -result);
}

static int start_race(struct tcp_stream *stream, const struct tcp_dial *dial)
{
	struct tcp_race_plan plan = { *dial, .open = dial_from_free_port,
				      .context = stream->daemon };
	int error;

	plan.own = peer_ports_rails(stream->daemon, &plan.own_count);
	error = tcp_race_start(&plan, &stream->race);
	if (error)
		return error;
	stream->race_ready = event_new(stream->daemon->base, tcp_race_fd(stream->race),
				       EV_READ | EV_PERSIST, on_race_ready, stream);
	return !stream->race_ready || event_add(stream->race_ready, NULL) ? -ENOMEM : 0;
}

int tcp_stream_dial(struct daemon *daemon, const struct tcp_dial *dial, struct tcp_stream **out)
{
	struct tcp_stream *stream = tcp_stream_new(daemon, &dial->remote);
	int error;

	if (!stream)
		return -ENOMEM;
	stream->dialled = true;
	error = address_is_set(&dial->local)
			? await_connect(stream, dial_from_free_port(daemon, dial))
			: start_race(stream, dial);
	if (error)
		tcp_stream_close(stream);
	else
		*out = stream;
	return error;
}

struct tcp_stream *tcp_stream_accept(struct daemon *daemon, int fd, const struct address *remote,
				     struct address *local)
{
	struct tcp_stream *stream = tcp_stream_new(daemon, remote);

	if (!stream) {
		close(fd);
		return NULL;
	}
	take_fd(stream, fd);
	begin_reading(stream);
	*local = stream->local;
	return stream;
}

int tcp_streams_start(struct daemon *daemon)
{
	daemon->tcp_streams = calloc(1, sizeof(*daemon->tcp_streams));
	if (!daemon->tcp_streams)
		return log_error(-ENOMEM, "cannot set up connections to peers");
	list_init(&daemon->tcp_streams->all);
	return 0;
}

void tcp_streams_stop(struct daemon *daemon)
{
	if (daemon->tcp_streams)
		tls_context_free(daemon->tcp_streams->tls);
	free(daemon->tcp_streams);
}
