/* The broker socket: one SEQPACKET connection for each open library. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/core/client.h"
#include "daemon/door.h"
#include "daemon/process.h"
#include "lib/util/outbox.h"
#include "lib/util/system.h"

/* A library that is this far behind loses its socket, and catches up by registering again. */
#define OUTBOX_MAX ((size_t)8 << 20)
#define MESSAGES_PER_TURN 64

struct caller {
	struct client *client; /* NULL once the core has let go */
	int fd, pidfd;
	struct event *readable, *writable, *exited;
	struct outbox outbox;
	bool reading, broken;
};

static void caller_free(struct caller *caller)
{
	daemon_unwatch(caller->readable);
	daemon_unwatch(caller->writable);
	daemon_unwatch(caller->exited);
	outbox_clear(&caller->outbox);
	if (caller->pidfd >= 0)
		close(caller->pidfd);
	close(caller->fd);
	free(caller);
}

void io_client_close(struct client *client)
{
	struct caller *caller = client->io;

	caller->client = NULL;
	if (!caller->reading)
		caller_free(caller);
}

/* Whatever it sent before is still read: a close must not be mistaken for a crash. */
static void break_off(struct caller *caller)
{
	caller->broken = true;
	outbox_clear(&caller->outbox);
	event_active(caller->readable, EV_READ, 0);
}

static void flushed(struct caller *caller, int error)
{
	if (error || (!outbox_empty(&caller->outbox) && event_add(caller->writable, NULL)))
		break_off(caller);
}

void io_client_send(struct client *client, const struct broker_message *message)
{
	struct caller *caller = client->io;
	uint8_t bytes[BROKER_MESSAGE_MAX];
	int size = broker_encode(message, bytes, sizeof(bytes));

	if (!caller->broken)
		flushed(caller,
			size < 0 ? size : outbox_send(&caller->outbox, caller->fd, bytes, size));
}

static void on_writable(evutil_socket_t fd, short what UNUSED, void *owner)
{
	struct caller *caller = owner;

	flushed(caller, outbox_flush(&caller->outbox, fd));
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *owner)
{
	struct caller *caller = owner;
	bool ended = false;

	caller->reading = true;
	for (int i = 0; i < MESSAGES_PER_TURN && caller->client && !ended; i++) {
		uint8_t bytes[BROKER_MESSAGE_MAX];
		ssize_t size = recv(fd, bytes, sizeof(bytes), MSG_TRUNC);

		if (size < 0 && errno == EAGAIN && !caller->broken)
			break;
		/* The reset for our own unread messages is reported ahead of what we were sent. */
		if (size < 0 && errno == ECONNRESET)
			continue;
		ended = size <= 0;
		/* An oversized packet is passed on as an empty one, which is malformed. */
		if (!ended)
			client_receive(caller->client, bytes, size > BROKER_MESSAGE_MAX ? 0 : size);
	}
	if (ended && caller->client)
		client_lost(caller->client);
	caller->reading = false;
	if (!caller->client)
		caller_free(caller);
}

/* A child made without fork()'s handlers can keep the socket open after its parent has gone. */
static void on_exited(evutil_socket_t fd UNUSED, short what UNUSED, void *caller)
{
	break_off(caller);
}

static void on_call(struct daemon *daemon, int fd, const struct sockaddr *from UNUSED)
{
	struct caller *caller = calloc(1, sizeof(*caller));
	struct identity identity;

	if (!caller || process_identify(fd, &identity)) {
		free(caller);
		close(fd);
		return;
	}
	caller->fd = fd;
	outbox_init(&caller->outbox, OUTBOX_MAX);
	caller->pidfd = process_open(&identity);
	if (caller->pidfd >= 0)
		caller->exited = daemon_watch(daemon, caller->pidfd, on_exited, caller);
	caller->readable = daemon_watch(daemon, fd, on_readable, caller);
	caller->writable = event_new(daemon->base, fd, EV_WRITE, on_writable, caller);
	if (caller->readable && caller->writable)
		caller->client = client_accept(daemon->core, caller, &identity);
	if (!caller->client)
		caller_free(caller);
}

int broker_start(struct daemon *daemon)
{
	return door_open_unix(daemon, SOCK_SEQPACKET, BROKER_SOCKET, on_call, &daemon->broker);
}

void broker_stop(struct daemon *daemon)
{
	door_close(daemon->broker);
}
