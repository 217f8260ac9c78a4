/* The resolver's queue and its threads. See resolver.h. */
#include "lib/client/resolver.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/system.h"
#include "lib/base/thread.h"
#include "lib/client/agent.h"

#define THREADS_MAX 32
#define QUERIES_MAX 4096
/*
 * A name that has waited this long for a thread fails without a lookup. The daemon asks again if
 * anything still waits for it, so names that nobody wants any more cannot keep the threads busy.
 */
#define QUEUE_TIMEOUT (1 * SECOND)
#define FORK_WAIT_NS 100000000

struct query {
	struct list node; /* in `waiting` or `finished`, unless a thread has it */
	struct table_entry entry;
	usec_t asked;
	char name[HOST_NAME_SIZE];
	struct resolution result;
};

struct resolver {
	pthread_mutex_t lock; /* no other lock is taken under it */
	struct agent *agent;  /* NULL once the client has closed */
	struct list waiting, finished;
	struct table queries; /* by name, until they are collected */
	unsigned int query_count, threads;
};

/*
 * glibc's getaddrinfo() holds locks for a moment which fork() does not reset, and a child that got
 * one locked could never resolve a name. So a fork waits a little for the lookups, and holds new
 * ones back. A lookup that lasts longer is waiting for its server, and holds no such lock.
 */
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t lookups_lock = PTHREAD_RWLOCK_INITIALIZER;

static void before_fork(void)
{
	struct timespec limit;

	pthread_mutex_lock(&fork_lock);
	clock_gettime(CLOCK_REALTIME, &limit);
	limit.tv_nsec += FORK_WAIT_NS;
	limit.tv_sec += limit.tv_nsec / 1000000000;
	limit.tv_nsec %= 1000000000;
	if (!pthread_rwlock_timedwrlock(&lookups_lock, &limit))
		pthread_rwlock_unlock(&lookups_lock);
}

static void after_fork_in_parent(void)
{
	pthread_mutex_unlock(&fork_lock);
}

static void after_fork_in_child(void)
{
	lookups_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
	pthread_mutex_unlock(&fork_lock);
}

static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void query_free(struct resolver *resolver, struct query *query)
{
	table_remove(&resolver->queries, &query->entry);
	list_remove(&query->node);
	resolver->query_count--;
	free(query);
}

static void unlock_and_free_if_unused(struct resolver *resolver)
{
	bool unused = !resolver->agent && !resolver->threads;

	pthread_mutex_unlock(&resolver->lock);
	if (!unused)
		return;
	list_move_all(&resolver->finished, &resolver->waiting);
	list_each(query, &resolver->finished, struct query, node)
		query_free(resolver, query);
	pthread_mutex_destroy(&resolver->lock);
	free(resolver);
}

static void *run(void *argument)
{
	struct resolver *resolver = argument;
	struct query *query;

	pthread_mutex_lock(&resolver->lock);
	while (resolver->agent && (query = list_pop(&resolver->waiting, struct query, node))) {
		pthread_mutex_unlock(&resolver->lock);
		pthread_mutex_lock(&fork_lock);
		pthread_rwlock_rdlock(&lookups_lock);
		pthread_mutex_unlock(&fork_lock);
		if (system_now() - query->asked < QUEUE_TIMEOUT)
			query->result = resolution_look_up(query->name);
		pthread_rwlock_unlock(&lookups_lock);
		pthread_mutex_lock(&resolver->lock);
		list_append(&resolver->finished, &query->node);
		agent_wake(resolver->agent);
	}
	resolver->threads--;
	unlock_and_free_if_unused(resolver);
	return NULL;
}

static struct resolver *resolver_new(struct agent *agent)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct resolver *resolver = calloc(1, sizeof(*resolver));

	if (!resolver)
		return NULL;
	pthread_once(&once, watch_forks);
	pthread_mutex_init(&resolver->lock, NULL);
	resolver->agent = agent;
	list_init(&resolver->waiting);
	list_init(&resolver->finished);
	return resolver;
}

static int enqueue(struct resolver *resolver, const char *name)
{
	struct query *query;
	pthread_t thread;

	if (table_find(&resolver->queries, name, strlen(name)))
		return 0;
	if (resolver->query_count >= QUERIES_MAX)
		return -EBUSY;
	if (resolver->threads < THREADS_MAX &&
	    !thread_start(&thread, "rdmaclient-dns", run, resolver)) {
		pthread_detach(thread);
		resolver->threads++;
	}
	if (!resolver->threads)
		return -EAGAIN;
	query = calloc(1, sizeof(*query));
	if (!query)
		return -ENOMEM;
	TEXT_COPY(query->name, name);
	if (table_add(&resolver->queries, &query->entry, query, query->name, strlen(query->name))) {
		free(query);
		return -ENOMEM;
	}
	query->asked = system_now();
	list_init(&query->node);
	list_append(&resolver->waiting, &query->node);
	resolver->query_count++;
	return 0;
}

int resolver_ask(struct rdmac *client, const char *name)
{
	int error;

	if (!client->resolver)
		client->resolver = resolver_new(client->agent);
	if (!client->resolver)
		return -ENOMEM;
	pthread_mutex_lock(&client->resolver->lock);
	error = enqueue(client->resolver, name);
	pthread_mutex_unlock(&client->resolver->lock);
	return error;
}

void resolver_collect(struct rdmac *client)
{
	struct resolver *resolver = client->resolver;

	if (!resolver)
		return;
	pthread_mutex_lock(&resolver->lock);
	list_each(query, &resolver->finished, struct query, node) {
		client_on_resolved(client, query->name, &query->result);
		query_free(resolver, query);
	}
	pthread_mutex_unlock(&resolver->lock);
}

void resolver_stop(struct rdmac *client)
{
	struct resolver *resolver = client->resolver;

	if (!resolver)
		return;
	client->resolver = NULL;
	pthread_mutex_lock(&resolver->lock);
	resolver->agent = NULL;
	unlock_and_free_if_unused(resolver);
}
