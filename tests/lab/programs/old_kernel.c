/* For LD_PRELOAD: makes SO_NETNS_COOKIE fail, as on Linux before 5.14, and prints when it does. */
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int getsockopt(int fd, int level, int optname, void *optval, socklen_t *optlen)
{
	if (level != SOL_SOCKET || optname != SO_NETNS_COOKIE)
		return syscall(SYS_getsockopt, fd, level, optname, optval, optlen);
	fputs("old-kernel: no SO_NETNS_COOKIE\n", stderr);
	errno = ENOPROTOOPT;
	return -1;
}
