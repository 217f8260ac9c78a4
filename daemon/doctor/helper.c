/* Starts, limits and reaps helper processes. Each enforces its own time limit with alarm(). */
#include "daemon/doctor/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/doctor/orders.h"
#include "daemon/doctor/relay.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"
#include "lib/doctor/probe/probe.h"

#define RUNNING_MAX 4 /* of each job */
#define OUTPUT_MAX ((size_t)16 << 20)

const char *const job_names[JOB_COUNT] = { "ask", "answer", "diagnose", "order" };

struct helpers {
	struct list all;
	struct event *ended;
};

struct helper {
	struct list node;
	enum job job;
	pid_t pid;
	int pipe;
	struct event *readable;
	struct evbuffer *output;
	void (*done)(void *owner, struct evbuffer *output);
	void *owner;
};

static void helper_free(struct helper *helper)
{
	daemon_unwatch(helper->readable);
	if (helper->output)
		evbuffer_free(helper->output);
	if (helper->pipe >= 0)
		close(helper->pipe);
	list_remove(&helper->node);
	free(helper);
}

void helper_cancel(struct helper *helper)
{
	if (!helper)
		return;
	helper->done = NULL;
	kill(helper->pid, SIGKILL);
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *owner)
{
	struct helper *helper = owner;
	int got;

	do
		got = evbuffer_read(helper->output, fd, -1);
	while (got > 0 && evbuffer_get_length(helper->output) <= OUTPUT_MAX);
	if (got > 0)
		kill(helper->pid, SIGKILL);
	if (got >= 0)
		event_del(helper->readable);
}

static void on_ended(evutil_socket_t signal UNUSED, short what UNUSED, void *owner)
{
	struct helpers *helpers = owner;
	int status;

	list_each(helper, &helpers->all, struct helper, node) {
		if (waitpid(helper->pid, &status, WNOHANG) != helper->pid)
			continue;
		while (!status && evbuffer_read(helper->output, helper->pipe, -1) > 0)
			continue;
		if (status)
			evbuffer_drain(helper->output, SIZE_MAX);
		if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL)
			log_line("doctor's helper (%s) ended with signal %d",
				 job_names[helper->job], WTERMSIG(status));
		if (helper->done)
			helper->done(helper->owner, helper->output);
		helper_free(helper);
	}
}

static int spawn(const struct helper_request *request, int input, int output, pid_t *pid)
{
	const char *argv[HELPER_ARGS_MAX + 3] = { HELPER_NAME, job_names[request->job] };
	posix_spawn_file_actions_t actions;
	int error = posix_spawn_file_actions_init(&actions);

	if (error)
		return -error;
	for (size_t i = 0; i < HELPER_ARGS_MAX; i++)
		argv[2 + i] = request->args[i];
	error = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	if (!error)
		error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	/* This is the running version, even after an upgrade has replaced the file. */
	if (!error)
		error = posix_spawn(pid, "/proc/self/exe", &actions, NULL, (char **)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	return -error;
}

static int launch(struct daemon *daemon, const struct helper_request *request, int input,
		  struct helper *helper)
{
	int ends[2], error;

	if (pipe2(ends, O_CLOEXEC))
		return -errno;
	helper->pipe = ends[0];
	helper->output = evbuffer_new();
	helper->readable = daemon_watch(daemon, helper->pipe, on_readable, helper);
	error = helper->output && helper->readable ? system_nonblocking(helper->pipe) : -ENOMEM;
	if (!error)
		error = spawn(request, input, ends[1], &helper->pid);
	close(ends[1]);
	return error;
}

static int start(struct daemon *daemon, const struct helper_request *request, int input,
		 struct helper **out)
{
	unsigned int running = !request->reserved;
	struct helper *helper;
	int error;

	list_each(other, &daemon->helpers->all, struct helper, node)
		running += other->job == request->job;
	if (running >= RUNNING_MAX)
		return -EBUSY;
	helper = malloc(sizeof(*helper));
	if (!helper)
		return -ENOMEM;
	*helper = (struct helper){
		.job = request->job, .pipe = -1, .done = request->done, .owner = request->owner
	};
	list_init(&helper->node);
	error = launch(daemon, request, input, helper);
	if (error) {
		helper_free(helper);
		return error;
	}
	list_append(&daemon->helpers->all, &helper->node);
	if (out)
		*out = helper;
	return 0;
}

int helper_start(struct daemon *daemon, const struct helper_request *request, struct helper **out)
{
	int error, input = relay_open(daemon, NULL);

	if (input < 0)
		return input;
	error = start(daemon, request, input, out);
	close(input);
	return error;
}

void helper_answer(struct daemon *daemon, struct tcp_stream *stream)
{
	const struct helper_request request = { .job = JOB_ANSWER, .reserved = true };
	int input = relay_open(daemon, stream);

	if (input < 0)
		return;
	if (start(daemon, &request, input, NULL))
		doctor_server_refuse(input);
	close(input);
}

int helpers_start(struct daemon *daemon)
{
	struct helpers *helpers = calloc(1, sizeof(*helpers));

	daemon->helpers = helpers;
	if (helpers) {
		list_init(&helpers->all);
		list_init(&daemon->relays);
		list_init(&daemon->order_servers);
		helpers->ended = evsignal_new(daemon->base, SIGCHLD, on_ended, helpers);
	}
	if (!helpers || !helpers->ended || event_add(helpers->ended, NULL))
		return log_error(-ENOMEM, "cannot set up doctor's helpers");
	return 0;
}

void helpers_stop(struct daemon *daemon)
{
	if (!daemon->helpers)
		return;
	order_servers_close(daemon);
	list_each(helper, &daemon->helpers->all, struct helper, node) {
		helper_cancel(helper);
		waitpid(helper->pid, NULL, 0);
		helper_free(helper);
	}
	relays_close(daemon);
	daemon_unwatch(daemon->helpers->ended);
	free(daemon->helpers);
}
