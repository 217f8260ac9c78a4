/* Deadlines, condition variables, threads and notification fds. */
#include "lib/client/wait.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/client/error.h"

struct wait wait_begin(int timeout_ms)
{
	return (struct wait){ timeout_ms,
			      timeout_ms < 0 ? NEVER : system_now() + timeout_ms * MSEC };
}

int wait_left_ms(const struct wait *wait)
{
	if (wait->until == NEVER)
		return -1;
	return MAX(wait->until - system_now() + MSEC - 1, 0) / MSEC;
}

int wait_expired(const struct wait *wait, const char *what)
{
	if (!wait->timeout_ms)
		return error_set(-EAGAIN, "no %s, and the timeout is 0", what);
	return error_set(-ETIMEDOUT, "no %s within %d ms", what, wait->timeout_ms);
}

bool wait_on(const struct wait *wait, pthread_cond_t *condition, pthread_mutex_t *lock)
{
	struct timespec until = { wait->until / SECOND, wait->until % SECOND * 1000 };
	int cancel_state;

	if (system_now() >= wait->until)
		return false;
	/* A thread that was cancelled here would exit with the client's lock held. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (wait->until == NEVER)
		pthread_cond_wait(condition, lock);
	else
		pthread_cond_timedwait(condition, lock, &until);
	pthread_setcancelstate(cancel_state, NULL);
	return true;
}

void condition_init(pthread_cond_t *condition)
{
	pthread_condattr_t attributes;

	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(condition, &attributes);
	pthread_condattr_destroy(&attributes);
}

void notifier_set(struct notifier *notifier, bool set)
{
	eventfd_t count;

	if (notifier->open && set && !notifier->set)
		eventfd_write(notifier->fd, 1);
	else if (notifier->open && !set && notifier->set)
		eventfd_read(notifier->fd, &count);
	notifier->set = set;
}

int notifier_fd(struct notifier *notifier)
{
	if (!notifier->open) {
		notifier->fd = eventfd(notifier->set, EFD_CLOEXEC | EFD_NONBLOCK);
		if (notifier->fd < 0)
			return error_cannot(-errno, "create an eventfd");
		notifier->open = true;
	}
	return notifier->fd;
}

void notifier_close(struct notifier *notifier)
{
	if (notifier->open)
		close(notifier->fd);
	notifier->open = false;
}

int epoll_listen(int epoll, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	if (fd < 0)
		return fd;
	return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}
