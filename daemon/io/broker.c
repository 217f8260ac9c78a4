/* The broker socket: one SEQPACKET connection for each open library. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/core/connection/client.h"
#include "daemon/core/fairness/quota.h"
#include "daemon/io/listen_socket.h"
#include "daemon/io/process.h"
#include "daemon/io/user_scheduler.h"
#include "daemon/log/log.h"
#include "lib/base/outbox.h"
#include "lib/base/system.h"

/* A library that is this far behind loses its socket, and catches up by registering again. */
#define OUTBOX_MAX ((size_t)8 << 20)
/* What the kernel holds is in no quota, so it holds little. */
#define SEND_BUFFER (32 << 10)
/* A library takes two fds, and one user may take half of them all. */
#define FILES_PER_SOCKET_SHARE 4

struct caller {
	struct client *client; /* NULL once the core has let go */
	int fd, pidfd;
	struct event *readable, *writable, *exited;
	struct outbox outbox;
	struct deferred_work flush;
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
	deferred_work_cancel(&caller->flush);
	outbox_flush(&caller->outbox, caller->fd);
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

bool io_client_has_news(const struct client *client)
{
	const struct caller *caller = client->io;

	return poll(&(struct pollfd){ caller->fd, POLLIN, 0 }, 1, 0) > 0;
}

/* Whatever it sent before is still read: a close must not be mistaken for a crash. */
static void break_off(struct caller *caller)
{
	caller->broken = true;
	outbox_clear(&caller->outbox);
	charge(caller);
	event_active(caller->readable, EV_READ, 0);
}

static void flush(struct deferred_work *deferred_work)
{
	struct caller *caller = owner_of(deferred_work, struct caller, flush);
	int error = outbox_flush(&caller->outbox, caller->fd);

	charge(caller);
	if (error || (!outbox_empty(&caller->outbox) && event_add(caller->writable, NULL)))
		break_off(caller);
}

void io_client_send(struct client *client, const struct broker_message *message)
{
	struct caller *caller = client->io;
	bool socket_is_full = caller->charged;

	if (caller->broken)
		return;
	if ((socket_is_full && quota_check_output(caller->task.user).reason) ||
	    broker_queue(&caller->outbox, message))
		break_off(caller);
	else if (socket_is_full)
		charge(caller);
	else if (outbox_ripe(&caller->outbox))
		flush(&caller->flush);
	else
		deferred_work_schedule(daemon_of(client->core), &caller->flush);
}

static void on_writable(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct caller *caller = owner;

	flush(&caller->flush);
}

static void read_packet(struct caller *caller)
{
	uint8_t bytes[PACKET_MAX];
	ssize_t size = recv(caller->fd, bytes, sizeof(bytes), MSG_TRUNC);
	/* An oversized packet is passed on as an empty message, which is malformed. */
	struct span packet = { bytes, size > PACKET_MAX ? 0 : size };

	/* The reset for our own unread messages is reported ahead of what we were sent. */
	if (size < 0 && (errno == ECONNRESET || (errno == EAGAIN && !caller->broken)))
		return;
	if (size <= 0) {
		client_lost(caller->client);
		return;
	}
	do {
		struct span message = packet_take(&packet);

		client_receive(caller->client, message.bytes, message.size);
	} while (packet.size && caller->client);
}

static void take_turn(struct task *task)
{
	struct caller *caller = owner_of(task, struct caller, task);

	if (caller->deferred && event_add(caller->readable, NULL))
		break_off(caller);
	caller->deferred = false;

	caller->reading = true;
	read_packet(caller);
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
		error = task_open(&caller->task, daemon, identity.uid, take_turn);
	if (error)
		return FAULT_CODE(REASON_SYSTEM, -error);
	refusal = quota_check_caller(caller->task.user);
	if (refusal.reason)
		return refusal;
	if (listen_socket_is_reserved(caller->fd) ||
	    task_siblings(&caller->task) > listen_socket_file_limit() / FILES_PER_SOCKET_SHARE)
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
	struct outbox outbox;

	if (refusal.reason == REASON_SYSTEM)
		log_error(-refusal.code, "cannot take another library");
	outbox_init(&outbox, PACKET_MAX);
	broker_queue(&outbox, &(struct broker_message){ .type = BROKER_BYE, .fault = refusal });
	outbox_flush(&outbox, fd);
	outbox_clear(&outbox);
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
	deferred_work_init(&caller->flush, flush);
	refusal = admit(daemon, caller);
	if (refusal.reason) {
		say_bye(fd, refusal);
		caller_free(caller);
	}
}

int broker_start(struct daemon *daemon)
{
	return listen_socket_open_unix(daemon, SOCK_SEQPACKET, BROKER_SOCKET, on_call,
				       &daemon->broker);
}

void broker_stop(struct daemon *daemon)
{
	listen_socket_close(daemon->broker);
}
