/*
 * Asks the kernel about this boot and about client processes: who is at the other end of a Unix
 * socket, and whether that process still exists. Nothing here relies on what a client says.
 */
#pragma once

#include <sys/types.h>

#include "lib/protocol/record.h"

struct core;

struct process_name {
	char text[17];
};

/* The kernel's boot id, mixed with the network namespace, as each can run its own daemon. */
int process_boot_id(struct id *boot);
/* Reads SO_PEERCRED and the start time. The pid is 0 if the client is in another pid namespace. */
int process_identify(int socket, struct identity *identity);
/*
 * Returns -EXDEV if the client is in another network namespace, and -ENOPROTOOPT before Linux 5.14.
 */
int process_check_namespace(int socket);
/* True for root, for the admin group, and for the daemon's own user, as whom systemd reloads it. */
bool process_is_admin(int socket, gid_t admin);
/* Whether that thread id names a live thread of that process. */
bool process_has_thread(uint32_t pid, uint32_t thread);
/* Returns a pidfd, which is readable once the process has exited, or a negative errno. */
int process_open(const struct identity *identity);
/*
 * Calls `visit` with the token of each instance of librdmaclient that is open in this network
 * namespace. It stops at the first error.
 */
int process_each_library(int (*visit)(struct core *core, uint64_t token), struct core *core);
/* The process's command name in printable ASCII, or empty if it cannot be read. */
struct process_name process_name(uint32_t pid);
