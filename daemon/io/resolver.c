/*
 * Host names, through the C library so that every name service of the host applies. It blocks, so
 * each lookup has a thread, which hands itself back to the main loop through a pipe.
 */
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/core/path/peer_lookup.h"
#include "daemon/daemon.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"

#define LOOKUPS_MAX 128
/* A cancelled lookup counts too, until its thread ends. */
#define USER_LOOKUPS_MAX 32

struct resolver {
	int pipe[2];
	struct event *readable;
	struct list running;
};

struct lookup {
	struct peer_lookup *peer_lookup; /* NULL once cancelled; the thread never reads it */
	pthread_t thread;
	struct list node;
	uint32_t uid;
	int pipe;
	char name[HOST_NAME_SIZE];
	struct address addresses[PEER_LOOKUP_ADDRESSES_MAX];
	unsigned int count;
	enum reason reason;
};

static void *look_up(void *argument)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found = NULL;
	struct lookup *lookup = argument;
	int error = getaddrinfo(lookup->name, NULL, &hints, &found);
	bool unsure = error == EAI_AGAIN || error == EAI_SYSTEM || error == EAI_MEMORY;

	for (struct addrinfo *next = found; next && lookup->count < PEER_LOOKUP_ADDRESSES_MAX;
	     next = next->ai_next)
		lookup->count +=
			address_from_socket(&lookup->addresses[lookup->count], next->ai_addr);
	if (found)
		freeaddrinfo(found);
	lookup->reason = unsure ? REASON_LOOKUP_FAILED : REASON_UNKNOWN_HOST;
	while (write(lookup->pipe, &argument, sizeof(argument)) < 0 && errno == EINTR)
		continue;
	return NULL;
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *owner UNUSED)
{
	void *finished;

	while (read(fd, &finished, sizeof(finished)) == sizeof(finished)) {
		struct lookup *lookup = finished;

		pthread_join(lookup->thread, NULL);
		list_remove(&lookup->node);
		if (lookup->peer_lookup)
			peer_lookup_resolved(lookup->peer_lookup, lookup->addresses, lookup->count,
					     lookup->reason);
		free(lookup);
	}
}

static bool has_room(const struct resolver *resolver, uint32_t uid)
{
	unsigned int all = 0, own = 0;

	list_each(lookup, &resolver->running, struct lookup, node) {
		all++;
		own += lookup->uid == uid;
	}
	return all < LOOKUPS_MAX && own < USER_LOOKUPS_MAX;
}

int io_lookup_start(struct core *core, struct peer_lookup *peer_lookup, const char *name,
		    struct lookup **out)
{
	struct resolver *resolver = daemon_of(core)->resolver;
	struct lookup *lookup;
	int error;

	if (!has_room(resolver, peer_lookup->user->uid))
		return -EBUSY;
	lookup = calloc(1, sizeof(*lookup));
	if (!lookup)
		return -ENOMEM;
	lookup->peer_lookup = peer_lookup;
	lookup->pipe = resolver->pipe[1];
	TEXT_COPY(lookup->name, name);
	error = -pthread_create(&lookup->thread, NULL, look_up, lookup);
	if (error) {
		free(lookup);
		return error;
	}
	lookup->uid = peer_lookup->user->uid;
	list_init(&lookup->node);
	list_append(&resolver->running, &lookup->node);
	*out = lookup;
	return 0;
}

void io_lookup_cancel(struct lookup *lookup)
{
	lookup->peer_lookup = NULL;
}

int resolver_start(struct daemon *daemon)
{
	struct resolver *resolver = calloc(1, sizeof(*resolver));

	if (!resolver || pipe2(resolver->pipe, O_CLOEXEC | O_NONBLOCK)) {
		free(resolver);
		return log_error(-errno, "cannot start the name resolver");
	}
	daemon->resolver = resolver;
	list_init(&resolver->running);
	resolver->readable = daemon_watch(daemon, resolver->pipe[0], on_readable, resolver);
	return resolver->readable ? 0 : log_error(-ENOMEM, "cannot start the name resolver");
}

void resolver_stop(struct daemon *daemon)
{
	struct resolver *resolver = daemon->resolver;

	if (!resolver)
		return;
	daemon_unwatch(resolver->readable);
	/* A lookup cannot be interrupted. One that is still running ends with the process. */
	if (list_empty(&resolver->running)) {
		close(resolver->pipe[0]);
		close(resolver->pipe[1]);
	}
	free(resolver);
}
