/*
 * Detects packet loss that RC repairs, by sampling the counters of each port that carries
 * connections. The counters belong to the port and not to a QP, so every path in use on a lossy
 * port is reported as lossy.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/path/cause.h"
#include "daemon/daemon.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"
#include "lib/doctor/facts/gather.h"
#include "lib/doctor/rules/probe_run.h"

#define SAMPLE_INTERVAL (1 * SECOND)
/* The start or end of an outage gives one burst of errors, so one sample is not enough. */
#define LOSSY_SAMPLES 2
#define CLEAN_SAMPLES 5

struct watched_port {
	struct list node;
	struct fact_port port;
	uint64_t tick; /* when it was last read */
	unsigned int lossy_samples, clean_samples;
	char evidence[256];
};

struct loss {
	struct core *core;
	struct timer timer;
	struct list ports;
	uint64_t tick;
};

static void read_port(struct watched_port *watched)
{
	const struct fact_counter *worst;
	struct rises rises;

	port_recount(&watched->port);
	rises = port_counter_rises(&watched->port);
	worst = rises_find_loss(&rises);
	watched->lossy_samples = worst ? MIN(watched->lossy_samples + 1, LOSSY_SAMPLES) : 0;
	watched->clean_samples = worst ? 0 : MIN(watched->clean_samples + 1, CLEAN_SAMPLES);
	if (worst)
		snprintf(watched->evidence, sizeof(watched->evidence),
			 "%s rose by %" PRIu64
			 " in a second on %s/%u, which counts all of its traffic",
			 worst->name, worst->rise, watched->port.device, watched->port.number);
}

static struct watched_port *watch(struct loss *loss, const struct rail *rail)
{
	struct watched_port *fresh;

	list_each(watched, &loss->ports, struct watched_port, node) {
		if (watched->port.number != rail->port ||
		    strcmp(watched->port.device, rail->device) != 0)
			continue;
		if (watched->tick != loss->tick)
			read_port(watched);
		watched->tick = loss->tick;
		return watched;
	}
	fresh = calloc(1, sizeof(*fresh));
	if (!fresh)
		return NULL;
	TEXT_COPY(fresh->port.device, rail->device);
	fresh->port.number = rail->port;
	fresh->tick = loss->tick;
	port_init_loss_counters(&fresh->port);
	list_init(&fresh->node);
	list_append(&loss->ports, &fresh->node);
	return fresh;
}

static void update_path(struct loss *loss, struct path *path)
{
	const struct watched_port *watched =
		path->state == PATH_UP && (path->lossy || !list_empty(&path->connections))
			? watch(loss, &path->rail)
			: NULL;

	if (watched && watched->lossy_samples == LOSSY_SAMPLES &&
	    system_now() - path->changed > LOSSY_SAMPLES * SAMPLE_INTERVAL)
		path_set_lossy(path, watched->evidence);
	else if (watched && watched->clean_samples == CLEAN_SAMPLES)
		path_set_lossy(path, NULL);
}

static void forget_unused(struct loss *loss)
{
	list_each(watched, &loss->ports, struct watched_port, node)
		if (watched->tick != loss->tick) {
			list_remove(&watched->node);
			free(watched);
		}
}

static void on_sample(void *owner)
{
	struct loss *loss = owner;

	timer_start(&loss->timer, SAMPLE_INTERVAL);
	loss->tick++;
	list_each(peer, &loss->core->peers, struct peer, node)
		list_each(path, &peer->paths, struct path, node)
			update_path(loss, path);
	forget_unused(loss);
}

int loss_start(struct daemon *daemon)
{
	struct loss *loss = calloc(1, sizeof(*loss));

	if (!loss)
		return log_error(-ENOMEM, "cannot start watching for packet loss");
	daemon->loss = loss;
	loss->core = daemon->core;
	list_init(&loss->ports);
	timer_init(&loss->timer, &daemon->core->timers, on_sample, loss);
	timer_start(&loss->timer, SAMPLE_INTERVAL);
	return 0;
}

void loss_stop(struct daemon *daemon)
{
	if (!daemon->loss)
		return;
	daemon->loss->tick++;
	forget_unused(daemon->loss);
	free(daemon->loss);
}
