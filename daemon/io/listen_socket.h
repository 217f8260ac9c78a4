/* A listening socket that survives running out of fds. */
#pragma once

#include <sys/un.h>

#include "daemon/daemon.h"

/* It takes over the fd, which is non-blocking. */
typedef void listen_socket_callback(struct daemon *daemon, int fd, const struct sockaddr *from);

int listen_socket_open_tcp(struct daemon *daemon, int family, uint16_t port,
			   listen_socket_callback *callback, struct listen_socket **listen_socket);
/* Fails, and logs why, if another process holds that socket of the run folder. Changes nothing. */
int listen_socket_check_unix(int type, const char *name);
/* In the run folder, open to every user. It is systemd's socket, if that was passed. */
int listen_socket_open_unix(struct daemon *daemon, int type, const char *name,
			    listen_socket_callback *callback, struct listen_socket **listen_socket);
void listen_socket_close(struct listen_socket *listen_socket);
/* Returns 0 if no process has a socket bound to the address, and -EADDRINUSE if one has. */
int listen_socket_check_unbound(const struct sockaddr_un *address, socklen_t length);

unsigned int listen_socket_file_limit(void);
/* Whether a new fd is one of the last, which are kept for links, devices and the administrator. */
bool listen_socket_is_reserved(int fd);

/* Only the socket, non-blocking, or a negative errno. */
int listen_socket_bind(int type, const struct sockaddr *address, socklen_t length);
