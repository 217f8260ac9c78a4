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
#include "daemon/log/log.h"
#include "daemon/io/stream.h"
#include "lib/doctor/probe/examine.h"

#define DEAD_AFTER_MS 3000
/* Sun RPC's range for reserved ports, which keeps clear of most services below it. */
#define SOURCE_PORT_FIRST 665
#define SOURCE_PORTS (PRIVILEGED_PORTS - SOURCE_PORT_FIRST)

struct links {
	struct door *doors[2];
	unsigned int source_turn;
};

struct wire {
	struct link *link; /* NULL once the core has let go */
	struct bufferevent *stream;
	struct evbuffer *fresh; /* what this turn of the loop has said */
	struct chore flush;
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
	chore_cancel(&wire->flush);
	free(wire);
}

void io_link_close(struct link *link)
{
	struct wire *wire = link->io;

	wire->link = NULL;
	if (!wire->reading)
		wire_free(wire);
}

static size_t unsent_on(const struct link *link)
{
	const struct wire *wire = link->io;

	return stream_unsent(wire->stream) + evbuffer_get_length(wire->fresh);
}

/* A link that keeps up is spared, whatever the peer's others hold. */
static bool is_over_quota(const struct link *link)
{
	size_t unsent = unsent_on(link);

	if (unsent > LINK_MESSAGE_MAX && link->peer)
		list_each(other, &link->peer->links, struct link, peer_node)
			if (other != link)
				unsent += unsent_on(other);
	if (unsent <= link->core->settings.per_peer.output_bytes)
		return false;
	log_line("closing a link to %s, which has left [peer_quota] buffered_output unread",
		 address_format(&link->remote).text);
	return true;
}

void io_link_send(struct link *link, const struct link_message *message)
{
	struct wire *wire = link->io;
	uint8_t frame[sizeof(uint32_t) + LINK_MESSAGE_MAX];
	int size = link_encode(message, frame + sizeof(uint32_t), LINK_MESSAGE_MAX);
	uint32_t length = htonl(size);

	if (size < 0 || wire->overflowed)
		return;
	memcpy(frame, &length, sizeof(length));
	wire->overflowed =
		is_over_quota(link) || evbuffer_add(wire->fresh, frame, sizeof(length) + size);
	chore_schedule(daemon_of(link->core), &wire->flush);
}

/* The stream would wait a turn to hear that the socket has room. It gets only what is left over. */
static void flush(struct chore *chore)
{
	struct wire *wire = owner_of(chore, struct wire, flush);

	if (wire->link->connected && !stream_unsent(wire->stream))
		evbuffer_write(wire->fresh, bufferevent_getfd(wire->stream));
	if (wire->overflowed || bufferevent_write_buffer(wire->stream, wire->fresh))
		link_lost(wire->link, ENOBUFS);
}

/* A caller that was admitted and has had our hello wants no link, but to examine this host. */
static void hand_to_doctor(struct wire *wire)
{
	const struct helper_order order = { .job = JOB_ANSWER,
					    .input = bufferevent_getfd(wire->stream),
					    .reserved = true };

	if (helper_start(daemon_of(wire->link->core), &order, NULL))
		examine_decline(order.input);
	link_free(wire->link);
}

static bool read_frame(struct wire *wire, struct evbuffer *input)
{
	uint8_t bytes[LINK_MESSAGE_MAX];
	uint32_t size;

	if (evbuffer_copyout(input, &size, sizeof(size)) != sizeof(size))
		return false;
	size = ntohl(size);
	if (size > LINK_MESSAGE_MAX) {
		link_lost(wire->link, EMSGSIZE);
		return false;
	}
	if (evbuffer_get_length(input) < sizeof(size) + size)
		return false;
	evbuffer_drain(input, sizeof(size));
	evbuffer_remove(input, bytes, size);
	if (!wire->link->dialled && !wire->link->peer && examine_is_greeting(bytes, size))
		hand_to_doctor(wire);
	else
		link_receive(wire->link, bytes, size);
	return true;
}

static void on_read(struct bufferevent *stream, void *owner)
{
	struct wire *wire = owner;

	wire->reading = true;
	while (wire->link && read_frame(wire, bufferevent_get_input(stream)))
		continue;
	wire->reading = false;
	if (!wire->link)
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
		link_lost(wire->link, error);
		return;
	}
	local = local_address(bufferevent_getfd(stream));
	bufferevent_enable(stream, EV_READ);
	link_connected(wire->link, &local);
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
		chore_init(&wire->flush, flush);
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

static int connect_from(const struct link *link, uint16_t port)
{
	struct sockaddr_storage from, to;
	socklen_t length = address_to_socket(&link->remote, LINK_PORT, &to);
	int fd = socket(to.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int error = 0;

	if (fd < 0)
		return -errno;
	if (address_is_set(&link->local))
		address_to_socket(&link->local, port, &from);
	else
		address_wildcard(to.ss_family, port, &from);
	/* There are few low ports, so links to different hosts share them. */
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (bind(fd, (struct sockaddr *)&from, length))
		error = -errno;
	else if (connect(fd, (struct sockaddr *)&to, length) && errno != EINPROGRESS)
		error = errno == EADDRNOTAVAIL ? -EADDRINUSE : -errno;
	if (error)
		close(fd);
	return error ? error : fd;
}

int io_link_dial(struct link *link)
{
	struct daemon *daemon = daemon_of(link->core);
	int fd = -EADDRINUSE;
	struct wire *wire;

	for (int i = 0; i < SOURCE_PORTS && fd == -EADDRINUSE; i++) {
		uint16_t port = SOURCE_PORT_FIRST + daemon->links->source_turn++ % SOURCE_PORTS;

		if (port != LINK_PORT)
			fd = connect_from(link, port);
	}
	if (fd < 0)
		return fd;
	wire = wire_new(daemon, fd);
	if (!wire)
		return -ENOMEM;
	wire->link = link;
	link->io = wire;
	return bufferevent_socket_connect(wire->stream, NULL, 0) ? -ENOMEM : 0;
}

static void on_call(struct daemon *daemon, int fd, const struct sockaddr *from)
{
	struct address local = local_address(fd), remote = { { 0 } };
	struct wire *wire = wire_new(daemon, fd);

	if (!wire)
		return;
	address_from_socket(&remote, from);
	wire->link = link_accept(daemon->core, wire, &local, &remote);
	if (!wire->link) {
		wire_free(wire);
		return;
	}
	bufferevent_enable(wire->stream, EV_READ);
	/* The port is at the same place in both families' addresses. */
	link_greet(wire->link, ntohs(((const struct sockaddr_in *)from)->sin_port));
}

int links_start(struct daemon *daemon)
{
	static const int families[] = { AF_INET, AF_INET6 };
	struct links *links = calloc(1, sizeof(*links));

	if (!links)
		return log_error(-ENOMEM, "cannot listen for peers");
	daemon->links = links;
	links->source_turn = core_token(daemon->core) % SOURCE_PORTS;
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		int error =
			door_open_tcp(daemon, families[i], LINK_PORT, on_call, &links->doors[i]);

		if (error && error != -EAFNOSUPPORT)
			return log_error(error, "cannot listen on TCP port %d%s", LINK_PORT,
					 error == -EACCES
						 ? " (it takes root, or CAP_NET_BIND_SERVICE)"
						 : "");
	}
	return 0;
}

void links_stop(struct daemon *daemon)
{
	if (!daemon->links)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(daemon->links->doors); i++)
		door_close(daemon->links->doors[i]);
	free(daemon->links);
}
