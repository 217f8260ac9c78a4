/* The destroyer's queue and its thread. See destroyer.h. */
#include "lib/verbs/destroyer.h"

#include <stdlib.h>

#include "lib/base/list.h"
#include "lib/base/thread.h"

struct job {
	struct list node;
	void (*destroy)(void *object);
	void *object;
};

struct destroyer {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct list jobs;
	unsigned int count; /* with the job that is running */
	pthread_t thread;
	bool started, stopping;
};

static void *run(void *argument)
{
	struct destroyer *destroyer = argument;

	pthread_mutex_lock(&destroyer->lock);
	while (destroyer->count || !destroyer->stopping) {
		struct job *job = list_pop(&destroyer->jobs, struct job, node);

		if (!job) {
			pthread_cond_wait(&destroyer->changed, &destroyer->lock);
			continue;
		}
		pthread_mutex_unlock(&destroyer->lock);
		job->destroy(job->object);
		free(job);
		pthread_mutex_lock(&destroyer->lock);
		destroyer->count--;
		pthread_cond_broadcast(&destroyer->changed);
	}
	pthread_mutex_unlock(&destroyer->lock);
	return NULL;
}

struct destroyer *destroyer_new(void)
{
	struct destroyer *destroyer = calloc(1, sizeof(*destroyer));

	if (!destroyer)
		return NULL;
	pthread_mutex_init(&destroyer->lock, NULL);
	pthread_cond_init(&destroyer->changed, NULL);
	list_init(&destroyer->jobs);
	return destroyer;
}

void destroyer_free(struct destroyer *destroyer)
{
	if (!destroyer)
		return;
	pthread_mutex_lock(&destroyer->lock);
	destroyer->stopping = true;
	pthread_cond_broadcast(&destroyer->changed);
	pthread_mutex_unlock(&destroyer->lock);
	if (destroyer->started)
		pthread_join(destroyer->thread, NULL);
	pthread_cond_destroy(&destroyer->changed);
	pthread_mutex_destroy(&destroyer->lock);
	free(destroyer);
}

static void lock_when_fewer_than(struct destroyer *destroyer, unsigned int limit)
{
	pthread_mutex_lock(&destroyer->lock);
	while (destroyer->count >= limit)
		pthread_cond_wait(&destroyer->changed, &destroyer->lock);
}

void destroyer_wait(struct destroyer *destroyer)
{
	if (!destroyer)
		return;
	lock_when_fewer_than(destroyer, 1);
	pthread_mutex_unlock(&destroyer->lock);
}

bool destroyer_is_idle(struct destroyer *destroyer)
{
	bool idle;

	if (!destroyer)
		return true;
	pthread_mutex_lock(&destroyer->lock);
	idle = !destroyer->count;
	pthread_mutex_unlock(&destroyer->lock);
	return idle;
}

void destroyer_add(struct destroyer *destroyer, void (*destroy)(void *object), void *object)
{
	struct job *job;

	if (!object)
		return;
	if (destroyer && !destroyer->started)
		destroyer->started =
			!thread_start(&destroyer->thread, "rdma-destroy", run, destroyer);
	job = destroyer && destroyer->started ? malloc(sizeof(*job)) : NULL;
	if (!job) {
		destroyer_wait(destroyer);
		destroy(object);
		return;
	}
	*job = (struct job){ .destroy = destroy, .object = object };
	list_init(&job->node);
	lock_when_fewer_than(destroyer, DESTROYER_QUEUE_MAX);
	list_append(&destroyer->jobs, &job->node);
	destroyer->count++;
	pthread_cond_broadcast(&destroyer->changed);
	pthread_mutex_unlock(&destroyer->lock);
}
