#include "lib/client/worker.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/client/managed/keys.h"

struct worker {
	pthread_t thread;
	pthread_cond_t woken;
};

static void *run(void *argument)
{
	struct rdmac *client = argument;

	pthread_mutex_lock(&client->lock);
	while (!client->worker_stopped)
		if (!keys_work(client))
			pthread_cond_wait(&client->worker->woken, &client->lock);
	pthread_mutex_unlock(&client->lock);
	return NULL;
}

static void worker_free(struct rdmac *client)
{
	pthread_cond_destroy(&client->worker->woken);
	free(client->worker);
	client->worker = NULL;
}

static int worker_start(struct rdmac *client)
{
	int error;

	client->worker = calloc(1, sizeof(*client->worker));
	if (!client->worker)
		return -ENOMEM;
	condition_init(&client->worker->woken);
	error = thread_start(&client->worker->thread, "rdmaclient-mr", run, client);
	if (error)
		worker_free(client);
	return error;
}

int worker_wake(struct rdmac *client)
{
	if (client->worker_stopped)
		return 0;
	return client->worker ? -pthread_cond_signal(&client->worker->woken) : worker_start(client);
}

void worker_stop(struct rdmac *client)
{
	pthread_mutex_lock(&client->lock);
	client->worker_stopped = true;
	pthread_mutex_unlock(&client->lock);
	if (!client->worker)
		return;
	pthread_cond_signal(&client->worker->woken);
	pthread_join(client->worker->thread, NULL);
	worker_free(client);
}
