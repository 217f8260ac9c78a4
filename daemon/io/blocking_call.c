/* The threads of blocking calls, and the pipe that reports their end. See blocking_call.h. */
#include "daemon/io/blocking_call.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "daemon/log/log.h"

static void *run_thread(void *argument)
{
	struct blocking_call *call = argument;

	call->run(call);
	while (write(call->pipe, &argument, sizeof(argument)) < 0 && errno == EINTR)
		continue;
	return NULL;
}

int blocking_call_start(struct daemon *daemon, struct blocking_call *call)
{
	call->pipe = daemon->call_pipe[1];
	return -pthread_create(&call->thread, NULL, run_thread, call);
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *owner UNUSED)
{
	void *finished;

	while (read(fd, &finished, sizeof(finished)) == sizeof(finished)) {
		struct blocking_call *call = finished;

		pthread_join(call->thread, NULL);
		call->done(call);
	}
}

int blocking_calls_start(struct daemon *daemon)
{
	if (pipe2(daemon->call_pipe, O_CLOEXEC | O_NONBLOCK))
		return log_error(-errno, "cannot make a pipe for background threads");
	daemon->call_finished = daemon_watch(daemon, daemon->call_pipe[0], on_readable, NULL);
	return daemon->call_finished ? 0 : log_error(-ENOMEM, "cannot wait for background threads");
}

/* The pipe stays open until the process exits or restarts, because a thread may still write. */
void blocking_calls_stop(struct daemon *daemon)
{
	daemon_unwatch(daemon->call_finished);
}
