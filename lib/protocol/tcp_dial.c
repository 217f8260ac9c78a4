/* Connecting to a daemon's TCP port. See tcp_dial.h. */
#include "lib/protocol/tcp_dial.h"

#include <errno.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "lib/protocol/peer.h"

int tcp_bind_interface(int fd, unsigned int interface)
{
	char name[IF_NAMESIZE];

	if (!if_indextoname(interface, name) ||
	    setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, name, strlen(name)))
		return -errno;
	return 0;
}

int tcp_dial_from(const struct tcp_dial *dial, uint16_t source_port)
{
	struct sockaddr_storage from, to;
	socklen_t length = address_to_socket(&dial->remote, DAEMON_PORT, &to);
	int fd = socket(to.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int on = 1, never = -1, error = 0;

	if (fd < 0)
		return -errno;
	if (address_is_set(&dial->local))
		address_to_socket(&dial->local, source_port, &from);
	else
		address_wildcard(to.ss_family, source_port, &from);
	/* There are few privileged ports, so connections to different addresses share them. */
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	/*
	 * A close then frees the port as soon as its FIN is acknowledged. With TCP timestamps off,
	 * TIME_WAIT would keep the port from dialling that address for a minute.
	 */
	setsockopt(fd, IPPROTO_TCP, TCP_LINGER2, &never, sizeof(never));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &dial->segment_size, sizeof(dial->segment_size));
	/* If the kernel refuses, the main route is the best that is left. */
	if (dial->interface)
		tcp_bind_interface(fd, dial->interface);
	/* From connect(), EADDRNOTAVAIL means that this port is already connected to that host. */
	if (bind(fd, (struct sockaddr *)&from, length))
		error = -errno;
	else if (connect(fd, (struct sockaddr *)&to, length) && errno != EINPROGRESS)
		error = errno == EADDRNOTAVAIL ? -EADDRINUSE : -errno;
	if (error)
		close(fd);
	return error ? error : fd;
}

int tcp_dial_result(int fd)
{
	socklen_t size = sizeof(int);
	int error = 0;

	return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) ? -errno : -error;
}

/* The first are those just above DAEMON_PORT, which no well-known service has. */
uint16_t tcp_source_port(unsigned int index)
{
	if (index >= RESERVED_PORTS - 1)
		return 0;
	return RESERVED_PORT_FIRST +
	       (DAEMON_PORT + 1 - RESERVED_PORT_FIRST + index) % RESERVED_PORTS;
}
