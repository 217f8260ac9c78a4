/*
 * The peer sockets: TCP connections to the daemons of other hosts. This file dials and accepts
 * them, and frames each message with its 32-bit length.
 *
 * Only the kernel's keepalive and user timeout decide that a connection is dead. So a peer whose
 * daemon is stopped or slow keeps its connections, as long as its host answers.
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

struct peer_sockets {
	struct listen_socket *listen_sockets[2];
	unsigned int port_cursor;
};

struct tcp_socket {
	struct peer_socket *sock; /* NULL after io_peer_close() */
	struct bufferevent *stream;
	struct evbuffer *batch; /* the messages of this turn of the loop */
	struct deferred_work flush;
	bool reading, overflowed;
};

static void tcp_socket_free(struct tcp_socket *tcp)
{
	if (tcp->stream) {
		bufferevent_write_buffer(tcp->stream, tcp->batch);
		stream_close(tcp->stream);
	}
	if (tcp->batch)
		evbuffer_free(tcp->batch);
	deferred_work_cancel(&tcp->flush);
	free(tcp);
}

void io_peer_close(struct peer_socket *sock)
{
	struct tcp_socket *tcp = sock->io;

	tcp->sock = NULL;
	if (!tcp->reading)
		tcp_socket_free(tcp);
}

static size_t unsent_on(const struct peer_socket *sock)
{
	const struct tcp_socket *tcp = sock->io;

	return stream_unsent(tcp->stream) + evbuffer_get_length(tcp->batch);
}

/*
 * The quota covers all of a peer's sockets together, but a socket that keeps up is not closed for
 * what the others have left unread.
 */
static bool is_over_quota(const struct peer_socket *sock)
{
	size_t unsent = unsent_on(sock);

	if (unsent > PEER_MESSAGE_MAX && sock->peer)
		list_each(other, &sock->peer->sockets, struct peer_socket, peer_node)
			if (other != sock)
				unsent += unsent_on(other);
	if (unsent <= sock->core->settings.per_peer.output_bytes)
		return false;
	log_line(
		"closing a TCP connection to %s: its unread messages exceed [peer_quota] buffered_output",
		address_format(&sock->remote).text);
	return true;
}

void io_peer_send(struct peer_socket *sock, const struct peer_message *message)
{
	struct tcp_socket *tcp = sock->io;
	uint8_t frame[sizeof(uint32_t) + PEER_MESSAGE_MAX];
	int size = peer_message_encode(message, frame + sizeof(uint32_t), PEER_MESSAGE_MAX);
	uint32_t length = htonl(size);

	if (size < 0 || tcp->overflowed)
		return;
	memcpy(frame, &length, sizeof(length));
	tcp->overflowed =
		is_over_quota(sock) || evbuffer_add(tcp->batch, frame, sizeof(length) + size);
	deferred_work_schedule(daemon_of(sock->core), &tcp->flush);
}

/*
 * Writes directly if it can, because a bufferevent would wait a turn to learn that the socket is
 * writable. The bufferevent gets only what did not fit.
 */
static void flush(struct deferred_work *work)
{
	struct tcp_socket *tcp = owner_of(work, struct tcp_socket, flush);

	if (tcp->sock->connected && !stream_unsent(tcp->stream))
		evbuffer_write(tcp->batch, bufferevent_getfd(tcp->stream));
	if (tcp->overflowed || bufferevent_write_buffer(tcp->stream, tcp->batch))
		peer_socket_lost(tcp->sock, ENOBUFS);
}

/*
 * The other end, which was admitted and has received our hello, is a doctor that wants to examine
 * this host. A helper process takes the connection over.
 */
static void hand_to_doctor(struct tcp_socket *tcp)
{
	const struct helper_request request = { .job = JOB_ANSWER,
						.input = bufferevent_getfd(tcp->stream),
						.reserved = true };

	if (helper_start(daemon_of(tcp->sock->core), &request, NULL))
		doctor_server_refuse(request.input);
	peer_socket_free(tcp->sock);
}

static bool read_frame(struct tcp_socket *tcp, struct evbuffer *input)
{
	uint8_t bytes[PEER_MESSAGE_MAX];
	uint32_t size;

	if (evbuffer_copyout(input, &size, sizeof(size)) != sizeof(size))
		return false;
	size = ntohl(size);
	if (size > PEER_MESSAGE_MAX) {
		peer_socket_lost(tcp->sock, EMSGSIZE);
		return false;
	}
	if (evbuffer_get_length(input) < sizeof(size) + size)
		return false;
	evbuffer_drain(input, sizeof(size));
	evbuffer_remove(input, bytes, size);
	if (!tcp->sock->dialled && !tcp->sock->peer && doctor_is_greeting(bytes, size))
		hand_to_doctor(tcp);
	else
		peer_socket_receive(tcp->sock, bytes, size);
	return true;
}

static void on_read(struct bufferevent *stream, void *owner)
{
	struct tcp_socket *tcp = owner;

	tcp->reading = true;
	while (tcp->sock && read_frame(tcp, bufferevent_get_input(stream)))
		continue;
	tcp->reading = false;
	if (!tcp->sock)
		tcp_socket_free(tcp);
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
	struct tcp_socket *tcp = owner;
	struct address local;

	if (!(what & BEV_EVENT_CONNECTED)) {
		peer_socket_lost(tcp->sock, error);
		return;
	}
	local = local_address(bufferevent_getfd(stream));
	bufferevent_enable(stream, EV_READ);
	peer_socket_connected(tcp->sock, &local);
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

/* Takes ownership of the fd, even on failure. */
static struct tcp_socket *tcp_socket_new(struct daemon *daemon, int fd)
{
	struct tcp_socket *tcp = calloc(1, sizeof(*tcp));

	if (tcp) {
		tcp->batch = evbuffer_new();
		deferred_work_init(&tcp->flush, flush);
	}
	if (tcp && tcp->batch)
		tcp->stream = bufferevent_socket_new(daemon->base, fd, BEV_OPT_CLOSE_ON_FREE);
	if (!tcp || !tcp->stream) {
		if (tcp)
			tcp_socket_free(tcp);
		close(fd);
		return NULL;
	}
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
	set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, DEAD_AFTER_MS);
	bufferevent_setcb(tcp->stream, on_read, NULL, on_event, tcp);
	return tcp;
}

int io_peer_dial(struct peer_socket *sock)
{
	struct daemon *daemon = daemon_of(sock->core);
	struct tcp_dial dial = { .local = sock->local, .remote = sock->remote };
	int fd = tcp_dial_privileged(&dial, &daemon->peer_sockets->port_cursor);
	struct tcp_socket *tcp;

	if (fd < 0)
		return fd;
	tcp = tcp_socket_new(daemon, fd);
	if (!tcp)
		return -ENOMEM;
	tcp->sock = sock;
	sock->io = tcp;
	return bufferevent_socket_connect(tcp->stream, NULL, 0) ? -ENOMEM : 0;
}

static void on_accept(struct daemon *daemon, int fd, const struct sockaddr *from)
{
	struct address local = local_address(fd), remote = { { 0 } };
	struct tcp_socket *tcp = tcp_socket_new(daemon, fd);

	if (!tcp)
		return;
	address_from_socket(&remote, from);
	tcp->sock = peer_socket_accept(daemon->core, tcp, &local, &remote);
	if (!tcp->sock) {
		tcp_socket_free(tcp);
		return;
	}
	bufferevent_enable(tcp->stream, EV_READ);
	/* The port has the same offset in sockaddr_in and sockaddr_in6. */
	peer_socket_greet(tcp->sock, ntohs(((const struct sockaddr_in *)from)->sin_port));
}

int peer_sockets_start(struct daemon *daemon)
{
	static const int families[] = { AF_INET, AF_INET6 };
	struct peer_sockets *sockets = calloc(1, sizeof(*sockets));

	if (!sockets)
		return log_error(-ENOMEM, "cannot listen for peers");
	daemon->peer_sockets = sockets;
	sockets->port_cursor = core_token(daemon->core);
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		int error = listen_socket_open_tcp(daemon, families[i], DAEMON_PORT, on_accept,
						   &sockets->listen_sockets[i]);

		if (error && error != -EAFNOSUPPORT)
			return log_error(error, "cannot listen on TCP port %d%s", DAEMON_PORT,
					 error == -EACCES
						 ? " (run as root, or with CAP_NET_BIND_SERVICE)"
						 : "");
	}
	return 0;
}

void peer_sockets_stop(struct daemon *daemon)
{
	if (!daemon->peer_sockets)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(daemon->peer_sockets->listen_sockets); i++)
		listen_socket_close(daemon->peer_sockets->listen_sockets[i]);
	free(daemon->peer_sockets);
}
