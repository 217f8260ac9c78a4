/*
 * lab-flood HOST PORT LIBRARIES SESSIONS
 *
 * A misbehaving client. It opens that many broker and control sockets, asks for connects and for
 * status on them as fast as the daemon listens, and never reads a reply. A socket that the daemon
 * closes is opened again. It prints a "flood" line with its totals five times a second.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/protocol/broker.h"

#define SOCKETS_MAX 1000
#define BURST 16
#define REPORT_INTERVAL (200 * MSEC)

static struct broker_message connect_message = { .type = BROKER_CONNECTION };
static unsigned long calls, connects, requests;

static bool say(int fd, const struct broker_message *message)
{
	struct outbox outbox;
	bool sent;

	outbox_init(&outbox, PACKET_MAX);
	sent = !broker_queue(&outbox, message) && !outbox_flush(&outbox, fd) &&
	       outbox_empty(&outbox);
	outbox_clear(&outbox);
	return sent;
}

static int call(bool library)
{
	int fd = socket(AF_UNIX, (library ? SOCK_SEQPACKET : SOCK_STREAM) | SOCK_NONBLOCK, 0);
	struct broker_message hello = { .type = BROKER_HELLO,
					.version_min = BROKER_VERSION_MIN,
					.version_max = BROKER_VERSION_MAX,
					.token = ++calls };
	struct sockaddr_un address;

	if (fd < 0 || system_socket_address(&address, library ? BROKER_SOCKET : CONTROL_SOCKET))
		exit(1);
	if (!connect(fd, (struct sockaddr *)&address, sizeof(address)) && library)
		say(fd, &hello);
	return fd;
}

static void ask(int fd, bool library)
{
	static const char status[] = "{\"command\": \"status\"}\n";

	for (int i = 0; i < BURST; i++) {
		if (library) {
			system_random(&connect_message.end.id, sizeof(struct id));
			if (!say(fd, &connect_message))
				return;
			connects++;
		} else {
			if (send(fd, status, sizeof(status) - 1, MSG_NOSIGNAL) < 0)
				return;
			requests++;
		}
	}
}

int main(int argc, char **argv)
{
	static struct pollfd fds[SOCKETS_MAX];
	long libraries = argc == 5 ? strtol(argv[3], NULL, 10) : 0;
	long all = argc == 5 ? libraries + strtol(argv[4], NULL, 10) : 0;
	usec_t next_report = 0;

	if (all < 1 || all > SOCKETS_MAX) {
		fputs("Usage: lab-flood HOST PORT LIBRARIES SESSIONS\n", stderr);
		return 2;
	}
	TEXT_COPY(connect_message.host, argv[1]);
	connect_message.port = strtol(argv[2], NULL, 10);
	for (int i = 0; i < all; i++)
		fds[i] = (struct pollfd){ .fd = call(i < libraries), .events = POLLOUT };
	while (poll(fds, all, REPORT_INTERVAL / MSEC) >= 0) {
		for (int i = 0; i < all; i++) {
			if (fds[i].revents & (POLLHUP | POLLERR)) {
				close(fds[i].fd);
				fds[i].fd = call(i < libraries);
			} else if (fds[i].revents) {
				ask(fds[i].fd, i < libraries);
			}
		}
		if (system_now() < next_report)
			continue;
		next_report = system_now() + REPORT_INTERVAL;
		printf("{\"type\": \"flood\", \"calls\": %lu, \"connects\": %lu, \"requests\": %lu}\n",
		       calls, connects, requests);
		fflush(stdout);
	}
	return 1;
}
