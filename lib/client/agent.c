/* The agent's event loop, its socket to the daemon, and what fork() does to both. */
#include "lib/client/agent.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "lib/base/outbox.h"
#include "lib/base/system.h"
#include "lib/base/thread.h"
#include "lib/client/adopter.h"
#include "lib/client/domain.h"
#include "lib/client/error.h"
#include "lib/client/resolver.h"
#include "lib/client/watch.h"

#define OUTBOX_MAX ((size_t)64 << 20)
#define RECONNECT_INTERVAL (100 * MSEC)
#define REFUSED_INTERVAL (2 * SECOND)
#define FLUSH_TIMEOUT_MS 1000
/* With more connects and accepts pending than this, their messages are batched for BATCH_DELAY. */
#define BATCH_THRESHOLD 32
#define BATCH_DELAY (5 * MSEC)

struct agent {
	struct rdmac *client;
	struct list node;
	pthread_t thread;
	struct sockaddr_un daemon;
	/* `presence` is explained at system_presence_address(). `wake` is an eventfd. */
	int socket, presence, wake;
	struct outbox outbox;
	usec_t flush_due; /* NEVER if there is nothing to send, or the socket is full */
	bool stopping, broken, socket_is_full;
	bool woken; /* the agent has given itself more work since watch_run() began */
	usec_t next_connect;
};

/*
 * Guards the list of agents, and is held while one of their fds is opened or closed. A forked child
 * therefore closes exactly the fds that were open.
 */
static pthread_mutex_t agents_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list agents = { &agents, &agents };

/* The agent whose thread this is. NULL in every other thread. */
static _Thread_local struct agent *running;

static void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static void close_fds(struct agent *agent)
{
	close_fd(&agent->presence);
	close_fd(&agent->socket);
	close_fd(&agent->wake);
}

static void lock_agents(void)
{
	pthread_mutex_lock(&agents_lock);
}

static void unlock_agents(void)
{
	pthread_mutex_unlock(&agents_lock);
}

/* A child that kept the sockets open would hide its parent's exit from the daemon. */
static void after_fork_in_child(void)
{
	list_each(agent, &agents, struct agent, node) {
		agent->client->forked = true;
		close_fds(agent);
	}
	unlock_agents();
}

static void watch_forks(void)
{
	pthread_atfork(lock_agents, unlock_agents, after_fork_in_child);
}

static int connect_to_daemon(struct agent *agent)
{
	int error = 0;

	lock_agents();
	agent->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (agent->socket < 0 ||
	    connect(agent->socket, (struct sockaddr *)&agent->daemon, sizeof(agent->daemon))) {
		error = -errno;
		close_fd(&agent->socket);
	}
	unlock_agents();
	agent->next_connect = system_now() + RECONNECT_INTERVAL;
	if (!error)
		client_on_connect(agent->client);
	return error;
}

static void disconnect(struct agent *agent)
{
	lock_agents();
	close_fd(&agent->socket);
	unlock_agents();
	outbox_clear(&agent->outbox);
	agent->broken = agent->socket_is_full = false;
	agent->flush_due = NEVER;
	if (agent->client->daemon_fault.reason)
		agent->next_connect = system_now() + REFUSED_INTERVAL;
	client_on_disconnect(agent->client);
}

void agent_wake(struct agent *agent)
{
	if (agent && agent == running)
		agent->woken = true;
	else if (agent)
		eventfd_write(agent->wake, 1);
}

bool agent_sees_device(struct ibv_context *context)
{
	return !access(context->device->dev_path, F_OK) || errno != ENOENT;
}

static void flush(struct agent *agent)
{
	if (!agent->broken && outbox_flush(&agent->outbox, agent->socket))
		agent->broken = true;
	agent->socket_is_full = !outbox_empty(&agent->outbox);
	agent->flush_due = NEVER;
	if (agent->broken || (agent->socket_is_full && agent != running))
		agent_wake(agent);
}

/*
 * Messages that the agent itself sends in one pass of its loop go out together, before it sleeps.
 */
void agent_send(struct agent *agent, const struct broker_message *message)
{
	bool can_wait =
		message->type == BROKER_CONNECTION && agent->client->connecting > BATCH_THRESHOLD;

	if (agent->broken)
		return;
	if (broker_queue(&agent->outbox, message)) {
		agent->broken = true;
		agent_wake(agent);
	} else if (agent->socket_is_full) {
		return;
	} else if (agent == running) {
		agent->flush_due = 0;
	} else if (!can_wait || outbox_has_full_packet(&agent->outbox)) {
		flush(agent);
	} else if (agent->flush_due == NEVER) {
		agent->flush_due = system_now() + BATCH_DELAY;
		agent_wake(agent);
	}
}

void agent_flush(struct agent *agent)
{
	if (agent->flush_due != NEVER)
		flush(agent);
}

/* Returns false when the socket should be closed. A daemon's last messages are read before that. */
static bool read_packet(struct agent *agent)
{
	uint8_t bytes[PACKET_MAX];
	ssize_t size = recv(agent->socket, bytes, sizeof(bytes), MSG_TRUNC);
	struct span packet = { bytes, MAX(size, 0) };

	/*
	 * If the daemon closed with our messages unread, ECONNRESET comes first, and the messages
	 * that it had sent can still be read afterwards.
	 */
	if (size < 0)
		return errno == ECONNRESET || (errno == EAGAIN && !agent->broken);
	if (size > PACKET_MAX)
		return false;
	while (packet.size) {
		struct span message = packet_take(&packet);

		if (!client_on_message(agent->client, message.bytes, message.size))
			return false;
	}
	return size;
}

static void sleep_until(struct agent *agent, struct pollfd *fds, size_t count, usec_t until)
{
	usec_t left = MAX(until - system_now(), 0);
	struct timespec timeout = { left / SECOND, left % SECOND * 1000 };

	pthread_mutex_unlock(&agent->client->lock);
	ppoll(fds, count, until == NEVER ? NULL : &timeout, NULL);
	pthread_mutex_lock(&agent->client->lock);
}

enum {
	FD_WAKE,
	FD_SOCKET,
	FD_ADOPTER,
	FD_DEVICES
};

static void run_once(struct agent *agent)
{
	struct rdmac *client = agent->client;
	struct pollfd fds[FD_DEVICES + DEVICES_MAX] = {
		[FD_WAKE] = { .fd = agent->wake, .events = POLLIN },
		[FD_ADOPTER] = { .fd = client->adopter ? client->adopter->fd : -1,
				 .events = POLLIN },
	};
	struct device *devices[DEVICES_MAX];
	size_t count = 0;
	eventfd_t wakes;
	usec_t until;

	if (agent->socket < 0 && system_now() >= agent->next_connect)
		connect_to_daemon(agent);
	agent->woken = false;
	resolver_collect(client);
	until = watch_run(client);
	if (system_now() >= agent->flush_due)
		flush(agent);
	until = MIN(until, agent->flush_due);
	if (client->adopter)
		until = MIN(until, system_now() + ADOPTER_INTERVAL);
	if (agent->socket < 0)
		until = MIN(until, agent->next_connect);

	fds[FD_SOCKET].fd = agent->socket;
	fds[FD_SOCKET].events = POLLIN | (agent->socket_is_full ? POLLOUT : 0);
	list_each(device, &client->devices, struct device, node) {
		if (device->gone)
			continue;
		fds[FD_DEVICES + count] = (struct pollfd){ device->context->async_fd, POLLIN, 0 };
		devices[count++] = device;
	}
	sleep_until(agent, fds, FD_DEVICES + count, agent->broken || agent->woken ? 0 : until);

	if (fds[FD_WAKE].revents)
		eventfd_read(agent->wake, &wakes);
	if (client->adopter)
		client->adopter->run(fds[FD_ADOPTER].revents);
	for (size_t i = 0; i < count; i++)
		if (fds[FD_DEVICES + i].revents)
			watch_device(client, devices[i]);
	if (fds[FD_SOCKET].revents & POLLOUT)
		flush(agent);
	if (((fds[FD_SOCKET].revents & ~POLLOUT) || agent->broken) && !read_packet(agent))
		disconnect(agent);
}

static void *run(void *argument)
{
	struct agent *agent = argument;

	running = agent;
	pthread_mutex_lock(&agent->client->lock);
	while (!agent->stopping)
		run_once(agent);
	pthread_mutex_unlock(&agent->client->lock);
	return NULL;
}

static int open_fds(struct agent *agent)
{
	struct sockaddr_un address;
	socklen_t length = system_presence_address(&address, agent->client->token);

	agent->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (agent->wake < 0)
		return -errno;
	agent->presence = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (agent->presence < 0 || bind(agent->presence, (struct sockaddr *)&address, length))
		return -errno;
	shutdown(agent->presence, SHUT_RDWR); /* only its name is used, so it takes no data */
	return 0;
}

static void agent_free(struct agent *agent)
{
	lock_agents();
	close_fds(agent);
	list_remove(&agent->node);
	unlock_agents();
	outbox_clear(&agent->outbox);
	free(agent);
}

static int agent_launch(struct agent *agent, bool needs_daemon)
{
	int error = system_socket_address(&agent->daemon, BROKER_SOCKET);

	lock_agents();
	list_append(&agents, &agent->node);
	if (!error)
		error = open_fds(agent);
	unlock_agents();
	if (error)
		return error_cannot(error, "open the library's sockets");

	error = connect_to_daemon(agent);
	if (error == -EAGAIN) /* the daemon is running, and its backlog is full */
		agent->client->daemon_fault = FAULT(REASON_NONE);
	else if (needs_daemon && (error == -ENOENT || error == -ECONNREFUSED))
		return error_set(-EHOSTDOWN, "rdmad is not running: nothing answers at %s",
				 agent->daemon.sun_path);
	else if (needs_daemon && error)
		return error_cannot(error, "reach rdmad at %s", agent->daemon.sun_path);
	error = thread_start(&agent->thread, "rdmaclient", run, agent);
	return error ? error_cannot(error, "start the library's thread") : 0;
}

int agent_start(struct rdmac *client, bool needs_daemon)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct agent *agent = calloc(1, sizeof(*agent));
	int error;

	if (!agent)
		return error_cannot(-ENOMEM, "open the library");
	pthread_once(&once, watch_forks);
	agent->client = client;
	agent->socket = agent->presence = agent->wake = -1;
	agent->flush_due = NEVER;
	list_init(&agent->node);
	outbox_init(&agent->outbox, OUTBOX_MAX);
	client->agent = agent;
	error = agent_launch(agent, needs_daemon);
	if (error) {
		client->agent = NULL;
		agent_free(agent);
	}
	return error;
}

void agent_stop(struct agent *agent)
{
	struct wait wait = wait_begin(FLUSH_TIMEOUT_MS);

	pthread_mutex_lock(&agent->client->lock);
	agent->stopping = true;
	pthread_mutex_unlock(&agent->client->lock);
	agent_wake(agent);
	pthread_join(agent->thread, NULL);
	resolver_stop(agent->client);

	while (!outbox_flush(&agent->outbox, agent->socket) && !outbox_empty(&agent->outbox) &&
	       wait_left_ms(&wait))
		poll(&(struct pollfd){ agent->socket, POLLOUT, 0 }, 1, wait_left_ms(&wait));
	agent_free(agent);
}
