/*
 * One host that watches 1,000 others with eight rails, each of which watches it. The program checks
 * that the work stays within the budget: at the start, when idle, and while one rail is silent. It
 * prints TAP, with the counts as comments.
 */
#include "daemon/core/path/watch.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/bench/core/model.h"

#define PEERS 1000
#define PATHS (2 * RAILS * PEERS)
#define PHASE_LIMIT 120

static struct core *hub;

static void check(bool passed, const char *what)
{
	printf("%s - %s\n", passed ? "ok" : "not ok", what);
}

static unsigned int seconds_until(unsigned int paths_up)
{
	unsigned int seconds = 0;

	for (; hub->paths_up != paths_up && seconds < PHASE_LIMIT; seconds++)
		run_for(SECOND);
	printf("# %u paths are up after %u s\n", hub->paths_up, seconds);
	return seconds;
}

static unsigned int count_failures(void)
{
	unsigned int count = 0;

	list_each(peer, &hub->peers, struct peer, node)
		list_each(path, &peer->paths, struct path, node)
			count += path->dialled ? path->failures : 0;
	return count;
}

static unsigned int count_turns(void)
{
	unsigned int count = 0;

	list_each(peer, &hub->peers, struct peer, node)
		list_each(path, &peer->paths, struct path, node)
			count += watch_has_turn(path);
	return count;
}

/* A whole number of rests, so that it does not matter when in its rest each path beats. */
static unsigned int sample_seconds(void)
{
	return MAX(2 * paths_rest_interval(hub) / SECOND, 1);
}

static uint64_t heartbeats_per_second(void)
{
	unsigned int seconds = sample_seconds();

	model.totals = (struct totals){ 0 };
	run_for(seconds * SECOND);
	printf("# %" PRIu64 " heartbeats a second, %u TCP connections, %.2f%% of a core\n",
	       model.totals.heartbeats / seconds, hub->socket_count,
	       model.totals.nanoseconds / 1e7 / seconds);
	return model.totals.heartbeats / seconds;
}

static void start_watching(void)
{
	static struct address_text texts[PEERS + 1];
	static const char *names[PEERS + 1];

	for (unsigned int i = 0; i <= PEERS; i++) {
		texts[i] = address_format((struct address[]){ fabric_address(&model.nodes[i], 1) });
		names[i] = texts[i].text;
	}
	names[0] = hub->node;
	REQUIRE(!watch_set_hosts(hub, names, PEERS + 1), "out of memory");
	names[0] = texts[0].text;
	for (unsigned int i = 0; i <= PEERS; i++) {
		REQUIRE(!i || !watch_set_hosts(model.nodes[i].core, names, 1), "out of memory");
		timer_kick(&model.nodes[i].wake);
	}
}

int main(void)
{
	struct settings settings = settings_default(), others = settings;
	unsigned int failures;
	uint64_t rate;

	/* Each peer has only the hub, and treats it as it would among as many peers. */
	others.heartbeat_budget = settings.heartbeat_budget / PEERS;
	others.share_tcp_from = 0;
	fabric_start(PEERS, RAILS, &settings, &others);
	hub = model.nodes->core;
	model.cpu_clock = true;
	start_watching();
	check(seconds_until(PATHS) <= 30, "every rail has a path each way within 30 s");
	run_for(20 * SECOND);
	rate = heartbeats_per_second();
	check(rate >= 950 && rate <= settings.heartbeat_budget, "the paths share the budget");
	check(hub->paths_up == PATHS && !count_failures(), "no path has failed");
	check(hub->socket_count == 4 * PEERS, "each peer has two TCP connections each way");

	model.silent = true;
	check(seconds_until(PATHS - 2 * PEERS) <= 20, "a silent rail is found within 20 s");
	fabric_time_out_sockets();
	run_for(20 * SECOND);
	failures = count_failures();
	rate = heartbeats_per_second();
	failures = (count_failures() - failures) / sample_seconds();
	printf("# %u redials a second, and %u paths wait for a diagnosis\n", failures,
	       count_turns());
	check(rate <= settings.heartbeat_budget, "the other paths keep to the budget");
	check(failures && failures <= settings.heartbeat_budget / WATCH_ATTEMPT_COST,
	      "redials keep to a tenth of it");
	check(count_turns() < PEERS / 50, "few paths wait for a diagnosis at once");

	model.silent = false;
	check(seconds_until(PATHS) <= 60, "the rail is found again within a minute");
	puts("1..9");
	fflush(stdout);
	_Exit(0);
}
