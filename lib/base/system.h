/*
 * Thin wrappers of the operating system: the clock, random bytes, small files, and the addresses of
 * rdmad's Unix sockets. The simulation links its own clock and random bytes instead.
 */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/util.h"

#define RUN_FOLDER "/run/rdmad"
#define BROKER_SOCKET "broker.sock"
#define CONTROL_SOCKET "control.sock"
#define PRESENCE_PREFIX "rdmaclient/"

usec_t system_now(void);
void system_random(void *buffer, size_t size);
int system_nonblocking(int fd);
/* Reads what fits of a file in /proc or /sys. The text is terminated, and empty on failure. */
int system_read_text(const char *path, char *text, size_t size);

/* RUN_FOLDER, unless RDMAD_RUN_DIR names another. */
const char *system_run_folder(void);
int system_socket_address(struct sockaddr_un *address, const char *name);

/*
 * The abstract socket address that a client keeps bound while it has the library open. By it, a
 * restarted daemon tells an application that is merely stopped from one that has closed the
 * library.
 */
socklen_t system_presence_address(struct sockaddr_un *address, uint64_t token);
