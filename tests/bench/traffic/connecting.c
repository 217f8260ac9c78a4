/* Measures the time to connect, to open many connections, and for all of those to recover. */
#include <unistd.h>

#include "tests/bench/traffic/bench.h"

/* For both hosts to finish with one connection before the next is timed. */
#define PAUSE_US 30000

static struct member {
	bool renewed;
} grouped[GROUPED_MAX];
static long grouped_count;

static struct news next_open_news(const struct target *target)
{
	struct news news = transport_next();

	if (news.type == NEWS_CLOSED)
		die("%s port %u: %s", target->host, target->port, news.why);
	return news;
}

struct pipe *connect_one(const struct target *target, enum service service)
{
	struct pipe *pipe = pipe_dial(target->host, target->port, service);
	struct news news;

	do
		news = next_open_news(target);
	while (news.type != NEWS_UP || news.pipe != pipe);
	return pipe;
}

void measure_connect(const struct target *target, const long *count)
{
	static double times[GROUPED_MAX];

	for (long i = 0; i < *count; i++) {
		double began = now();
		struct pipe *pipe = connect_one(target, SERVICE_NONE);

		times[i] = now() - began;
		usleep(PAUSE_US);
		pipe_free(pipe);
		usleep(PAUSE_US);
	}
	report("connect", "\"count\": %ld, \"seconds\": %.9f", *count, median(times, *count));
}

void measure_open(const struct target *target, const long *count_window)
{
	long count = count_window[0], window = count_window[1], dialled = 0, up = 0;
	double began = now();

	if (grouped_count + count > GROUPED_MAX)
		die("open: at most %d connections can be open", GROUPED_MAX);
	while (up < count) {
		struct news news;

		for (; dialled < count && dialled - up < window; dialled++)
			pipe_set_context(pipe_dial(target->host, target->port, SERVICE_GROUPED),
					 &grouped[grouped_count++]);
		news = next_open_news(target);
		if (news.type == NEWS_DOWN)
			die("open: a connection failed while the others were being opened");
		up += news.type == NEWS_UP;
	}
	report("open", "\"count\": %ld, \"seconds\": %.9f", count, now() - began);
}

/* Measures from the first connection that goes down until all are up again. */
void measure_recovery(const struct target *target, const long *nothing UNUSED)
{
	long renewed = 0, downs = 0;
	double began = 0;

	if (!grouped_count)
		die("recover: open some connections first");
	for (long i = 0; i < grouped_count; i++)
		grouped[i].renewed = false;
	report("waiting", "\"count\": %ld", grouped_count);
	while (renewed < grouped_count) {
		struct news news = next_open_news(target);
		struct member *member = pipe_context(news.pipe);

		if (news.type == NEWS_DOWN && !downs++)
			began = now();
		renewed += (news.type == NEWS_UP) - member->renewed;
		member->renewed = news.type == NEWS_UP;
	}
	report("recover", "\"count\": %ld, \"downs\": %ld, \"seconds\": %.9f", grouped_count, downs,
	       now() - began);
}
