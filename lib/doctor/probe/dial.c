/* Makes non-blocking connects with lib/protocol/tcp_dial.h, and waits for them with poll(). */
#include "lib/doctor/probe/dial.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/doctor/probe/session.h"
#include "lib/protocol/tcp_dial.h"
#include "lib/protocol/tcp_route.h"

static int relay = -1;

/* They are read once, because a host can have thousands and a run dials up to PAIRS_MAX times. */
static const struct ifaddrs *own_addresses(void)
{
	static struct ifaddrs *all;

	if (!all && getifaddrs(&all))
		all = NULL;
	return all;
}

static unsigned int interface_with(const struct address *wanted)
{
	struct address address;

	for (const struct ifaddrs *entry = own_addresses(); entry; entry = entry->ifa_next)
		if (entry->ifa_addr && address_from_socket(&address, entry->ifa_addr) &&
		    address_equal(&address, wanted))
			return if_nametoindex(entry->ifa_name);
	return 0;
}

static unsigned int interface_towards(const struct address *to)
{
	struct if_nameindex *all = if_nameindex();
	unsigned int *indexes, chosen = 0;
	size_t count = 0;

	if (!all)
		return 0;
	while (all[count].if_index)
		count++;
	indexes = calloc(count + 1, sizeof(*indexes));
	for (size_t i = 0; indexes && i < count; i++)
		indexes[i] = all[i].if_index;
	if (indexes)
		chosen = tcp_route_choose(to, indexes, count, 0);
	free(indexes);
	if_freenameindex(all);
	return chosen;
}

static struct tcp_dial plan_dial(const struct address *from, const struct address *to)
{
	struct tcp_dial dial = { .remote = *to, .segment_size = DIAL_SEGMENT_SIZE };

	if (from)
		dial.local = *from;
	dial.interface = from ? interface_with(from) : interface_towards(to);
	return dial;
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
	struct tcp_dial dial = plan_dial(from, to);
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

void dial_through_relay(int fd)
{
	relay = fd;
}

int dial_privileged(const struct address *to, usec_t deadline)
{
	struct pollfd fd = { .fd = -EADDRINUSE, .events = POLLOUT };
	struct tcp_dial dial;
	int error;

	if (relay >= 0)
		return send(relay, to, sizeof(*to), MSG_NOSIGNAL) < 0 ? -errno : relay;
	dial = plan_dial(NULL, to);
	for (unsigned int i = 0; fd.fd == -EADDRINUSE && tcp_source_port(i); i++)
		fd.fd = tcp_dial_from(&dial, tcp_source_port(i));
	if (fd.fd < 0)
		return fd.fd;
	error = poll_until(&fd, 1, deadline) ? error_of(fd.fd) : -ETIMEDOUT;
	if (error)
		close(fd.fd);
	return error ? error : fd.fd;
}
