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
