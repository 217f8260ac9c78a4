/* The broker socket: one SEQPACKET connection for each open library. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/core/client.h"
#include "daemon/core/quota.h"
#include "daemon/door.h"
#include "daemon/log.h"
#include "daemon/process.h"
#include "daemon/share.h"
#include "lib/util/outbox.h"
#include "lib/util/system.h"

/* A library that is this far behind loses its socket, and catches up by registering again. */
#define OUTBOX_MAX ((size_t)8 << 20)
#define MESSAGES_PER_TURN 16
/* What the kernel holds is in no quota, so it holds little. */
#define SEND_BUFFER (32 << 10)
/* A library takes two fds, and one user may take half of them all. */
#define FILES_PER_SOCKET_SHARE 4

struct caller {
	struct client *client; /* NULL once the core has let go */
	int fd, pidfd;
	struct event *readable, *writable, *exited;
	struct outbox outbox;
	struct task task;
	size_t charged; /* to the user */
	bool reading, broken, deferred;
};

static void charge(struct caller *caller)
{
	if (caller->charged != caller->outbox.bytes)
		caller->task.user->output_bytes += (uint64_t)caller->outbox.bytes - caller->charged;
	caller->charged = caller->outbox.bytes;
}

static void caller_free(struct caller *caller)
{
	daemon_unwatch(caller->readable);
	daemon_unwatch(caller->writable);
	daemon_unwatch(caller->exited);
	outbox_clear(&caller->outbox);
	charge(caller);
	task_close(&caller->task);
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
	charge(caller);
	event_active(caller->readable, EV_READ, 0);
}

static void flushed(struct caller *caller, int error)
{
	charge(caller);
	if (error || (!outbox_empty(&caller->outbox) && event_add(caller->writable, NULL)))
		break_off(caller);
}

void io_client_send(struct client *client, const struct broker_message *message)
{
	struct caller *caller = client->io;
	uint8_t bytes[BROKER_MESSAGE_MAX];
	int size = broker_encode(message, bytes, sizeof(bytes));

	if (caller->broken)
		return;
	if (size < 0 || (caller->charged && quota_check_output(caller->task.user).reason))
		break_off(caller);
	else
		flushed(caller, outbox_send(&caller->outbox, caller->fd, bytes, size));
}

static void on_writable(evutil_socket_t fd, short what UNUSED, void *owner)
{
	struct caller *caller = owner;

	flushed(caller, outbox_flush(&caller->outbox, fd));
}

static void read_messages(struct task *task)
{
	struct caller *caller = owner_of(task, struct caller, task);
	bool ended = false;

	if (caller->deferred && event_add(caller->readable, NULL))
		break_off(caller);
	caller->deferred = false;

	caller->reading = true;
	for (int i = 0; i < MESSAGES_PER_TURN && caller->client && !ended; i++) {
		uint8_t bytes[BROKER_MESSAGE_MAX];
		ssize_t size = recv(caller->fd, bytes, sizeof(bytes), MSG_TRUNC);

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
	else if (caller->broken)
		event_active(caller->readable, EV_READ, 0);
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct caller *caller = owner;

	if (task_request(&caller->task))
		return;
	caller->deferred = true;
	event_del(caller->readable);
}

/* A child made without fork()'s handlers can keep the socket open after its parent has gone. */
static void on_exited(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct caller *caller = owner;

	event_del(caller->exited);
	break_off(caller);
}

static struct fault admit(struct daemon *daemon, struct caller *caller)
{
	int namespace_error = process_check_namespace(caller->fd), room = SEND_BUFFER;
	struct identity identity;
	struct fault refusal;
	int error;

	if (namespace_error == -EXDEV)
		return FAULT(REASON_NAMESPACE);
	error = process_identify(caller->fd, &identity);
	if (!error)
		error = task_open(&caller->task, daemon, identity.uid, read_messages);
	if (error)
		return FAULT_CODE(REASON_SYSTEM, -error);
	refusal = quota_check_caller(caller->task.user);
	if (refusal.reason)
		return refusal;
	if (door_is_reserved(caller->fd) ||
	    task_siblings(&caller->task) > door_file_limit() / FILES_PER_SOCKET_SHARE)
		return FAULT_CODE(REASON_SYSTEM, EMFILE);

	setsockopt(caller->fd, SOL_SOCKET, SO_SNDBUF, &room, sizeof(room));
	caller->pidfd = process_open(&identity);
	if (caller->pidfd >= 0)
		caller->exited = daemon_watch(daemon, caller->pidfd, on_exited, caller);
	caller->readable = daemon_watch(daemon, caller->fd, on_readable, caller);
	caller->writable = event_new(daemon->base, caller->fd, EV_WRITE, on_writable, caller);
	if (caller->readable && caller->writable)
		caller->client = client_accept(daemon->core, caller, &identity);
	if (!caller->client)
		return FAULT_NO_MEMORY;
	caller->client->maybe_foreign = namespace_error;
	return refusal;
}

static void say_bye(int fd, struct fault refusal)
{
	struct broker_message message = { .type = BROKER_BYE, .fault = refusal };
	uint8_t bytes[BROKER_MESSAGE_MAX];
	int size = broker_encode(&message, bytes, sizeof(bytes));

	if (refusal.reason == REASON_SYSTEM)
		log_error(-refusal.code, "cannot take another library");
	if (size > 0)
		send(fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void on_call(struct daemon *daemon, int fd, const struct sockaddr *from UNUSED)
{
	struct caller *caller = malloc(sizeof(*caller));
	struct fault refusal;

	if (!caller) {
		say_bye(fd, FAULT_NO_MEMORY);
		close(fd);
		return;
	}
	*caller = (struct caller){ .fd = fd, .pidfd = -1 };
	outbox_init(&caller->outbox, OUTBOX_MAX);
	refusal = admit(daemon, caller);
	if (refusal.reason) {
		say_bye(fd, refusal);
		caller_free(caller);
	}
}

int broker_start(struct daemon *daemon)
{
	return door_open_unix(daemon, SOCK_SEQPACKET, BROKER_SOCKET, on_call, &daemon->broker);
}

void broker_stop(struct daemon *daemon)
{
	door_close(daemon->broker);
}
