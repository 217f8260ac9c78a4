/*
 * TCP to other daemons. Only the kernel judges whether a link is alive, so a peer daemon that is
 * stopped or slow keeps its links.
 */
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/core/path/peer.h"
#include "daemon/doctor/helper.h"
#include "daemon/io/listen_socket.h"
#include "daemon/io/stream.h"
#include "daemon/log/log.h"
#include "lib/doctor/probe/probe.h"
#include "lib/protocol/tcp_dial.h"

#define DEAD_AFTER_MS 3000

struct sockets {
	struct listen_socket *listen_sockets[2];
	unsigned int source_turn;
};

struct wire {
	struct peer_socket *sock; /* NULL once the core has let go */
	struct bufferevent *stream;
	struct evbuffer *fresh; /* what this turn of the loop has said */
	struct deferred_work flush;
	bool reading, overflowed;
};

static void wire_free(struct wire *wire)
{
	if (wire->stream) {
		bufferevent_write_buffer(wire->stream, wire->fresh);
		stream_close(wire->stream);
	}
	if (wire->fresh)
		evbuffer_free(wire->fresh);
	deferred_work_cancel(&wire->flush);
	free(wire);
}

void io_peer_close(struct peer_socket *sock)
{
	struct wire *wire = sock->io;

	wire->sock = NULL;
	if (!wire->reading)
		wire_free(wire);
}

static size_t unsent_on(const struct peer_socket *sock)
{
	const struct wire *wire = sock->io;

	return stream_unsent(wire->stream) + evbuffer_get_length(wire->fresh);
}

/* A link that keeps up is spared, whatever the peer's others hold. */
static bool is_over_quota(const struct peer_socket *sock)
{
	size_t unsent = unsent_on(sock);

	if (unsent > PEER_MESSAGE_MAX && sock->peer)
		list_each(other, &sock->peer->sockets, struct peer_socket, peer_node)
			if (other != sock)
				unsent += unsent_on(other);
	if (unsent <= sock->core->settings.per_peer.output_bytes)
		return false;
	log_line("closing a link to %s, which has left [peer_quota] buffered_output unread",
		 address_format(&sock->remote).text);
	return true;
}

void io_peer_send(struct peer_socket *sock, const struct peer_message *message)
{
	struct wire *wire = sock->io;
	uint8_t frame[sizeof(uint32_t) + PEER_MESSAGE_MAX];
	int size = peer_message_encode(message, frame + sizeof(uint32_t), PEER_MESSAGE_MAX);
	uint32_t length = htonl(size);

	if (size < 0 || wire->overflowed)
		return;
	memcpy(frame, &length, sizeof(length));
	wire->overflowed =
		is_over_quota(sock) || evbuffer_add(wire->fresh, frame, sizeof(length) + size);
	deferred_work_schedule(daemon_of(sock->core), &wire->flush);
}

/* The stream would wait a turn to hear that the socket has room. It gets only what is left over. */
static void flush(struct deferred_work *deferred_work)
{
	struct wire *wire = owner_of(deferred_work, struct wire, flush);

	if (wire->sock->connected && !stream_unsent(wire->stream))
		evbuffer_write(wire->fresh, bufferevent_getfd(wire->stream));
	if (wire->overflowed || bufferevent_write_buffer(wire->stream, wire->fresh))
		peer_socket_lost(wire->sock, ENOBUFS);
}

/* A caller that was admitted and has had our hello wants no link, but to examine this host. */
static void hand_to_doctor(struct wire *wire)
{
	const struct helper_request order = { .job = JOB_ANSWER,
					      .input = bufferevent_getfd(wire->stream),
					      .reserved = true };

	if (helper_start(daemon_of(wire->sock->core), &order, NULL))
		doctor_server_refuse(order.input);
	peer_socket_free(wire->sock);
}

static bool read_frame(struct wire *wire, struct evbuffer *input)
{
	uint8_t bytes[PEER_MESSAGE_MAX];
	uint32_t size;

	if (evbuffer_copyout(input, &size, sizeof(size)) != sizeof(size))
		return false;
	size = ntohl(size);
	if (size > PEER_MESSAGE_MAX) {
		peer_socket_lost(wire->sock, EMSGSIZE);
		return false;
	}
	if (evbuffer_get_length(input) < sizeof(size) + size)
		return false;
	evbuffer_drain(input, sizeof(size));
	evbuffer_remove(input, bytes, size);
	if (!wire->sock->dialled && !wire->sock->peer && doctor_is_greeting(bytes, size))
		hand_to_doctor(wire);
	else
		peer_socket_receive(wire->sock, bytes, size);
	return true;
}

static void on_read(struct bufferevent *stream, void *owner)
{
	struct wire *wire = owner;

	wire->reading = true;
	while (wire->sock && read_frame(wire, bufferevent_get_input(stream)))
		continue;
	wire->reading = false;
	if (!wire->sock)
		wire_free(wire);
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

static void on_event(struct bufferevent *stream, short what, void *owner)
{
	int error = what & BEV_EVENT_ERROR ? errno : 0;
	struct wire *wire = owner;
	struct address local;

	if (!(what & BEV_EVENT_CONNECTED)) {
		peer_socket_lost(wire->sock, error);
		return;
	}
	local = local_address(bufferevent_getfd(stream));
	bufferevent_enable(stream, EV_READ);
	peer_socket_connected(wire->sock, &local);
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

/* It takes over the fd. */
static struct wire *wire_new(struct daemon *daemon, int fd)
{
	struct wire *wire = calloc(1, sizeof(*wire));

	if (wire) {
		wire->fresh = evbuffer_new();
		deferred_work_init(&wire->flush, flush);
	}
	if (wire && wire->fresh)
		wire->stream = bufferevent_socket_new(daemon->base, fd, BEV_OPT_CLOSE_ON_FREE);
	if (!wire || !wire->stream) {
		if (wire)
			wire_free(wire);
		close(fd);
		return NULL;
	}
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
	set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, DEAD_AFTER_MS);
	bufferevent_setcb(wire->stream, on_read, NULL, on_event, wire);
	return wire;
}

int io_peer_dial(struct peer_socket *sock)
{
	struct daemon *daemon = daemon_of(sock->core);
	struct tcp_dial dial = { .local = sock->local, .remote = sock->remote };
	int fd = tcp_dial_privileged(&dial, &daemon->sockets->source_turn);
	struct wire *wire;

	if (fd < 0)
		return fd;
	wire = wire_new(daemon, fd);
	if (!wire)
		return -ENOMEM;
	wire->sock = sock;
	sock->io = wire;
	return bufferevent_socket_connect(wire->stream, NULL, 0) ? -ENOMEM : 0;
}

static void on_call(struct daemon *daemon, int fd, const struct sockaddr *from)
{
	struct address local = local_address(fd), remote = { { 0 } };
	struct wire *wire = wire_new(daemon, fd);

	if (!wire)
		return;
	address_from_socket(&remote, from);
	wire->sock = peer_socket_accept(daemon->core, wire, &local, &remote);
	if (!wire->sock) {
		wire_free(wire);
		return;
	}
	bufferevent_enable(wire->stream, EV_READ);
	/* The port is at the same place in both families' addresses. */
	peer_socket_greet(wire->sock, ntohs(((const struct sockaddr_in *)from)->sin_port));
}

int peer_sockets_start(struct daemon *daemon)
{
	static const int families[] = { AF_INET, AF_INET6 };
	struct sockets *sockets = calloc(1, sizeof(*sockets));

	if (!sockets)
		return log_error(-ENOMEM, "cannot listen for peers");
	daemon->sockets = sockets;
	sockets->source_turn = core_token(daemon->core);
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		int error = listen_socket_open_tcp(daemon, families[i], DAEMON_PORT, on_call,
						   &sockets->listen_sockets[i]);

		if (error && error != -EAFNOSUPPORT)
			return log_error(error, "cannot listen on TCP port %d%s", DAEMON_PORT,
					 error == -EACCES
						 ? " (it takes root, or CAP_NET_BIND_SERVICE)"
						 : "");
	}
	return 0;
}

void peer_sockets_stop(struct daemon *daemon)
{
	if (!daemon->sockets)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(daemon->sockets->listen_sockets); i++)
		listen_socket_close(daemon->sockets->listen_sockets[i]);
	free(daemon->sockets);
}
