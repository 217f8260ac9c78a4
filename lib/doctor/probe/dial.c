#include "lib/doctor/probe/dial.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/doctor/probe/session.h"
#include "lib/protocol/peer.h"

#define SOURCE_PORT_FIRST 665
#define SOURCE_PORTS (1024 - SOURCE_PORT_FIRST)
/* The facts must get through a network that drops large packets: that is what they are for. */
#define SEGMENT_SIZE 536

static int start(const struct address *from, uint16_t port, const struct address *to)
{
	static const int on = 1, segment = SEGMENT_SIZE;
	struct sockaddr_storage source, target;
	socklen_t length = address_to_socket(to, DAEMON_PORT, &target);
	int fd = socket(target.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), error = 0;

	if (fd < 0)
		return -errno;
	if (from)
		address_to_socket(from, port, &source);
	else
		address_wildcard(target.ss_family, port, &source);
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &segment, sizeof(segment));
	if (bind(fd, (struct sockaddr *)&source, length) ||
	    (connect(fd, (struct sockaddr *)&target, length) && errno != EINPROGRESS)) {
		error = -errno;
		close(fd);
	}
	return error ? error : fd;
}

static int error_of(int fd)
{
	socklen_t size = sizeof(int);
	int error = 0;

	return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) ? -errno : -error;
}

static enum tcp_answer answer_of(int error)
{
	return !error ? TCP_ACCEPTED : error == -ECONNREFUSED ? TCP_REFUSED : TCP_SILENT;
}

struct dial dial_start(const struct address *from, const struct address *to)
{
	int fd = start(from, 0, to);

	return fd < 0 ? (struct dial){ -1, answer_of(fd) } : (struct dial){ fd, TCP_SILENT };
}

static void hang_up(struct dial *dial)
{
	if (dial->fd >= 0)
		close(dial->fd);
	dial->fd = -1;
}

void dials_finish(struct dial *dials, size_t count, bool any, usec_t deadline)
{
	struct pollfd fds[PAIRS_MAX];
	bool enough = false;

	while (!enough) {
		size_t waiting = 0;

		for (size_t i = 0; i < count; i++) {
			fds[i] = (struct pollfd){ dials[i].fd, POLLOUT, 0 };
			waiting += dials[i].fd >= 0;
		}
		if (!waiting || !poll_until(fds, count, deadline))
			break;
		for (size_t i = 0; i < count; i++) {
			if (!fds[i].revents)
				continue;
			dials[i].answer = answer_of(error_of(dials[i].fd));
			enough |= any && dials[i].answer == TCP_ACCEPTED;
			hang_up(&dials[i]);
		}
	}
	for (size_t i = 0; i < count; i++)
		hang_up(&dials[i]);
}

int dial_privileged(const struct address *to, usec_t deadline)
{
	struct pollfd fd = { -EADDRINUSE, POLLOUT, 0 };
	uint16_t turn;
	int error;

	system_random(&turn, sizeof(turn));
	for (int i = 0; i < SOURCE_PORTS && (fd.fd == -EADDRINUSE || fd.fd == -EADDRNOTAVAIL);
	     i++) {
		uint16_t port = SOURCE_PORT_FIRST + (turn + i) % SOURCE_PORTS;

		if (port != DAEMON_PORT)
			fd.fd = start(NULL, port, to);
	}
	if (fd.fd < 0)
		return fd.fd;
	error = poll_until(&fd, 1, deadline) ? error_of(fd.fd) : -ETIMEDOUT;
	if (error)
		close(fd.fd);
	return error ? error : fd.fd;
}
