/* Creates listening sockets and accepts their connections. See listen_socket.h. */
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
#include "lib/protocol/tcp_dial.h"

#define PAUSE_AFTER_ERROR (250 * MSEC)
#define ACCEPTS_PER_TURN 8
#define FILES_RESERVED_MAX 1024
/* A daemon that was just killed keeps its sockets until the kernel has torn the process down. */
#define RELEASE_TIMEOUT (2 * SECOND)
#define RELEASE_POLL (20 * MSEC)

struct listen_socket {
	struct daemon *daemon;
	listen_socket_callback *callback;
	int fd;
	struct event *readable, *resume;
	struct sockaddr_un file; /* set if this process created the file */
	struct stat file_status;
};

unsigned int listen_socket_file_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) ? INT_MAX : MIN(limit.rlim_cur, INT_MAX);
}

/* The kernel assigns the lowest free fd, so all those below this one are in use. */
bool listen_socket_is_reserved(int fd)
{
	unsigned int limit = listen_socket_file_limit();

	return (unsigned int)fd >= limit - MIN(limit / 4, FILES_RESERVED_MAX);
}

/* The connection stays in the backlog, so trying again at once would spin. */
static void pause_accepting(struct listen_socket *sock)
{
	struct timeval pause = timeval_of(PAUSE_AFTER_ERROR);

	log_error(-errno, "cannot accept a connection");
	if (!event_add(sock->resume, &pause))
		event_del(sock->readable);
}

/* libevent's evconnlistener is not used, because it accepts for as long as connections arrive. */
static void on_readable(evutil_socket_t listener, short what UNUSED, void *owner)
{
	struct listen_socket *sock = owner;

	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		struct sockaddr_storage from;
		socklen_t length = sizeof(from);
		int fd = accept4(listener, (struct sockaddr *)&from, &length,
				 SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd < 0) {
			if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
				pause_accepting(sock);
			return;
		}
		sock->callback(sock->daemon, fd, (struct sockaddr *)&from);
	}
}

static void on_resume(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct listen_socket *sock = owner;

	if (event_add(sock->readable, NULL))
		pause_accepting(sock);
}

/* systemd replaces the file when its socket unit starts, and the new one is not ours to remove. */
static bool owns_file(const struct listen_socket *sock)
{
	struct stat status;

	return sock->file.sun_path[0] && !lstat(sock->file.sun_path, &status) &&
	       status.st_dev == sock->file_status.st_dev &&
	       status.st_ino == sock->file_status.st_ino;
}

void listen_socket_close(struct listen_socket *sock)
{
	if (!sock)
		return;
	if (owns_file(sock))
		unlink(sock->file.sun_path);
	daemon_unwatch(sock->readable);
	daemon_unwatch(sock->resume);
	close(sock->fd);
	free(sock);
}

static int listen_socket_new(struct daemon *daemon, int fd, listen_socket_callback *callback,
			     struct listen_socket **out)
{
	struct listen_socket *sock = calloc(1, sizeof(*sock));

	if (!sock) {
		close(fd);
		return -ENOMEM;
	}
	sock->daemon = daemon;
	sock->callback = callback;
	sock->fd = fd;
	sock->resume = evtimer_new(daemon->base, on_resume, sock);
	sock->readable = daemon_watch(daemon, fd, on_readable, sock);
	if (!sock->resume || !sock->readable) {
		listen_socket_close(sock);
		return -ENOMEM;
	}
	*out = sock;
	return 0;
}

static void share_port(int fd, int on)
{
	setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof(on));
}

void listen_socket_share_port(struct listen_socket *sock, bool shared)
{
	share_port(sock->fd, shared);
}

static int bind_on(int type, const struct sockaddr *address, socklen_t length,
		   unsigned int interface)
{
	int fd = socket(address->sa_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int on = 1, error = 0;

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	if (address->sa_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on));
	if (interface) {
		share_port(fd, true);
		error = tcp_bind_interface(fd, interface);
	}
	/* net.core.somaxconn decides the backlog. SOMAXCONN is only 128 before glibc 2.31. */
	if (!error && (bind(fd, address, length) || listen(fd, INT_MAX)))
		error = -errno;
	if (error)
		close(fd);
	return error ? error : fd;
}

int listen_socket_bind(int type, const struct sockaddr *address, socklen_t length)
{
	return bind_on(type, address, length, 0);
}

int listen_socket_open_tcp(struct daemon *daemon, const struct sockaddr_storage *address,
			   socklen_t length, unsigned int interface,
			   listen_socket_callback *callback, struct listen_socket **sock)
{
	int fd = bind_on(SOCK_STREAM, (const struct sockaddr *)address, length, interface);

	return fd < 0 ? fd : listen_socket_new(daemon, fd, callback, sock);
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
			    listen_socket_callback *callback, struct listen_socket **sock)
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
		result = listen_socket_new(daemon, result, callback, sock);
	if (result)
		return log_error(result, "cannot listen on %s/%s", system_run_folder(), name);
	if (own_file && !lstat(address.sun_path, &(*sock)->file_status))
		(*sock)->file = address;
	return 0;
}
