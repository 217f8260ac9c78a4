/*
 * Shares the daemon's CPU time among local users, across the broker and control sockets.
 *
 * Each socket has a task, and each user has one queue of tasks, so opening more sockets gains a
 * user nothing. Once a user's tasks have used a short slice of CPU time, the rest wait for a later
 * turn of the main loop. After one long task, such as a large reconnect, the user waits about as
 * long as it took.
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
/* Also accepts a zeroed task that was never opened. */
void task_close(struct task *task);
/* Runs the task now and returns true, or queues it and returns false. */
bool task_request(struct task *task);
/* The number of open tasks of this task's user, this one included. */
unsigned int task_count_for_user(const struct task *task);

/* Call it after every task has been closed. */
void user_schedulers_stop(struct daemon *daemon);
