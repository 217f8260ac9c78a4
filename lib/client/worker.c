/* Starting, waking and stopping the worker thread. */
#include "lib/client/worker.h"

#include "lib/base/thread.h"
#include "lib/client/managed/keys.h"

static void *run(void *argument)
{
	struct rdmac *client = argument;

	pthread_mutex_lock(&client->lock);
	while (!client->worker_stopped)
		if (!keys_work(client))
			pthread_cond_wait(&client->worker_woken, &client->lock);
	pthread_mutex_unlock(&client->lock);
	return NULL;
}

int worker_wake(struct rdmac *client)
{
	int error;

	if (client->worker_started || client->worker_stopped)
		return -pthread_cond_signal(&client->worker_woken);
	error = thread_start(&client->worker, "rdmaclient-mr", run, client);
	client->worker_started = !error;
	return error;
}

void worker_stop(struct rdmac *client)
{
	pthread_mutex_lock(&client->lock);
	client->worker_stopped = true;
	pthread_cond_signal(&client->worker_woken);
	pthread_mutex_unlock(&client->lock);
	if (client->worker_started)
		pthread_join(client->worker, NULL);
}
