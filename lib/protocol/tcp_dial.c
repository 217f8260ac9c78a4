/* Connecting to a daemon's TCP port, and the search for a free source port. See tcp_dial.h. */
#include "lib/protocol/tcp_dial.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "lib/protocol/peer.h"

/* Sun RPC's range of reserved ports, which avoids most well-known services. */
#define SOURCE_PORT_FIRST 665
#define SOURCE_PORTS (IPPORT_RESERVED - SOURCE_PORT_FIRST)

int tcp_dial_from(const struct tcp_dial *dial, uint16_t source_port)
{
	struct sockaddr_storage from, to;
	socklen_t length = address_to_socket(&dial->remote, DAEMON_PORT, &to);
	int fd = socket(to.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int on = 1, error = 0;

	if (fd < 0)
		return -errno;
	if (address_is_set(&dial->local))
		address_to_socket(&dial->local, source_port, &from);
	else
		address_wildcard(to.ss_family, source_port, &from);
	/* There are few privileged ports, so connections to different hosts share them. */
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &dial->segment_size, sizeof(dial->segment_size));
	/* From connect(), EADDRNOTAVAIL means that this port is already connected to that host. */
	if (bind(fd, (struct sockaddr *)&from, length))
		error = -errno;
	else if (connect(fd, (struct sockaddr *)&to, length) && errno != EINPROGRESS)
		error = errno == EADDRNOTAVAIL ? -EADDRINUSE : -errno;
	if (error)
		close(fd);
	return error ? error : fd;
}

int tcp_dial_privileged(const struct tcp_dial *dial, unsigned int *cursor)
{
	int fd = -EADDRINUSE;

	for (int i = 0; i < SOURCE_PORTS && fd == -EADDRINUSE; i++) {
		uint16_t port = SOURCE_PORT_FIRST + (*cursor)++ % SOURCE_PORTS;

		if (port != DAEMON_PORT)
			fd = tcp_dial_from(dial, port);
	}
	return fd;
}
