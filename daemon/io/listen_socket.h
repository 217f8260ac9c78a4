/* A listening socket that survives running out of fds. */
#pragma once

#include "daemon/daemon.h"

/* It takes over the fd, which is non-blocking. */
typedef void door_callback(struct daemon *daemon, int fd, const struct sockaddr *from);

int door_open_tcp(struct daemon *daemon, int family, uint16_t port, door_callback *callback,
		  struct door **door);
/* Fails, and logs why, if another process holds that socket of the run folder. Changes nothing. */
int door_check_unix(int type, const char *name);
/* In the run folder, open to every user. It is systemd's socket, if that was passed. */
int door_open_unix(struct daemon *daemon, int type, const char *name, door_callback *callback,
		   struct door **door);
void door_close(struct door *door);

unsigned int door_file_limit(void);
/* Whether a new fd is one of the last, which are kept for links, devices and the administrator. */
bool door_is_reserved(int fd);

/* Only the socket, non-blocking, or a negative errno. */
int door_listen_at(int type, const struct sockaddr *address, socklen_t length);
