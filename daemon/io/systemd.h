/* What systemd gives a service and expects of it. Without systemd, all of it does nothing. */
#pragma once

#include "daemon/daemon.h"

bool service_has_socket(int type, const char *path);
/* A copy of the listening socket that systemd passed for that path, or -ENOENT. */
int service_socket(int type, const char *path);
void service_ready(struct daemon *daemon);
/* Not before an exec: systemd would go on to end the process. */
void service_stopping(void);
/* Lets the passed sockets through an exec that keeps the pid. */
void service_hand_on(void);
