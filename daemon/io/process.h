/* What the kernel says about this boot and about the processes that call. */
#pragma once

#include <sys/types.h>

#include "lib/protocol/record.h"

struct core;

struct process_name {
	char text[17];
};

/* Differs between boots, and between network namespaces: each can run a daemon of its own. */
int process_boot_id(struct id *boot);
/* From SO_PEERCRED alone. The pid is 0 for a caller in another pid namespace. */
int process_identify(int socket, struct identity *identity);
/* -EXDEV if the caller is in another network namespace. Before Linux 5.14, -ENOPROTOOPT. */
int process_check_namespace(int caller);
/* Root, a member of the admin group, or the daemon's own user, as whom systemd reloads it. */
bool process_is_admin(int socket, gid_t admin);
/* Readable once the process has exited. A negative errno if there can be none. */
int process_open(const struct identity *identity);
/* Calls `visit` for each library that is open in this network namespace, until it fails. */
int process_each_library(int (*visit)(struct core *core, uint64_t token), struct core *core);
/* Printable ASCII; empty if it cannot be read. */
struct process_name process_name(uint32_t pid);
