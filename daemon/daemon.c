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

void chore_init(struct chore *chore, void (*run)(struct chore *))
{
	list_init(&chore->node);
	chore->run = run;
}

void chore_schedule(struct daemon *daemon, struct chore *chore)
{
	if (list_empty(&chore->node))
		list_append(&daemon->chores, &chore->node);
}

void chore_cancel(struct chore *chore)
{
	list_remove(&chore->node);
}

void chores_run(struct daemon *daemon)
{
	struct chore *chore;

	while ((chore = list_pop(&daemon->chores, struct chore, node)))
		chore->run(chore);
}
