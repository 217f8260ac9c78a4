/* The clock, randomness and socket names. The simulation links its own clock and randomness. */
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
 * The abstract socket name that a library holds for as long as it is open. A restarted daemon
 * tells a stopped application from one that has closed the library by whether it is still bound.
 */
socklen_t system_presence_address(struct sockaddr_un *address, uint64_t token);
