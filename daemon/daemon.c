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

void deferred_work_init(struct deferred_work *deferred_work, void (*run)(struct deferred_work *))
{
	list_init(&deferred_work->node);
	deferred_work->run = run;
}

void deferred_work_schedule(struct daemon *daemon, struct deferred_work *deferred_work)
{
	if (list_empty(&deferred_work->node))
		list_append(&daemon->deferred_work, &deferred_work->node);
}

void deferred_work_cancel(struct deferred_work *deferred_work)
{
	list_remove(&deferred_work->node);
}

void deferred_work_run(struct daemon *daemon)
{
	struct deferred_work *deferred_work;

	while ((deferred_work = list_pop(&daemon->deferred_work, struct deferred_work, node)))
		deferred_work->run(deferred_work);
}
