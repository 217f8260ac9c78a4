/*
 * Helpers for waiting. An application either blocks in a call, on a condition variable with a
 * deadline, or polls an fd in its own event loop.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "lib/base/util.h"

struct wait {
	int timeout_ms;
	usec_t until;
};

#define WAIT_FOREVER (&(const struct wait){ -1, NEVER })

struct wait wait_begin(int timeout_ms);
/* The timeout for poll(): the time left, rounded up, or -1 for no limit. */
int wait_left_ms(const struct wait *wait);
/* Returns -EAGAIN or -ETIMEDOUT, and sets the last error to "no <what> ...". */
int wait_expired(const struct wait *wait, const char *what);
/* Returns false, without waiting, once the time is up. */
bool wait_on(const struct wait *wait, pthread_cond_t *condition, pthread_mutex_t *lock);
void condition_init(pthread_cond_t *condition);

/* An eventfd that is readable while a flag is set. The fd is created only when it is asked for. */
struct notifier {
	int fd;
	bool open, set;
};

void notifier_set(struct notifier *notifier, bool set);
int notifier_fd(struct notifier *notifier);
void notifier_close(struct notifier *notifier);

/* Adds the fd to the epoll set. A negative `fd` is an errno, and is returned as it is. */
int epoll_listen(int epoll, int fd);
