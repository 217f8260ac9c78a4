/* Reads facts about processes from /proc, pidfds and socket options. See process.h. */
#include "daemon/io/process.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <systemd/sd-id128.h>
#include <unistd.h>

#include "daemon/core/common/io.h"
#include "daemon/io/listen_socket.h"
#include "lib/base/compat.h"
#include "lib/base/system.h"

#define GROUPS_MAX 1024
#define START_TIME_FIELD 22

static int read_proc_file(uint32_t pid, const char *file, char *text, size_t size)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%u/%s", pid, file);
	return system_read_text(path, text, size);
}

int process_boot_id(struct id *boot)
{
	struct stat namespace;
	sd_id128_t id;
	int error = sd_id128_get_boot(&id);

	if (error < 0)
		return error;
	memcpy(boot->bytes, id.bytes, sizeof(boot->bytes));
	if (!stat("/proc/self/ns/net", &namespace))
		for (int i = 0; i < 8; i++)
			boot->bytes[15 - i] ^= (uint64_t) namespace.st_ino >> 8 * i;
	return 0;
}

/* Returns 0 if it cannot be read. The start time tells a process from a later one with its pid. */
static uint64_t start_time(uint32_t pid)
{
	char text[1024];
	/* The name, the second field, may itself hold spaces and brackets. */
	const char *field =
		read_proc_file(pid, "stat", text, sizeof(text)) ? NULL : strrchr(text, ')');

	for (int i = 2; field && i < START_TIME_FIELD; i++)
		field = strchr(field + 1, ' ');
	return field ? strtoull(field, NULL, 10) : 0;
}

static int credentials_of(int socket, struct ucred *credentials)
{
	socklen_t size = sizeof(*credentials);

	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, credentials, &size) ? -errno : 0;
}

int process_identify(int socket, struct identity *identity)
{
	struct ucred credentials;
	int error = credentials_of(socket, &credentials);

	if (!error)
		*identity = (struct identity){ .uid = credentials.uid,
					       .pid = credentials.pid,
					       .start_time = start_time(credentials.pid) };
	return error;
}

static int namespace_of(int fd, uint64_t *cookie)
{
	socklen_t size = sizeof(*cookie);

	return getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, cookie, &size) ? -errno : 0;
}

/*
 * An accepted Unix socket belongs to the client's network namespace. The daemon's own is read from
 * a new socket, because systemd may have created the listening one.
 */
int process_check_namespace(int client)
{
	static uint64_t ours;
	uint64_t theirs;
	int error = namespace_of(client, &theirs);

	if (!error && !ours) {
		int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

		if (fd < 0)
			return -errno;
		error = namespace_of(fd, &ours);
		close(fd);
	}
	return error || theirs == ours ? error : -EXDEV;
}

bool process_is_admin(int socket, gid_t admin)
{
	gid_t groups[GROUPS_MAX];
	socklen_t size = sizeof(groups);
	struct ucred credentials;

	if (credentials_of(socket, &credentials))
		return false;
	if (credentials.uid == 0 || credentials.uid == geteuid() || credentials.gid == admin)
		return true;
	if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size))
		return false;
	for (size_t i = 0; i < size / sizeof(*groups); i++)
		if (groups[i] == admin)
			return true;
	return false;
}

/*
 * Signal 0 is not delivered, and unlike /proc it is not subject to hidepid. The kernel gives EPERM
 * only for a thread that it has found. A seccomp filter would give it for this process too.
 */
bool process_has_thread(uint32_t pid, uint32_t thread)
{
	if (!pid || !thread)
		return false;
	return pid == thread || !syscall(SYS_tgkill, pid, thread, 0) ||
	       (errno == EPERM && !syscall(SYS_tgkill, getpid(), getpid(), 0));
}

int process_open(const struct identity *identity)
{
	int fd = syscall(SYS_pidfd_open, identity->pid, 0);

	return fd < 0 ? -errno : fd;
}

struct process_name process_name(uint32_t pid)
{
	struct process_name name;
	size_t length;

	read_proc_file(pid, "comm", name.text, sizeof(name.text));
	length = strlen(name.text);
	if (length && name.text[length - 1] == '\n')
		name.text[length - 1] = '\0';
	text_make_printable(name.text);
	return name;
}

static bool is_known_dead(const struct identity *identity)
{
	struct pollfd fd = { process_open(identity), POLLIN, 0 };
	uint64_t started = start_time(identity->pid);
	bool dead = fd.fd == -ESRCH || (fd.fd >= 0 && poll(&fd, 1, 0) == 1);

	if (fd.fd >= 0)
		close(fd.fd);
	return dead || (started && identity->start_time && started != identity->start_time);
}

int process_each_library(int (*visit)(struct core *core, uint64_t token), struct core *core)
{
	static const char name[] = " @" PRESENCE_PREFIX;
	FILE *sockets = fopen("/proc/self/net/unix", "re");
	char line[256];
	int error = 0;

	if (!sockets)
		return -errno;
	while (!error && fgets(line, sizeof(line), sockets)) {
		const char *found = strstr(line, name);

		if (found)
			error = visit(core, strtoull(found + strlen(name), NULL, 16));
	}
	fclose(sockets);
	return error;
}

/* If the checks cannot be made, as when the daemon is out of fds, the client counts as alive. */
bool io_client_alive(struct core *core UNUSED, const struct identity *identity)
{
	struct sockaddr_un address;
	socklen_t length = system_presence_address(&address, identity->token);
	bool closed = !listen_socket_check_unbound(&address, length);

	return !closed && !is_known_dead(identity);
}
