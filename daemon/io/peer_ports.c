/* Takes the reserved ports, and keeps a listener on each rail. See peer_ports.h. */
#include "daemon/io/peer_ports.h"

#include <errno.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/core/common/rails.h"
#include "daemon/log/log.h"

#define RETRY_INTERVAL (500 * MSEC)

static const int families[] = { AF_INET, AF_INET6 };

struct source_port {
	uint16_t number;
	int fd;
};

struct rail_listener {
	struct address address;
	unsigned int interface;
	struct listen_socket *sock; /* NULL if the entry is free */
};

struct peer_ports {
	struct daemon *daemon;
	listen_socket_callback *on_accept;
	struct listen_socket *wildcards[ARRAY_SIZE(families)];
	struct rail_listener listeners[RAILS_MAX];
	struct source_port sources[SOURCE_PORTS];
	unsigned int source_count, next_source;
	struct tcp_source rails[RAILS_MAX];
	size_t rail_count;
	uint32_t rails_serial;
	bool awaits_daemon_port, lacks_sources; /* each is logged once */
	struct timer retry;
};

/* Returns a socket that is bound to the port in both families, and does not listen. */
static int hold_port(uint16_t port)
{
	int family = AF_INET6, fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_storage address;
	int on = 1, off = 0, error;
	socklen_t length;

	if (fd < 0 && errno == EAFNOSUPPORT) {
		family = AF_INET;
		fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	}
	if (fd < 0)
		return -errno;
	setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	length = address_wildcard(family, port, &address);
	if (!bind(fd, (struct sockaddr *)&address, length))
		return fd;
	error = -errno;
	close(fd);
	return error;
}

static bool holds(const struct peer_ports *ports, uint16_t number)
{
	for (unsigned int i = 0; i < ports->source_count; i++)
		if (ports->sources[i].number == number)
			return true;
	return false;
}

static void take_source_ports(struct peer_ports *ports)
{
	uint16_t number;

	for (int i = 0; ports->source_count < SOURCE_PORTS && (number = tcp_source_port(i)); i++) {
		int fd = holds(ports, number) ? -EADDRINUSE : hold_port(number);

		if (fd >= 0)
			ports->sources[ports->source_count++] = (struct source_port){ number, fd };
		else if (fd != -EADDRINUSE)
			break;
	}
	if (ports->source_count < SOURCE_PORTS && !ports->lacks_sources)
		log_error(-EADDRINUSE,
			  "got only %u of %d TCP ports from %d to 1023 to dial peers from, and "
			  "will keep trying",
			  ports->source_count, SOURCE_PORTS, RESERVED_PORT_FIRST);
	ports->lacks_sources = ports->source_count < SOURCE_PORTS;
}

static int listen_on_wildcards(struct peer_ports *ports)
{
	int error = 0;

	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		struct sockaddr_storage address;
		socklen_t length = address_wildcard(families[i], DAEMON_PORT, &address);
		int result =
			ports->wildcards[i]
				? 0
				: listen_socket_open_tcp(ports->daemon, &address, length, 0,
							 ports->on_accept, &ports->wildcards[i]);

		if (result && result != -EAFNOSUPPORT)
			error = result;
	}
	if (error == -EADDRINUSE && !ports->awaits_daemon_port)
		log_error(error,
			  "cannot listen on TCP port %d, and will keep trying; until then no peer "
			  "can call (see what has the port with: ss -tanp sport = %d)",
			  DAEMON_PORT, DAEMON_PORT);
	else if (!error && ports->awaits_daemon_port)
		log_line("listening on TCP port %d now", DAEMON_PORT);
	ports->awaits_daemon_port = error;
	return error;
}

unsigned int peer_ports_interface_of(const struct rail *rail)
{
	/* The kernel ignores the suffix of an address's label, as in eth0:1. */
	return if_nametoindex(rail->interface);
}

/* Returns false if it is worth another try. */
static bool listen_on_rail(struct peer_ports *ports, const struct address *local,
			   unsigned int interface)
{
	struct sockaddr_storage address;
	socklen_t length = address_to_socket(local, DAEMON_PORT, &address);
	struct listen_socket *wildcard = ports->wildcards[!address_is_ipv4(local)];
	struct rail_listener *vacant = NULL;
	int error;

	for (struct rail_listener *each = ports->listeners; each < ports->listeners + RAILS_MAX;
	     each++) {
		if (!each->sock)
			vacant = each;
		else if (address_equal(&each->address, local))
			return true;
	}
	/* Without the wildcard listener, the port is another program's. */
	if (!vacant || !wildcard)
		return false;
	*vacant = (struct rail_listener){ *local, interface, NULL };
	/* Only for a moment, because root's NFS mounts would share the port too, and keep it. */
	listen_socket_share_port(wildcard, true);
	error = listen_socket_open_tcp(ports->daemon, &address, length, interface, ports->on_accept,
				       &vacant->sock);
	listen_socket_share_port(wildcard, false);
	if (error == -EPERM && !ports->daemon->core->lacks_rail_listeners)
		log_line("cannot bind TCP sockets to a rail's interface, so they follow the main "
			 "routes; before Linux 5.7, VRFs and routes by interface need CAP_NET_RAW");
	ports->daemon->core->lacks_rail_listeners |= error == -EPERM;
	return !error || error == -EPERM;
}

static bool listen_on_rails(struct peer_ports *ports)
{
	const struct rails *rails = &ports->daemon->core->inventory.rails;
	bool complete = true;

	for (struct rail_listener *each = ports->listeners; each < ports->listeners + RAILS_MAX;
	     each++) {
		const struct rail *rail = each->sock ? rails_find(rails, &each->address) : NULL;

		if (rail && peer_ports_interface_of(rail) == each->interface)
			continue;
		listen_socket_close(each->sock);
		each->sock = NULL;
	}
	ports->rails_serial = rails->serial;
	ports->rail_count = 0;
	for (const struct rail *rail = rails->rail; rail < rails->rail + rails->count; rail++) {
		unsigned int interface = peer_ports_interface_of(rail);

		if (interface)
			ports->rails[ports->rail_count++] =
				(struct tcp_source){ interface, rail->address };
		/* An IPv6 address cannot be bound while its link is down. */
		if (!interface || !listen_on_rail(ports, &rail->address, interface))
			complete &= !rail->up;
	}
	return complete;
}

static void take_what_is_missing(void *owner)
{
	struct peer_ports *ports = owner;

	listen_on_wildcards(ports);
	take_source_ports(ports);
	if (!listen_on_rails(ports) || ports->awaits_daemon_port || ports->lacks_sources)
		timer_start(&ports->retry, RETRY_INTERVAL);
}

void peer_ports_follow_rails(struct daemon *daemon)
{
	if (daemon->peer_ports->rails_serial != daemon->core->inventory.rails.serial)
		take_what_is_missing(daemon->peer_ports);
}

const struct tcp_source *peer_ports_rails(const struct daemon *daemon, size_t *count)
{
	*count = daemon->peer_ports->rail_count;
	return daemon->peer_ports->rails;
}

/* They take turns because the peer may not know yet that the last connection has ended. */
uint16_t peer_ports_next_source(struct daemon *daemon)
{
	struct peer_ports *ports = daemon->peer_ports;

	return ports->source_count
		       ? ports->sources[ports->next_source++ % ports->source_count].number
		       : 0;
}

int peer_ports_start(struct daemon *daemon, listen_socket_callback *on_accept)
{
	struct peer_ports *ports = calloc(1, sizeof(*ports));
	int error;

	if (!ports)
		return log_error(-ENOMEM, "cannot listen for peers");
	daemon->peer_ports = ports;
	ports->daemon = daemon;
	ports->on_accept = on_accept;
	ports->next_source = core_token(daemon->core);
	timer_init(&ports->retry, &daemon->core->timers, take_what_is_missing, ports);
	error = listen_on_wildcards(ports);
	if (error && error != -EADDRINUSE)
		return log_error(error, "cannot listen on TCP port %d%s", DAEMON_PORT,
				 error == -EACCES ? " (run as root, or with CAP_NET_BIND_SERVICE)"
						  : "");
	take_what_is_missing(ports);
	return 0;
}

void peer_ports_stop(struct daemon *daemon)
{
	struct peer_ports *ports = daemon->peer_ports;

	if (!ports)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		listen_socket_close(ports->wildcards[i]);
	for (size_t i = 0; i < RAILS_MAX; i++)
		listen_socket_close(ports->listeners[i].sock);
	for (unsigned int i = 0; i < ports->source_count; i++)
		close(ports->sources[i].fd);
	free(ports);
}
