/*
 * The daemon's listening sockets, Unix and TCP.
 *
 * Each accepts only a few connections in a turn, so that a flood cannot starve other work. If
 * accepting fails, as when the daemon is out of fds, it pauses and then tries again. A Unix socket
 * comes from systemd's socket activation if systemd passed one, and is otherwise created here.
 */
#pragma once

#include <sys/un.h>

#include "daemon/daemon.h"

/* Called for each accepted connection. The callback owns the fd, which is non-blocking. */
typedef void listen_socket_callback(struct daemon *daemon, int fd, const struct sockaddr *from);

/* While it is set, a listener of this user that is bound to an interface can take the same port. */
void listen_socket_share_port(struct listen_socket *sock, bool shared);
/* With an interface's index, it accepts only what arrives there. */
int listen_socket_open_tcp(struct daemon *daemon, const struct sockaddr_storage *address,
			   socklen_t length, unsigned int interface,
			   listen_socket_callback *callback, struct listen_socket **sock);
/* Fails, and logs why, if another process has bound that socket in the run folder. */
int listen_socket_check_unix(int type, const char *name);
/* Listens on `name` in the run folder. Every user may connect. */
int listen_socket_open_unix(struct daemon *daemon, int type, const char *name,
			    listen_socket_callback *callback, struct listen_socket **sock);
void listen_socket_close(struct listen_socket *sock);
/* Returns 0 if no process has a socket bound to the address, and -EADDRINUSE if one has. */
int listen_socket_check_unbound(const struct sockaddr_un *address, socklen_t length);

/* The process's limit on open files. */
unsigned int listen_socket_file_limit(void);
/*
 * Whether a new fd is among the last few, which are reserved for peer sockets, devices and
 * administrators.
 */
bool listen_socket_is_reserved(int fd);

/* Returns a non-blocking listening fd that the caller watches itself, or a negative errno. */
int listen_socket_bind(int type, const struct sockaddr *address, socklen_t length);
