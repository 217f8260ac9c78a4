/* The two ways that an application waits: on a condition, or on an fd in its own loop. */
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
/* For poll(): what is left, rounded up, or -1. */
int wait_left_ms(const struct wait *wait);
/* -EAGAIN or -ETIMEDOUT, with a sentence that says what did not come. */
int wait_expired(const struct wait *wait, const char *what);
/* Returns false, without waiting, once the time is up. */
bool wait_on(const struct wait *wait, pthread_cond_t *condition, pthread_mutex_t *lock);
void condition_init(pthread_cond_t *condition);
/* Starts a thread of the library, with every signal blocked. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* An eventfd that is readable while a flag is set. It costs nothing until the fd is asked for. */
struct notifier {
	int fd;
	bool open, set;
};

void notifier_set(struct notifier *notifier, bool set);
int notifier_fd(struct notifier *notifier);
void notifier_close(struct notifier *notifier);

/* Adds the fd to the set. A negative one is an error, which is passed on. */
int epoll_listen(int epoll, int fd);
