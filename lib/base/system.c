/* The real system calls behind system.h. */
#include "lib/base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

usec_t system_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

void system_random(void *buffer, size_t size)
{
	/*
	 * A read of up to 256 bytes is never short. Only the wait for entropy at boot is
	 * interruptible.
	 */
	while (getrandom(buffer, size, 0) < 0 && errno == EINTR)
		continue;
}

int system_nonblocking(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
}

int system_read_text(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
	int error = length < 0 ? -errno : 0;

	text[MAX(length, 0)] = '\0';
	if (fd >= 0)
		close(fd);
	return error;
}

const char *system_run_folder(void)
{
	const char *folder = secure_getenv("RDMAD_RUN_DIR");

	return folder && *folder ? folder : RUN_FOLDER;
}

int system_socket_address(struct sockaddr_un *address, const char *name)
{
	int length;

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	length = snprintf(address->sun_path, sizeof(address->sun_path), "%s/%s",
			  system_run_folder(), name);
	return length < (int)sizeof(address->sun_path) ? 0 : -ENAMETOOLONG;
}

socklen_t system_presence_address(struct sockaddr_un *address, uint64_t token)
{
	int length;

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	length = snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
			  PRESENCE_PREFIX "%016" PRIx64, token);
	return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}
