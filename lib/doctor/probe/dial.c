/* Makes non-blocking connects with lib/protocol/tcp_dial.h, and waits for them with poll(). */
#include "lib/doctor/probe/dial.h"

#include <errno.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/doctor/probe/session.h"
#include "lib/protocol/tcp_dial.h"

/* Segments are small, so that the facts get through a path that drops large packets. */
#define SEGMENT_SIZE 536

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
	struct tcp_dial dial = { from ? *from : (struct address){ { 0 } }, *to, SEGMENT_SIZE };
	int fd = tcp_dial_from(&dial, 0);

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
	struct tcp_dial dial = { .remote = *to, .segment_size = SEGMENT_SIZE };
	struct pollfd fd = { .events = POLLOUT };
	unsigned int cursor;
	int error;

	system_random(&cursor, sizeof(cursor));
	fd.fd = tcp_dial_privileged(&dial, &cursor);
	if (fd.fd < 0)
		return fd.fd;
	error = poll_until(&fd, 1, deadline) ? error_of(fd.fd) : -ETIMEDOUT;
	if (error)
		close(fd.fd);
	return error ? error : fd.fd;
}
