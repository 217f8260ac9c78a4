#include "daemon/door.h"

#include <errno.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/service.h"
#include "lib/util/system.h"

#define PAUSE_AFTER_ERROR (250 * MSEC)

struct door {
	struct daemon *daemon;
	door_callback *callback;
	struct evconnlistener *listener;
	struct event *resume;
	struct sockaddr_un file;
};

static void on_accept(struct evconnlistener *listener UNUSED, evutil_socket_t fd,
		      struct sockaddr *from, int length UNUSED, void *owner)
{
	struct door *door = owner;

	door->callback(door->daemon, fd, from);
}

/* The caller stays in the backlog, so trying again at once would spin. */
static void on_error(struct evconnlistener *listener, void *owner)
{
	struct timeval pause = timeval_of(PAUSE_AFTER_ERROR);
	struct door *door = owner;

	log_error(-errno, "cannot take a caller");
	evconnlistener_disable(listener);
	event_add(door->resume, &pause);
}

static void on_resume(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	evconnlistener_enable(((struct door *)owner)->listener);
}

void door_close(struct door *door)
{
	if (!door)
		return;
	if (door->file.sun_path[0])
		unlink(door->file.sun_path);
	if (door->listener)
		evconnlistener_free(door->listener);
	daemon_unwatch(door->resume);
	free(door);
}

static int door_new(struct daemon *daemon, int fd, door_callback *callback, struct door **out)
{
	struct door *door = calloc(1, sizeof(*door));

	if (door) {
		door->daemon = daemon;
		door->callback = callback;
		door->resume = evtimer_new(daemon->base, on_resume, door);
	}
	if (door && door->resume)
		door->listener =
			evconnlistener_new(daemon->base, on_accept, door,
					   LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
	if (!door || !door->listener) {
		door_close(door);
		close(fd);
		return -ENOMEM;
	}
	evconnlistener_set_error_cb(door->listener, on_error);
	*out = door;
	return 0;
}

int door_listen_at(int type, const struct sockaddr *address, socklen_t length)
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

int door_open_tcp(struct daemon *daemon, int family, uint16_t port, door_callback *callback,
		  struct door **door)
{
	struct sockaddr_storage address;
	socklen_t length = address_wildcard(family, port, &address);
	int fd = door_listen_at(SOCK_STREAM, (struct sockaddr *)&address, length);

	return fd < 0 ? fd : door_new(daemon, fd, callback, door);
}

static int make_socket_file(int type, const struct sockaddr_un *address)
{
	mode_t mask = umask(0111);
	int fd;

	/* The lock on the ledger shows that no other daemon is using it. */
	unlink(address->sun_path);
	fd = door_listen_at(type, (const struct sockaddr *)address, sizeof(*address));
	umask(mask);
	return fd;
}

int door_open_unix(struct daemon *daemon, int type, const char *name, door_callback *callback,
		   struct door **door)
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
		result = door_new(daemon, result, callback, door);
	if (result)
		return log_error(result, "cannot listen on %s/%s", system_run_folder(), name);
	if (own_file)
		(*door)->file = address;
	return 0;
}
