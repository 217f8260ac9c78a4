#include "daemon/io/listen_socket.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/io/systemd.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"

#define PAUSE_AFTER_ERROR (250 * MSEC)
#define CALLS_PER_TURN 8
#define FILES_RESERVED_MAX 1024
/* A daemon that was just killed has its sockets until the kernel has finished with it. */
#define RELEASE_TIMEOUT (2 * SECOND)
#define RELEASE_POLL (20 * MSEC)

struct listen_socket {
	struct daemon *daemon;
	listen_socket_callback *callback;
	int fd;
	struct event *called, *resume;
	struct sockaddr_un file; /* set if we made it */
	struct stat file_status;
};

unsigned int listen_socket_file_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) ? INT_MAX : MIN(limit.rlim_cur, INT_MAX);
}

/* The kernel gives out the lowest free number, so all below this one are in use. */
bool listen_socket_is_reserved(int fd)
{
	unsigned int limit = listen_socket_file_limit();

	return (unsigned int)fd >= limit - MIN(limit / 4, FILES_RESERVED_MAX);
}

/* The caller stays in the backlog, so trying again at once would spin. */
static void take_a_break(struct listen_socket *listen_socket)
{
	struct timeval pause = timeval_of(PAUSE_AFTER_ERROR);

	log_error(-errno, "cannot take a caller");
	if (!event_add(listen_socket->resume, &pause))
		event_del(listen_socket->called);
}

/* Not libevent's listener, which keeps accepting for as long as somebody keeps calling. */
static void on_called(evutil_socket_t listener, short what UNUSED, void *owner)
{
	struct listen_socket *listen_socket = owner;

	for (int i = 0; i < CALLS_PER_TURN; i++) {
		struct sockaddr_storage from;
		socklen_t length = sizeof(from);
		int fd = accept4(listener, (struct sockaddr *)&from, &length,
				 SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd < 0) {
			if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
				take_a_break(listen_socket);
			return;
		}
		listen_socket->callback(listen_socket->daemon, fd, (struct sockaddr *)&from);
	}
}

static void on_resume(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct listen_socket *listen_socket = owner;

	if (event_add(listen_socket->called, NULL))
		take_a_break(listen_socket);
}

/* systemd replaces the file when its socket unit starts, and the new one is not ours to remove. */
static bool owns_file(const struct listen_socket *listen_socket)
{
	struct stat status;

	return listen_socket->file.sun_path[0] && !lstat(listen_socket->file.sun_path, &status) &&
	       status.st_dev == listen_socket->file_status.st_dev &&
	       status.st_ino == listen_socket->file_status.st_ino;
}

void listen_socket_close(struct listen_socket *listen_socket)
{
	if (!listen_socket)
		return;
	if (owns_file(listen_socket))
		unlink(listen_socket->file.sun_path);
	daemon_unwatch(listen_socket->called);
	daemon_unwatch(listen_socket->resume);
	close(listen_socket->fd);
	free(listen_socket);
}

static int listen_socket_new(struct daemon *daemon, int fd, listen_socket_callback *callback,
			     struct listen_socket **out)
{
	struct listen_socket *listen_socket = calloc(1, sizeof(*listen_socket));

	if (!listen_socket) {
		close(fd);
		return -ENOMEM;
	}
	listen_socket->daemon = daemon;
	listen_socket->callback = callback;
	listen_socket->fd = fd;
	listen_socket->resume = evtimer_new(daemon->base, on_resume, listen_socket);
	listen_socket->called = daemon_watch(daemon, fd, on_called, listen_socket);
	if (!listen_socket->resume || !listen_socket->called) {
		listen_socket_close(listen_socket);
		return -ENOMEM;
	}
	*out = listen_socket;
	return 0;
}

int listen_socket_bind(int type, const struct sockaddr *address, socklen_t length)
{
	int fd = socket(address->sa_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int on = 1, error;

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	if (address->sa_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on));
	if (!bind(fd, address, length) && !listen(fd, SOMAXCONN))
		return fd;
	error = -errno;
	close(fd);
	return error;
}

int listen_socket_open_tcp(struct daemon *daemon, int family, uint16_t port,
			   listen_socket_callback *callback, struct listen_socket **listen_socket)
{
	struct sockaddr_storage address;
	socklen_t length = address_wildcard(family, port, &address);
	int fd = listen_socket_bind(SOCK_STREAM, (struct sockaddr *)&address, length);

	return fd < 0 ? fd : listen_socket_new(daemon, fd, callback, listen_socket);
}

/*
 * A real connection would make systemd start the service. So this connects a datagram socket, which
 * a listener of another type never sees.
 */
int listen_socket_check_unbound(const struct sockaddr_un *address, socklen_t length)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	int error;

	if (fd < 0)
		return -errno;
	error = connect(fd, (const struct sockaddr *)address, length) ? -errno : 0;
	close(fd);
	if (error == -ENOENT || error == -ECONNREFUSED)
		return 0;
	return !error || error == -EPROTOTYPE ? -EADDRINUSE : error;
}

int listen_socket_check_unix(int type, const char *name)
{
	usec_t deadline = system_now() + RELEASE_TIMEOUT;
	struct sockaddr_un address;
	int error = system_socket_address(&address, name);

	if (!error && service_has_socket(type, address.sun_path))
		return 0;
	if (!error)
		while ((error = listen_socket_check_unbound(&address, sizeof(address))) ==
			       -EADDRINUSE &&
		       system_now() < deadline)
			usleep(RELEASE_POLL);
	if (error == -EADDRINUSE)
		log_line("not starting: %s is in use, so another rdmad is running or systemd is "
			 "listening for it; to run rdmad by hand, first run: "
			 "systemctl stop rdmad.socket rdmad.service",
			 address.sun_path);
	else if (error)
		log_error(error, "cannot listen on %s/%s", system_run_folder(), name);
	return error;
}

static int make_socket_file(int type, const struct sockaddr_un *address)
{
	int fd, error = listen_socket_check_unbound(address, sizeof(*address));
	mode_t mask;

	if (error)
		return error;
	unlink(address->sun_path);
	mask = umask(0111);
	fd = listen_socket_bind(type, (const struct sockaddr *)address, sizeof(*address));
	umask(mask);
	return fd;
}

int listen_socket_open_unix(struct daemon *daemon, int type, const char *name,
			    listen_socket_callback *callback, struct listen_socket **listen_socket)
{
	struct sockaddr_un address;
	int result = system_socket_address(&address, name);
	bool own_file;

	if (!result)
		result = service_socket(type, address.sun_path);
	own_file = result == -ENOENT;
	if (own_file)
		result = make_socket_file(type, &address);
	if (result >= 0)
		result = listen_socket_new(daemon, result, callback, listen_socket);
	if (result)
		return log_error(result, "cannot listen on %s/%s", system_run_folder(), name);
	if (own_file && !lstat(address.sun_path, &(*listen_socket)->file_status))
		(*listen_socket)->file = address;
	return 0;
}
