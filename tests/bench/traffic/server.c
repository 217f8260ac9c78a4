/* The benchmark's server. Each connection that carries SENDs gets a thread that waits on its CQ. */
#include <pthread.h>
#include <stdlib.h>

#include "tests/bench/traffic/bench.h"

struct worker {
	pthread_t thread;
	struct pipe *pipe;
	bool echoes;
};

/* A post fails only when the connection is over, and then so does the next take. */
static void *work(void *argument)
{
	const struct worker *worker = argument;
	struct ibv_wc wc[BATCH];
	unsigned long echoed = 0;
	int count;

	while ((count = pipe_take(worker->pipe, BATCH, wc))) {
		int received = 0;

		for (int i = 0; i < count; i++) {
			if (wc[i].opcode != IBV_WC_RECV)
				continue;
			received++;
			if (worker->echoes)
				post_message(worker->pipe, wc[i].byte_len, ++echoed);
		}
		post_receives(worker->pipe, received);
	}
	return NULL;
}

static void start_worker(struct pipe *pipe, bool echoes)
{
	struct worker *worker = malloc(sizeof(*worker));

	if (!worker)
		die("out of memory");
	*worker = (struct worker){ .pipe = pipe, .echoes = echoes };
	pipe_set_context(pipe, worker);
	post_receives(pipe, DEPTH);
	if (pthread_create(&worker->thread, NULL, work, worker))
		die("cannot start a thread");
}

static void retire(struct pipe *pipe)
{
	struct worker *worker = pipe_context(pipe);

	if (worker)
		pthread_join(worker->thread, NULL);
	free(worker);
	pipe_free(pipe);
}

void serve(uint16_t port)
{
	transport_listen(port);
	report("listening", "\"port\": %u", port);
	for (;;) {
		struct news news = transport_next();

		if (news.type == NEWS_CLOSED)
			retire(news.pipe);
		else if (news.type == NEWS_ACCEPTED &&
			 (news.service == SERVICE_SINK || news.service == SERVICE_ECHO))
			start_worker(news.pipe, news.service == SERVICE_ECHO);
	}
}
