/* Each user's queue of tasks and its time slice. See user_scheduler.h. */
#include "daemon/io/user_scheduler.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

#define SLICE (2 * MSEC)

struct user_scheduler {
	struct daemon *daemon;
	struct table_entry entry;
	uint32_t uid;
	unsigned int tasks;
	usec_t spent; /* CPU time used since the last pause */
	bool running, paused;
	struct list waiting;
	struct event *resume;
};

/* Wall-clock time would charge a user for the time that the daemon was preempted or stopped. */
static usec_t processor_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

static void user_scheduler_free(struct user_scheduler *scheduler)
{
	table_remove(&scheduler->daemon->user_schedulers, &scheduler->entry);
	daemon_unwatch(scheduler->resume);
	free(scheduler);
}

/*
 * A paused scheduler is kept even with no sockets, or the user could end a pause by reconnecting.
 */
static void free_if_idle(struct user_scheduler *scheduler)
{
	if (!scheduler->tasks && !scheduler->running && !scheduler->paused)
		user_scheduler_free(scheduler);
}

static void serve(struct user_scheduler *scheduler)
{
	usec_t before = processor_time() - scheduler->spent;
	struct task *task;

	scheduler->running = true;
	while (!scheduler->paused && (task = list_pop(&scheduler->waiting, struct task, node))) {
		task->run(task);
		scheduler->spent = processor_time() - before;
		if (scheduler->spent >= SLICE) {
			struct timeval pause = timeval_of(MAX(scheduler->spent - 2 * SLICE, 0));

			scheduler->paused = !event_add(scheduler->resume, &pause);
		}
	}
	scheduler->running = false;
	free_if_idle(scheduler);
}

static void on_resume(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct user_scheduler *scheduler = owner;

	scheduler->paused = false;
	scheduler->spent = 0;
	serve(scheduler);
}

bool task_request(struct task *task)
{
	struct user_scheduler *scheduler = task->scheduler;

	if (list_empty(&task->node))
		list_append(&scheduler->waiting, &task->node);
	if (scheduler->paused || scheduler->running)
		return false;
	serve(scheduler);
	return true;
}

static struct user_scheduler *user_scheduler_get(struct daemon *daemon, uint32_t uid)
{
	struct user_scheduler *scheduler = table_find(&daemon->user_schedulers, &uid, sizeof(uid));

	if (scheduler)
		return scheduler;
	scheduler = calloc(1, sizeof(*scheduler));
	if (!scheduler)
		return NULL;
	scheduler->daemon = daemon;
	scheduler->uid = uid;
	list_init(&scheduler->waiting);
	scheduler->resume = evtimer_new(daemon->base, on_resume, scheduler);
	if (!scheduler->resume || table_add(&daemon->user_schedulers, &scheduler->entry, scheduler,
					    &scheduler->uid, sizeof(scheduler->uid))) {
		user_scheduler_free(scheduler);
		return NULL;
	}
	return scheduler;
}

int task_open(struct task *task, struct daemon *daemon, uint32_t uid, void (*run)(struct task *))
{
	struct user *user = user_get(daemon->core, uid);
	struct user_scheduler *scheduler = user ? user_scheduler_get(daemon, uid) : NULL;

	if (!scheduler) {
		if (user)
			user_put(user);
		return -ENOMEM;
	}
	*task = (struct task){ .scheduler = scheduler, .user = user, .run = run };
	list_init(&task->node);
	scheduler->tasks++;
	return 0;
}

void task_close(struct task *task)
{
	if (!task->scheduler)
		return;
	list_remove(&task->node);
	user_put(task->user);
	task->scheduler->tasks--;
	free_if_idle(task->scheduler);
}

unsigned int task_count_for_user(const struct task *task)
{
	return task->scheduler->tasks;
}

void user_schedulers_stop(struct daemon *daemon)
{
	struct table_entry *entry, *next;

	HASH_ITER(hh, daemon->user_schedulers.head, entry, next) {
		user_scheduler_free(entry->owner);
	}
}
