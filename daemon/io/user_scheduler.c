#include "daemon/io/user_scheduler.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

#define SLICE (2 * MSEC)

struct share {
	struct daemon *daemon;
	struct table_entry entry;
	uint32_t uid;
	unsigned int tasks;
	usec_t spent; /* since its last pause */
	bool running, paused;
	struct list waiting;
	struct event *resume;
};

/* Not the wall clock: being preempted or stopped is no user's doing. */
static usec_t processor_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

static void share_free(struct share *share)
{
	table_remove(&share->daemon->shares, &share->entry);
	daemon_unwatch(share->resume);
	free(share);
}

/* A pause outlasts the sockets, or calling again would end it. */
static void free_if_idle(struct share *share)
{
	if (!share->tasks && !share->running && !share->paused)
		share_free(share);
}

static void serve(struct share *share)
{
	usec_t before = processor_time() - share->spent;
	struct task *task;

	share->running = true;
	while (!share->paused && (task = list_pop(&share->waiting, struct task, node))) {
		task->run(task);
		share->spent = processor_time() - before;
		if (share->spent >= SLICE) {
			struct timeval pause = timeval_of(MAX(share->spent - 2 * SLICE, 0));

			share->paused = !event_add(share->resume, &pause);
		}
	}
	share->running = false;
	free_if_idle(share);
}

static void on_resume(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct share *share = owner;

	share->paused = false;
	share->spent = 0;
	serve(share);
}

bool task_request(struct task *task)
{
	struct share *share = task->share;

	if (list_empty(&task->node))
		list_append(&share->waiting, &task->node);
	if (share->paused || share->running)
		return false;
	serve(share);
	return true;
}

static struct share *share_get(struct daemon *daemon, uint32_t uid)
{
	struct share *share = table_find(&daemon->shares, &uid, sizeof(uid));

	if (share)
		return share;
	share = calloc(1, sizeof(*share));
	if (!share)
		return NULL;
	share->daemon = daemon;
	share->uid = uid;
	list_init(&share->waiting);
	share->resume = evtimer_new(daemon->base, on_resume, share);
	if (!share->resume ||
	    table_add(&daemon->shares, &share->entry, share, &share->uid, sizeof(share->uid))) {
		share_free(share);
		return NULL;
	}
	return share;
}

int task_open(struct task *task, struct daemon *daemon, uint32_t uid, void (*run)(struct task *))
{
	struct user *user = user_get(daemon->core, uid);
	struct share *share = user ? share_get(daemon, uid) : NULL;

	if (!share) {
		if (user)
			user_put(user);
		return -ENOMEM;
	}
	*task = (struct task){ .share = share, .user = user, .run = run };
	list_init(&task->node);
	share->tasks++;
	return 0;
}

void task_close(struct task *task)
{
	if (!task->share)
		return;
	list_remove(&task->node);
	user_put(task->user);
	task->share->tasks--;
	free_if_idle(task->share);
}

unsigned int task_siblings(const struct task *task)
{
	return task->share->tasks;
}

void shares_stop(struct daemon *daemon)
{
	struct table_entry *entry, *next;

	HASH_ITER(hh, daemon->shares.head, entry, next) {
		share_free(entry->owner);
	}
}
