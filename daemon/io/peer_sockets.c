/*
 * The peer sockets: TCP connections to the daemons of other hosts. This file joins each to its
 * stream (tcp_stream.h), and frames each message with its 32-bit length.
 */
#include <errno.h>
#include <string.h>

#include "daemon/core/path/peer.h"
#include "daemon/doctor/helper.h"
#include "daemon/doctor/orders.h"
#include "daemon/io/peer_ports.h"
#include "daemon/io/refusal_log.h"
#include "daemon/io/tcp_stream.h"
#include "daemon/log/log.h"
#include "lib/doctor/probe/probe.h"

void io_peer_close(struct peer_socket *sock)
{
	tcp_stream_close(sock->io);
}

/*
 * The quota covers all of a peer's sockets together, but a socket that keeps up is not closed for
 * what the others have left unread.
 */
static bool is_over_quota(const struct peer_socket *sock)
{
	size_t unsent = tcp_stream_unsent(sock->io);

	if (unsent > PEER_MESSAGE_MAX && sock->peer)
		list_each(other, &sock->peer->sockets, struct peer_socket, peer_node)
			if (other != sock)
				unsent += tcp_stream_unsent(other->io);
	if (unsent <= sock->core->settings.per_peer.output_bytes)
		return false;
	log_line(
		"closing a TCP connection to %s: its unread messages exceed [peer_quota] buffered_output",
		address_format(&sock->remote).text);
	return true;
}

void io_peer_send(struct peer_socket *sock, const struct peer_message *message)
{
	uint8_t frame[PEER_FRAME_MAX];
	int size = peer_frame_encode(message, frame);

	if (size < 0 || tcp_stream_has_failed(sock->io))
		return;
	if (is_over_quota(sock))
		tcp_stream_overflow(sock->io);
	else
		tcp_stream_write(sock->io, frame, size);
}

static struct tcp_stream *take_stream(struct peer_socket *sock)
{
	struct tcp_stream *stream = sock->io;

	sock->io = NULL;
	peer_socket_free(sock);
	return stream;
}

/*
 * The other end, which was admitted and has received our hello, may be a doctor that wants to
 * examine this host, or a daemon with an order. Returns whether it was, and the socket is gone.
 */
static bool hand_to_doctor(struct peer_socket *sock, const uint8_t *bytes, size_t size)
{
	struct daemon *daemon = daemon_of(sock->core);
	struct address origin = { { 0 } }, host;

	if (order_decode(&host, bytes, size)) {
		if (!peer_socket_is_local(sock))
			origin = sock->remote;
		order_serve(daemon, take_stream(sock), &origin, &host);
		return true;
	}
	if (!doctor_is_greeting(bytes, size))
		return false;
	origin = doctor_greeting_origin(bytes, size);
	if (address_is_set(&origin) && !peer_socket_admits_origin(sock, &origin))
		peer_socket_refuse(sock, FAULT_REFUSAL(REFUSAL_ORIGIN));
	else
		helper_answer(daemon, take_stream(sock));
	return true;
}

/* A daemon that has a key file says so in a BYE, which is how one without learns of it. */
static void log_if_refused(const struct peer_socket *sock, const uint8_t *bytes, size_t size)
{
	struct peer_message bye;
	struct rails rails;

	if (size && bytes[0] == PEER_BYE && peer_message_decode(&bye, &rails, bytes, size) >= 0)
		refusal_log(&sock->remote, fault_mirror(bye.fault));
}

static bool read_frame(void *owner, struct evbuffer *input)
{
	struct peer_socket *sock = owner;
	uint8_t bytes[PEER_MESSAGE_MAX];
	uint32_t size;

	if (evbuffer_copyout(input, &size, sizeof(size)) != sizeof(size))
		return false;
	size = ntohl(size);
	if (size > PEER_MESSAGE_MAX) {
		peer_socket_lost(sock, EMSGSIZE);
		return false;
	}
	if (evbuffer_get_length(input) < sizeof(size) + size)
		return false;
	evbuffer_drain(input, sizeof(size));
	evbuffer_remove(input, bytes, size);
	log_if_refused(sock, bytes, size);
	if (sock->dialled || sock->peer || sock->claim || !hand_to_doctor(sock, bytes, size))
		peer_socket_receive(sock, bytes, size);
	return true;
}

static void on_connected(void *sock, const struct address *local)
{
	peer_socket_connected(sock, local);
}

static void on_lost(void *sock, int error)
{
	peer_socket_lost(sock, error);
}

static void on_refused(void *sock, struct fault fault)
{
	peer_socket_close(sock, fault);
}

static const struct tcp_stream_ops ops = {
	.connected = on_connected, .read = read_frame, .lost = on_lost, .refused = on_refused
};

int io_peer_dial(struct peer_socket *sock)
{
	struct daemon *daemon = daemon_of(sock->core);
	struct tcp_dial dial = { .local = sock->local, .remote = sock->remote };
	const struct rail *rail = peer_socket_rail_to_bind(sock);
	struct tcp_stream *stream;
	int error;

	if (rail)
		dial.interface = peer_ports_interface_of(rail);
	error = tcp_stream_dial(daemon, &dial, &stream);
	if (error)
		return error;
	tcp_stream_set_owner(stream, &ops, sock);
	sock->io = stream;
	return 0;
}

static void on_accept(struct daemon *daemon, int fd, const struct sockaddr *from)
{
	struct address local, remote = { { 0 } };
	struct tcp_stream *stream;
	struct peer_socket *sock;

	address_from_socket(&remote, from);
	stream = tcp_stream_accept(daemon, fd, &remote, &local);
	sock = stream ? peer_socket_accept(daemon->core, stream, &local, &remote) : NULL;
	if (!sock) {
		tcp_stream_close(stream);
		return;
	}
	tcp_stream_set_owner(stream, &ops, sock);
	if (peer_socket_greet(sock, address_socket_port(from)))
		tcp_stream_admit(stream);
}

int peer_sockets_start(struct daemon *daemon)
{
	int error = tcp_streams_start(daemon);

	return error ? error : peer_ports_start(daemon, on_accept);
}

void peer_sockets_stop(struct daemon *daemon)
{
	peer_ports_stop(daemon);
	tcp_streams_stop(daemon);
}
