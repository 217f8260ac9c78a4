/*
 * The daemon's side of systemd's service protocol: socket activation, readiness, the status line
 * and the watchdog. Without systemd, these functions have no effect.
 */
#pragma once

#include "daemon/daemon.h"

bool service_has_socket(int type, const char *path);
/* Returns a duplicate of the listening socket that systemd passed for that path, or -ENOENT. */
int service_socket(int type, const char *path);
void service_ready(struct daemon *daemon);
/* Do not call it before a restart by exec: systemd would then end the process. */
void service_stopping(void);
/* Clears close-on-exec on systemd's sockets, so that they survive a restart by exec. */
void service_keep_sockets(void);
