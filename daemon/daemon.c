/* Helpers that every adapter uses: watching an fd, and deferred work. See daemon.h. */
#include "daemon/daemon.h"

struct daemon *daemon_of(const struct core *core)
{
	return core->io;
}

struct timeval timeval_of(usec_t time)
{
	return (struct timeval){ time / SECOND, time % SECOND };
}

struct event *daemon_watch(struct daemon *daemon, int fd, event_callback_fn callback, void *owner)
{
	struct event *event = event_new(daemon->base, fd, EV_READ | EV_PERSIST, callback, owner);

	if (event && event_add(event, NULL)) {
		event_free(event);
		return NULL;
	}
	return event;
}

void daemon_unwatch(struct event *event)
{
	if (event)
		event_free(event);
}

void deferred_work_init(struct deferred_work *work, void (*run)(struct deferred_work *))
{
	list_init(&work->node);
	work->run = run;
}

void deferred_work_schedule(struct daemon *daemon, struct deferred_work *work)
{
	if (list_empty(&work->node))
		list_append(&daemon->deferred_work, &work->node);
}

void deferred_work_cancel(struct deferred_work *work)
{
	list_remove(&work->node);
}

void deferred_work_run(struct daemon *daemon)
{
	struct deferred_work *work;

	while ((work = list_pop(&daemon->deferred_work, struct deferred_work, node)))
		work->run(work);
}
