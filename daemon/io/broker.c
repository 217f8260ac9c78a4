/*
 * The broker socket, on which applications reach the daemon. Each client, which is one open
 * instance of librdmaclient, has one SEQPACKET connection. This file accepts them, passes their
 * messages to the core, and sends the core's messages back.
 *
 * Reads go through the user's scheduler, one packet at a time, so that no user can monopolise the
 * daemon. Writes collect in an outbox, which is flushed at the end of the turn. What a client has
 * not read counts against its user's quota.
 */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/core/fairness/quota.h"
#include "daemon/core/registration.h"
#include "daemon/io/listen_socket.h"
#include "daemon/io/process.h"
#include "daemon/io/user_scheduler.h"
#include "daemon/log/log.h"
#include "lib/base/outbox.h"
#include "lib/base/system.h"

/* A client with this much unread loses its socket. It catches up by registering again. */
#define OUTBOX_MAX ((size_t)8 << 20)
/* The kernel's send buffer counts against no quota, so it is kept small. */
#define SEND_BUFFER (32 << 10)
/* One user may have half of the daemon's fds, and each client takes two. */
#define FILE_LIMIT_DIVISOR 4

struct client_socket {
	struct client *client; /* NULL after io_client_close() */
	int fd, pidfd;
	struct event *readable, *writable, *exited;
	struct outbox outbox;
	struct deferred_work flush;
	struct task task;
	size_t charged; /* the bytes that count against the user's quota */
	bool reading;	/* the core is handling its message, so freeing must wait */
	bool broken;	/* see mark_broken() */
	bool deferred;	/* it waits for the scheduler, and `readable` is off */
};

static void charge(struct client_socket *sock)
{
	if (sock->charged != sock->outbox.bytes)
		sock->task.user->output_bytes += (uint64_t)sock->outbox.bytes - sock->charged;
	sock->charged = sock->outbox.bytes;
}

static void client_socket_free(struct client_socket *sock)
{
	daemon_unwatch(sock->readable);
	daemon_unwatch(sock->writable);
	daemon_unwatch(sock->exited);
	deferred_work_cancel(&sock->flush);
	outbox_flush(&sock->outbox, sock->fd);
	outbox_clear(&sock->outbox);
	charge(sock);
	task_close(&sock->task);
	if (sock->pidfd >= 0)
		close(sock->pidfd);
	close(sock->fd);
	free(sock);
}

void io_client_close(struct client *client)
{
	struct client_socket *sock = client->io;

	sock->client = NULL;
	if (!sock->reading)
		client_socket_free(sock);
}

bool io_client_has_unread_input(const struct client *client)
{
	const struct client_socket *sock = client->io;

	return poll(&(struct pollfd){ sock->fd, POLLIN, 0 }, 1, 0) > 0;
}

/*
 * Stops sending. The client's earlier messages are still read, so that an orderly close is not
 * mistaken for a crash.
 */
static void mark_broken(struct client_socket *sock)
{
	sock->broken = true;
	outbox_clear(&sock->outbox);
	charge(sock);
	event_active(sock->readable, EV_READ, 0);
}

static void flush(struct deferred_work *work)
{
	struct client_socket *sock = owner_of(work, struct client_socket, flush);
	int error = outbox_flush(&sock->outbox, sock->fd);

	charge(sock);
	if (error || (!outbox_empty(&sock->outbox) && event_add(sock->writable, NULL)))
		mark_broken(sock);
}

void io_client_send(struct client *client, const struct broker_message *message)
{
	struct client_socket *sock = client->io;
	bool socket_is_full = sock->charged;

	if (sock->broken)
		return;
	if ((socket_is_full && quota_check_output(sock->task.user).reason) ||
	    broker_queue(&sock->outbox, message))
		mark_broken(sock);
	else if (socket_is_full)
		charge(sock);
	else if (outbox_has_full_packet(&sock->outbox))
		flush(&sock->flush);
	else
		deferred_work_schedule(daemon_of(client->core), &sock->flush);
}

static void on_writable(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct client_socket *sock = owner;

	flush(&sock->flush);
}

static void read_packet(struct client_socket *sock)
{
	uint8_t bytes[PACKET_MAX];
	ssize_t size = recv(sock->fd, bytes, sizeof(bytes), MSG_TRUNC);
	/* An oversized packet is passed on as an empty message, which is malformed. */
	struct span packet = { bytes, size > PACKET_MAX ? 0 : size };

	/*
	 * If the client closed with our messages unread, the kernel reports ECONNRESET before the
	 * messages that the client sent. The next read gets those.
	 */
	if (size < 0 && (errno == ECONNRESET || (errno == EAGAIN && !sock->broken)))
		return;
	if (size <= 0) {
		client_lost(sock->client);
		return;
	}
	do {
		struct span message = packet_take(&packet);

		client_receive(sock->client, message.bytes, message.size);
	} while (packet.size && sock->client);
}

static void run_task(struct task *task)
{
	struct client_socket *sock = owner_of(task, struct client_socket, task);

	if (sock->deferred && event_add(sock->readable, NULL))
		mark_broken(sock);
	sock->deferred = false;

	sock->reading = true;
	read_packet(sock);
	sock->reading = false;
	if (!sock->client)
		client_socket_free(sock);
	else if (sock->broken)
		event_active(sock->readable, EV_READ, 0);
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct client_socket *sock = owner;

	if (task_request(&sock->task))
		return;
	sock->deferred = true;
	event_del(sock->readable);
}

/* The socket may outlive the process: a child that bypassed the fork handlers still has it. */
static void on_exited(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct client_socket *sock = owner;

	event_del(sock->exited);
	mark_broken(sock);
}

static struct fault admit(struct daemon *daemon, struct client_socket *sock)
{
	int namespace_error = process_check_namespace(sock->fd), send_buffer = SEND_BUFFER;
	struct identity identity;
	struct fault refusal;
	int error;

	if (namespace_error == -EXDEV)
		return FAULT(REASON_NAMESPACE);
	error = process_identify(sock->fd, &identity);
	if (!error)
		error = task_open(&sock->task, daemon, identity.uid, run_task);
	if (error)
		return FAULT_CODE(REASON_SYSTEM, -error);
	refusal = quota_check_caller(sock->task.user);
	if (refusal.reason)
		return refusal;
	if (listen_socket_is_reserved(sock->fd) ||
	    task_count_for_user(&sock->task) > listen_socket_file_limit() / FILE_LIMIT_DIVISOR)
		return FAULT_CODE(REASON_SYSTEM, EMFILE);

	setsockopt(sock->fd, SOL_SOCKET, SO_SNDBUF, &send_buffer, sizeof(send_buffer));
	sock->pidfd = process_open(&identity);
	if (sock->pidfd >= 0)
		sock->exited = daemon_watch(daemon, sock->pidfd, on_exited, sock);
	sock->readable = daemon_watch(daemon, sock->fd, on_readable, sock);
	sock->writable = event_new(daemon->base, sock->fd, EV_WRITE, on_writable, sock);
	if (sock->readable && sock->writable)
		sock->client = client_accept(daemon->core, sock, &identity);
	if (!sock->client)
		return FAULT_NO_MEMORY;
	sock->client->maybe_foreign = namespace_error;
	TEXT_COPY(sock->client->process, process_name(identity.pid).text);
	return refusal;
}

static void refuse(int fd, struct fault refusal)
{
	struct outbox outbox;

	if (refusal.reason == REASON_SYSTEM)
		log_error(-refusal.code,
			  "refusing an application's connection to the broker socket");
	outbox_init(&outbox, PACKET_MAX);
	broker_queue(&outbox, &(struct broker_message){ .type = BROKER_BYE, .fault = refusal });
	outbox_flush(&outbox, fd);
	outbox_clear(&outbox);
}

static void on_accept(struct daemon *daemon, int fd, const struct sockaddr *from UNUSED)
{
	struct client_socket *sock = malloc(sizeof(*sock));
	struct fault refusal;

	if (!sock) {
		refuse(fd, FAULT_NO_MEMORY);
		close(fd);
		return;
	}
	*sock = (struct client_socket){ .fd = fd, .pidfd = -1 };
	outbox_init(&sock->outbox, OUTBOX_MAX);
	deferred_work_init(&sock->flush, flush);
	refusal = admit(daemon, sock);
	if (refusal.reason) {
		refuse(fd, refusal);
		client_socket_free(sock);
	}
}

int broker_start(struct daemon *daemon)
{
	return listen_socket_open_unix(daemon, SOCK_SEQPACKET, BROKER_SOCKET, on_accept,
				       &daemon->broker);
}

void broker_stop(struct daemon *daemon)
{
	listen_socket_close(daemon->broker);
}
