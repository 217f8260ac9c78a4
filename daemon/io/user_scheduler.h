/*
 * One user's share of the daemon's time, over both Unix sockets. However many sockets a user has,
 * their work is done in short slices, with a turn of the main loop in between. After one long
 * piece of work, such as a large status, that user waits for as long as it took.
 */
#pragma once

#include "daemon/core/fairness/user.h"
#include "daemon/daemon.h"

/* The work of one socket. */
struct task {
	struct user_scheduler *scheduler;
	struct user *user;
	struct list node;
	void (*run)(struct task *task); /* it may close the task */
};

int task_open(struct task *task, struct daemon *daemon, uint32_t uid, void (*run)(struct task *));
/* Also takes one that is all zeroes. */
void task_close(struct task *task);
/* Runs it now and returns true, or later and returns false. */
bool task_request(struct task *task);
/* The tasks that its user has open, itself included. */
unsigned int task_siblings(const struct task *task);

/* After every task has been closed. */
void user_schedulers_stop(struct daemon *daemon);
